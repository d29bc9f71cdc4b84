from pathlib import Path
from typing import cast, get_args

import click

from netbrew.cli.output import Result, reports, warn
from netbrew.cli.specs import Shapes, classes_option, input_option
from netbrew.cli.train import FOLDER
from netbrew.models.targets import Target


def _target(context: click.Context, option: click.Parameter, given: str) -> Target:
    if given.lower() == "svg":
        raise click.BadParameter("netbrew cannot draw diagrams yet; choose caffe, keras or onnx.")
    return cast(Target, click.Choice(get_args(Target), case_sensitive=False).convert(given, option, context))


_target_option = click.option(
    "--to", "target", required=True, metavar="|".join(get_args(Target)), callback=_target, help="The format to write."
)


def _as_text(result: Result) -> str:
    lines = [f"wrote    {file}" for file in result["files"]]
    for check in result["checks"]:
        outcome = "no output" if check["difference"] is None else f"outputs within {check['difference']:.1e}"
        lines.append(f"checked  in {check['runtime']}: {outcome}, {check['tensors']} tensors compared")
    return "\n".join(lines)


@click.command()
@click.argument("model")
@_target_option
@click.option("--out", type=FOLDER, required=True, help="The folder to write.")
@reports(_as_text)
def export(model: str, target: Target, out: Path) -> Result:
    """Write MODEL for another runtime, and check that it answers alike there."""
    from netbrew.models.loading import load_model

    loaded = load_model(model)  # before TensorFlow's import, so that a wrong name is reported at once

    from netbrew.models.exporting import export_model

    result = export_model(loaded, target, out)
    warn(result["warnings"])
    return result


@click.command()
@click.argument("spec")
@click.option("--weights", metavar="FILE", help="Without them, the net's fillers give the weights.")
@input_option
@classes_option
@_target_option
@click.option("--out", metavar="PATH", required=True, help="The file to write; for Caffe, a folder or a .prototxt.")
@reports(_as_text)
def convert(spec: str, weights: str | None, shapes: Shapes, classes: int | None, target: Target, out: str) -> Result:
    """Write the bare net of SPEC in another format, and check that it computes the same."""
    from netbrew.models.converting import convert_spec

    result = convert_spec(spec, target, out, weights=weights, shapes=shapes, classes=classes)
    warn(result["warnings"])
    return result
