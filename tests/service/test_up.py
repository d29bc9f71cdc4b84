import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from sqlalchemy import inspect

from netbrew.schemas.tables import Base
from netbrew.storage.workspace import Workspace
from tests.support.commands import PROGRAM, refuse, succeed
from tests.support.inboxes import SPECS, archive, drop
from tests.support.services import Server, answers, free_port, wait_for
from tests.support.stack import is_alive, kill


def processes_of(home):
    """{pid: command line} of those that were started with this NETBREW_HOME."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"NETBREW_HOME={home}\0".encode() in (folder / "environ").read_bytes() and is_alive(folder.name):
                found[int(folder.name)] = (folder / "cmdline").read_bytes().decode().split("\0")[:-1]
    return found


def service(folder, port):
    command = [PROGRAM, "up", "--port", port, "--prefect-port", free_port()]
    return Server(command, folder / "log", lambda: answers(f"http://127.0.0.1:{port}/health"))


@pytest.mark.slow
@pytest.mark.services
def test_up_needs_no_other_server_mends_itself_and_leaves_no_process(tmp_path):
    workspace, port, home = Workspace(), free_port(), os.environ["NETBREW_HOME"]
    up = service(tmp_path, port)
    with up.running():
        (worker,) = (pid for pid, words in processes_of(home).items() if words[-1] == "worker")
        kill(worker)
        drop(workspace, "pets", SPECS | {"shapes.tar.gz": archive()})
        wait_for(lambda: [run for run in workspace.runs.newest() if run.finished_at], f"the run; see {up.log}")

        token = succeed("users", "create", "root", "--operator")["token"]
        (run,) = httpx.get(f"http://127.0.0.1:{port}/api/v1/runs", auth=("root", token)).json()["runs"]
        assert (run["status"], run["model"]) == ("completed", "pets@1")
        up.stop(signal.SIGINT)

    assert up.process.returncode == 0
    wait_for(lambda: not processes_of(home), "the last process to go", patience=10)
    said = up.log.read_text()
    assert f"{home}/store/inbox" in said and "netbrew projects create" in said and "Traceback" not in said


@pytest.mark.slow
def test_up_keeps_prefect_s_tables_apart_in_postgresql_and_its_parts_die_with_it(remote, tmp_path):
    with service(tmp_path, free_port()).running() as up:
        up.stop(signal.SIGKILL)
    wait_for(lambda: not processes_of(os.environ["NETBREW_HOME"]), "the last process to go")

    tables = inspect(remote.database.engine)
    assert "flow_run" in tables.get_table_names("prefect")
    assert set(tables.get_table_names()) == {*Base.metadata.tables, "alembic_version"}


def test_a_port_that_is_taken_is_reported_at_once():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "give another --port" in refuse("up", "--port", taken.getsockname()[1])["message"]


@pytest.mark.parametrize("command", ["deploy", "worker"])
def test_a_part_says_that_it_needs_a_server(command):
    assert "PREFECT_API_URL is not set" in refuse(command)["message"]
