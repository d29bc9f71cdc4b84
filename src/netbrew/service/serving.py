"""Classifying images for callers, with the models that were used last kept loaded."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from cachetools import LRUCache
from pydantic import ByteSize
from sqlalchemy import and_, bindparam, func, select

from netbrew.cores import usable_cores
from netbrew.datasets.loading.decode_image import TooManyPixels
from netbrew.datasets.loading.load_file import size_of
from netbrew.errors import DataError, InputError, NetbrewError, Origin
from netbrew.models.load import load_card
from netbrew.models.model import Model
from netbrew.models.runtime import SMALL_BYTES, gives_a_core_each
from netbrew.problems import PROBLEMS
from netbrew.problems.base import ImageFile, Prediction
from netbrew.problems.predictor import answering
from netbrew.schemas.tables import ModelRow, ProjectRow
from netbrew.service.auth.users import Caller
from netbrew.service.errors import Busy, Conflict, NotFound, TooLarge
from netbrew.service.inbox.files import is_project_name
from netbrew.service.limits import Once, Quota
from netbrew.storage.workspace import Workspace

MAX_IMAGES, MAX_BYTES, MAX_PIXELS = 1000, 64 * 2**20, 500_000_000
"""Of one request."""
MAX_EXPLAINED = 16
"""A heat map may run the net fifty times."""
MAX_ANSWER_BYTES = 4 * MAX_BYTES
"""The masks and images that an answer holds may be far larger than the files that were sent."""

_MOST_REQUESTS, _MOST_BYTES = 512, 8 * MAX_BYTES
_MOST_LOADING, _PATIENCE_SECONDS = 32, 10

_wanted = func.coalesce(bindparam("version", type_=ModelRow.version.type), ProjectRow.serving_version)
_VERSION = (
    select(ProjectRow.owner, ModelRow.version, ModelRow.card_key)
    .outerjoin(ModelRow, and_(ModelRow.project == ProjectRow.name, ModelRow.version == _wanted))
    .where(ProjectRow.name == bindparam("project"))
)


class Version(NamedTuple):
    name: str
    card_key: str


class Picture(NamedTuple):
    name: str
    data: bytes


async def find_version(workspace: Workspace, caller: Caller, project: str, version: int | None = None) -> Version:
    """By default the serving one. It is looked up for each request, so a promotion holds at once in every process."""
    rows = is_project_name(project) and await workspace.database.look_up(_VERSION, project=project, version=version)
    if not rows or not (caller.is_operator or rows[0][0] == caller.name):
        raise NotFound("project", project)
    _, number, card_key = rows[0]
    if card_key is None:
        raise NotFound("model", f"{project}@{version}") if version else Conflict(f"no model of {project} serves yet")
    return Version(f"{project}@{number}", card_key)


class Serving:
    def __init__(self, workspace: Workspace, note: Callable[[str, str, bytes, Prediction], None] | None = None) -> None:
        """`note` is told the project, the name and the file of each image that is answered, and its prediction."""
        self._workspace, self._note, settings = workspace, note, workspace.settings
        room = settings.served_bytes

        def share_of_room(model: Model) -> float:
            copies = 2 + gives_a_core_each(model.graph, model.weights)  # ours, and the runtime's one or two
            held = copies * sum(array.nbytes for array in model.weights.values())
            return min(room, max(held, room // settings.served_models))

        self.loaded: LRUCache[Any, Model] = LRUCache(room, share_of_room)
        self._models = Once(self.loaded, ThreadPoolExecutor(2, "loading"), _MOST_LOADING, "loads of models")
        self._threads = ThreadPoolExecutor(min(max(2, usable_cores()), 8), "classifying")
        self.requests, self.bytes = Quota(_MOST_REQUESTS, "classifications"), Quota(_MOST_BYTES, "images")

    async def classify(
        self, version: Version, pictures: Sequence[Picture], *, for_page: bool = False, explain: bool = False
    ) -> dict[str, Any]:
        """As `netbrew predict` answers. For a page, each prediction has the fields of its `Preview`, or an `error`."""
        if explain and len(pictures) > MAX_EXPLAINED:
            raise TooLarge(f"at most {MAX_EXPLAINED} images are explained in one request")
        model = await self._models.get(version, lambda: self._load(version))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        note = partial(self._note, version.name.partition("@")[0]) if self._note else None
        answer = partial(_answer, model, for_page, self._workspace if explain else None, note)
        work = partial(_answer_each, answer, pictures) if for_page else partial(answer, pictures)
        return await asyncio.get_running_loop().run_in_executor(self._threads, _in_time, deadline, work)

    def _load(self, version: Version) -> Model:
        model = load_card(self._workspace, version.card_key, version.name)
        if sum(array.nbytes for array in model.weights.values()) < SMALL_BYTES:
            model = replace(model, threads=1)
        PROBLEMS[model.card.target].predict.prepare_serving(model)
        return model


def _in_time(deadline: float, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if time.monotonic() > deadline:
        raise Busy("too many classifications are waiting; try again soon")
    return work()


def _answer_each(answer: Callable[[Sequence[Picture]], dict[str, Any]], pictures: Sequence[Picture]) -> dict[str, Any]:
    """An image that cannot be read gets an `error` in place of its prediction."""
    _check_pixels(pictures)
    predictions, size = [], 0
    for picture in pictures:
        try:
            predictions += answer([picture])["predictions"]
        except Conflict:  # the model's fault
            raise
        except InputError as error:
            predictions.append({"path": picture.name, "error": error.cause})
        size = _grown(size, predictions[-1])
    return {"predictions": predictions}


def _answer(
    model: Model,
    for_page: bool,
    explain_from: Workspace | None,
    note: Callable[[str, bytes, Prediction], None] | None,
    pictures: Sequence[Picture],
) -> dict[str, Any]:
    if len(pictures) > 1:
        _check_pixels(pictures)
    files = [ImageFile(picture.name, partial(bytes, picture.data)) for picture in pictures]
    predict, predictions, size = PROBLEMS[model.card.target].predict, [], 0
    try:
        for picture, file, found in zip(pictures, files, answering(model, explain_from)(files), strict=True):
            plain = predict.preview(model, found, file)._asdict() if for_page else predict.served(found, file)
            predictions.append({"path": file.name} | plain | {"model": model.name})
            size = _grown(size, predictions[-1])
            if note:
                note(picture.name, picture.data, found)
    except InputError as error:
        raise TooLarge(error.cause, error.origin) if isinstance(error.__cause__, TooManyPixels) else error from None
    except NetbrewError as error:
        raise Conflict(f"{model.name}: {error}") from error
    return {"model": model.name, "labels": model.labels, "predictions": predictions}


def _grown(size: int, prediction: Prediction) -> int:
    """An answer's size with this prediction in it."""
    size += sum(len(value) for value in prediction.values() if isinstance(value, str))
    if size > MAX_ANSWER_BYTES:
        limit = ByteSize(MAX_ANSWER_BYTES).human_readable(separator=" ")
        cause = f"with this image the answer has more than {limit}; send fewer or smaller images"
        raise TooLarge(cause, Origin(prediction["path"]))
    return size


def _check_pixels(pictures: Sequence[Picture]) -> None:
    """By their headers, before any is unpacked."""
    total = 0
    for picture in pictures:
        with suppress(DataError):  # decoding it will say what is wrong
            height, width = size_of(picture.data)
            total += height * width
        if total > MAX_PIXELS:
            raise TooLarge(f"with this image the request has more than {MAX_PIXELS:,} pixels", Origin(picture.name))
