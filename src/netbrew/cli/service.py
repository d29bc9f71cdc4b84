"""The commands that run the service, whole or in parts."""

import click

from netbrew.cli.output import Result, reports, table
from netbrew.cli.runs import open_workspace

_PORT = click.IntRange(1, 65535)
_port_option = click.option("--port", type=_PORT, default=8000, show_default=True, help="The HTTP API's port.")


def _stopped(result: Result) -> str:
    return "stopped"


@click.command()
@_port_option
@click.option("--prefect-port", type=_PORT, help="The port of Prefect's server and UI.  [default: 4200, if it is free]")
@reports(_stopped)
def up(port: int, prefect_port: int | None) -> Result:
    """Run the whole service on this machine, on loopback, until it is stopped."""
    from netbrew.deployments.one_machine import run_service

    return run_service(open_workspace(), port, prefect_port)


@click.command()
@click.option("--gpus", type=click.IntRange(min=1), help="How many runs may train at once, on all workers together.")
@click.option("--kubernetes", "image", metavar="IMAGE", help="Train in Kubernetes jobs of this image, a GPU each.")
@reports(lambda result: table(("deployment", "pool"), result["deployments"].items()))
def deploy(gpus: int | None, image: str | None) -> Result:
    """Create or update the work pools, deployments and schedules on the server at PREFECT_API_URL."""
    from netbrew.deployments.definitions import apply_all

    return apply_all(open_workspace(), gpus, image)


@click.command()
@click.option(
    "--pool",
    "pools",
    type=click.Choice(["cpu", "gpu", "netbrew-cpu", "netbrew-gpu"]),
    metavar="cpu|gpu",
    multiple=True,
    help="The pool to work for.  [default: both]",
)
@reports(_stopped)
def worker(pools: tuple[str, ...]) -> Result:
    """Carry out flow runs until stopped: preparation on the CPU pool, and training on the GPU pool."""
    from netbrew.deployments.worker import run_workers

    names = sorted({f"netbrew-{pool.removeprefix('netbrew-')}" for pool in pools or ("cpu", "gpu")})
    run_workers(open_workspace().settings, names)
    return {"pools": names}


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@_port_option
@reports(_stopped)
def serve(host: str, port: int) -> Result:
    """Run the HTTP API, and the dispatcher that starts, watches and restarts runs."""
    from netbrew.web.server import run_server

    run_server(open_workspace(), host, port)
    return {"host": host, "port": port}


@click.group()
def users() -> None:
    """Give people and programs tokens for the HTTP API."""


@users.command()
@click.argument("name")
@click.option("--operator", is_flag=True, help="Let the token cover every project.")
@reports(lambda result: str(result["token"]))
def create(name: str, operator: bool) -> Result:
    """Make a user, and print the token. It cannot be shown again."""
    from netbrew.service.users import create_user

    return {"user": name, "operator": operator, "token": create_user(open_workspace(), name, operator)}
