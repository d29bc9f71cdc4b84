"""Lending a machine to a run that trains on several."""

from netbrew.schemas.runs import Lease
from netbrew.tasks.joining import join
from netbrew.tasks.seam import flow


@flow("netbrew-join")
def join_run(run: str, attempt: int, rank: int) -> None:
    """Work out a share of each training step of a run that another machine leads.

    Args:
        run: The id of a run. netbrew starts this flow itself; to start a new run, use `netbrew-brew`.
        attempt: The attempt of that run which asks for this machine.
        rank: This machine's number, from 1.
    """
    join(Lease(run=run, attempt=attempt), rank)
