"""The table of commands, and what all of them share: exit statuses and the form of errors."""

import atexit
import gc
import json
import sys
import traceback

import click

from netbrew.cli import (
    compare,  # noqa: F401 (it adds commands to `runs`)
    datasets,
    deleting,  # noqa: F401 (it adds `delete` to several groups)
    doctor,
    edits,
    exports,
    images,
    imports,
    models,
    notifications,
    projects,
    queue,
    quotas,
    runs,
    service,
    specs,
    sweeps,
    train,
    upkeep,
    uploads,
    versions,
)
from netbrew.cli.output import printable
from netbrew.errors import InputError, NetbrewError, describe_error


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="netbrew")
def netbrew() -> None:
    """Train image classifiers from archives of labelled images and a network description."""


for command in queue.COMMANDS:
    images.images.add_command(command)

for command in (
    train.train,
    datasets.ingest,
    specs.prepare,
    specs.inspect,
    models.predict,
    models.evaluate,
    imports.import_command,
    exports.export,
    exports.convert,
    runs.runs,
    sweeps.sweeps,
    versions.models,
    projects.projects,
    uploads.uploads,
    edits.labels,
    images.images,
    notifications.notifications,
    service.users,
    upkeep.backup,
    upkeep.restore,
    upkeep.verify,
    upkeep.clean_up,
    quotas.quotas,
    doctor.doctor,
    service.up,
    service.deploy,
    service.worker,
    service.serve,
):
    netbrew.add_command(command)


def main() -> None:
    # Imports leave no garbage. Searching them for it, as they go and again at exit, takes a fifth of a short command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(netbrew.main(prog_name="netbrew", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        _fail(InputError("name a command"), 2, error.format_message())
    except click.UsageError as error:
        hint = f" See `{error.ctx.command_path} --help`." if error.ctx else ""
        _fail(InputError(error.format_message() + hint), 2)
    except click.Abort:
        _fail(NetbrewError("interrupted"), 1)
    except InputError as error:
        _fail(error, 2)
    except Exception as error:  # noqa: BLE001 (every failure has one form)
        from netbrew.storage.faults import is_transient

        if not isinstance(error, NetbrewError | OSError) and not is_transient(error):
            traceback.print_exc()
        _fail(error, 1)


def _fail(error: Exception, status: int, text: str | None = None) -> None:
    described = describe_error(error)
    click.echo(text or printable(f"error: {described['message']}"), err=True)
    if "--json" in sys.argv:
        click.echo(json.dumps({"error": described}))
    sys.exit(status)
