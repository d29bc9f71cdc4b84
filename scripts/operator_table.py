"""Write docs/operators.md from the registries of the operators and the back ends."""

from pathlib import Path

from netbrew.backends import caffe, onnx
from netbrew.backends.keras.emitter import RULES as KERAS_RULES
from netbrew.formats.caffe.layers import LAYER_TYPES
from netbrew.graph.ops import OPS, KerasLayer

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"


def page() -> str:
    rows = []
    for name, op in sorted(OPS.items()):
        keras, in_onnx = ("yes" if op in rules else "no" for rules in (KERAS_RULES, onnx.RULES))
        in_onnx = "no" if op is KerasLayer else in_onnx  # its rule only names the layer
        rows.append(f"| `{name}` | {keras} | {in_onnx} | {caffe.RULES.get(op, ['no'])[0]} |")
    table = "\n".join(rows)
    return f"""\
# Operators

Every format is lowered to these operators, and every export is written from them. What a format cannot express is an
error that names the layer and its line. `python scripts/operator_table.py` makes this page.

| Operator | Keras | ONNX | Caffe 1.0 |
|---|---|---|---|
{table}

`random` and `noise` run and train, but cannot be saved in a `.keras` file. `keras_layer` stands for any stock Keras
layer that has no operators of its own. Operators are defined in `netbrew.graph.ops`.

## Caffe layers

Read, besides the data layers: {", ".join(sorted(LAYER_TYPES))}.

These are several operators, or a special use of one, and the Caffe writer recognises each as a whole, even where the
table says no for a part: {", ".join(sorted(caffe.PATTERNS))}.

[Exports](exports.md#limits) lists the settings that a format refuses for an operator that it has.
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
