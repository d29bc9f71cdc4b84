"""`netbrew serve`: the HTTP API, with the dispatcher beside it."""

import gc
import logging
import os
import signal
import sys
from contextlib import suppress

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from netbrew.deployments.dispatcher import dispatching
from netbrew.deployments.one_machine import listen
from netbrew.gpus import hiding_gpus
from netbrew.service.isolation import isolating
from netbrew.storage.workspace import Workspace
from netbrew.web.app import create_app

logger = logging.getLogger("netbrew")
MAX_HEADER_BYTES = 2**16


class BoundedHeaders(HttpToolsProtocol):
    """The fast parser would hold headers of any size."""

    _unparsed = 0

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEADER_BYTES:
            self.send_400_response("The headers are too large.")

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)


def run_server(workspace: Workspace, host: str, port: int) -> None:
    """Until SIGTERM or SIGINT."""
    os.environ.update(hiding_gpus())
    config = uvicorn.Config(
        create_app(workspace),
        access_log=False,  # a careless client may put a token in a URL
        http=BoundedHeaders,
        loop="asyncio",  # a busy uvloop hardly accepts connections, which then wait for long and are never refused
        log_level="warning",
        timeout_graceful_shutdown=10,
    )
    # uvicorn raises the signal again once it has stopped.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    sys.setswitchinterval(0.0005)  # or a request waits 5 ms for the dispatcher after each of its reads and writes
    gc.freeze()  # a full collection of all that was imported would stall every request
    gc.set_threshold(700)  # a command collects seldom, but here a failed request's garbage holds its images
    with listen(host, port, "--port") as listener, isolating(), dispatching(workspace), suppress(KeyboardInterrupt):
        logger.info("the API listens on %s, port %d", host, port)
        uvicorn.Server(config).run([listener])
