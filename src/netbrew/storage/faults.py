"""Which failures of the database or the store may pass by themselves."""

import errno

from botocore.exceptions import ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as S3ConnectionError
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from netbrew.errors import NetbrewError

_PASSING = (ConnectionError, TimeoutError, S3ConnectionError, HTTPClientError, OperationalError, InterfaceError)


def is_transient(error: BaseException | None) -> bool:
    if error is None or isinstance(error, NetbrewError):
        return False
    if isinstance(error, ClientError):
        status: int = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status >= 500 or status == 429
    if isinstance(error, DBAPIError) and error.connection_invalidated:
        return True
    # s3fs turns the server's answer into an OSError, with the original as its cause.
    busy = isinstance(error, OSError) and error.errno == errno.EBUSY
    return busy or isinstance(error, _PASSING) or is_transient(error.__cause__)
