"""A run's measurements as TensorBoard reads them."""

import io
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from netbrew.schemas.runs import Measurement

EVENT_FILE = "events.out.tfevents.netbrew"


def event_files(measurements: Sequence[Measurement], began: datetime) -> dict[str, bytes]:
    """By path, a folder for each phase. Measurements keep no time of day, so all bear the run's start."""
    files, at = {}, began.timestamp()
    for phase, rows in groupby(sorted(measurements, key=lambda row: row.phase), key=lambda row: row.phase):
        writer = RecordWriter(content := io.BytesIO())
        writer.write(Event(wall_time=at, file_version="brain.Event:2").SerializeToString())
        for row in rows:
            values = [Summary.Value(tag=name, simple_value=x) for name, x in row.values.items() if x is not None]
            writer.write(Event(wall_time=at, step=row.iteration, summary=Summary(value=values)).SerializeToString())
        files[f"{phase}/{EVENT_FILE}"] = content.getvalue()
    return files
