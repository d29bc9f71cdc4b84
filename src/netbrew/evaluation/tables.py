"""metrics.csv."""

import csv
import io
from collections.abc import Sequence

from netbrew.schemas.runs import Measurement


def metrics_csv(measurements: Sequence[Measurement]) -> bytes:
    names = list(dict.fromkeys(["loss", "learning_rate", *(name for row in measurements for name in row.values)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    # A spreadsheet would take a blob's name for a formula.
    writer.writerow(["iteration", "phase", *(f"'{name}" if name[:1] in "=+-@\t\r" else name for name in names)])
    for row in measurements:
        values = (row.values.get(name) for name in names)
        writer.writerow([row.iteration, row.phase, *("" if value is None else f"{value:.9g}" for value in values)])
    return text.getvalue().encode()
