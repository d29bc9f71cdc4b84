"""The time from an upload to the first training step, and where it goes: `python -m benchmarks.upload_latency`.

An archive of 1,200 small images is put into SeaweedFS, whose own notification starts the run. PostgreSQL, Prefect's
server, the API and both workers share the machine. The first step is seen at the run's first write after it, which may
be up to a second late. The peer is the imports that the two flow runs cannot do without.
"""

import argparse
import statistics
import subprocess
import sys
import time
from datetime import datetime

from netbrew.schemas.tables import now
from netbrew.storage.workspace import Workspace
from tests.support.inboxes import SPECS, archive, drop
from tests.support.services import wait_for
from tests.support.stack import Stack, new_name, own_stack


def stages(stack: Stack, seed: int) -> dict[str, float]:
    workspace, project, content = Workspace(), new_name(), archive(per_class=400, seed=seed)
    drop(workspace, project, SPECS)
    wait_for(lambda: workspace.projects.find(project), "the project")
    drop(workspace, project, {"images.tar.gz": content})
    uploaded = now()
    run_id = stack.first_run(project)
    wait_for(lambda: workspace.runs.get(run_id).iteration, "the first step", pause=0.1)
    stepped = now()
    run = stack.settled(run_id)
    assert run.status == "completed", run.error

    def reached(flow_run: str | None, state: str) -> datetime:
        states = stack.prefect.call("GET", f"/flow_run_states/?flow_run_id={flow_run}")
        return min(datetime.fromisoformat(each["timestamp"]) for each in states if each["type"] == state)

    ends = {
        "notification, until the run is recorded": run.created_at,
        "dispatch to the CPU pool": reached(run.prepare_flow_run, "SCHEDULED"),
        "the CPU worker's poll": reached(run.prepare_flow_run, "PENDING"),
        "starting the flow's process": reached(run.prepare_flow_run, "RUNNING"),
        "ingest, preparation and hand-over": reached(run.train_flow_run, "SCHEDULED"),
        "the GPU worker's poll": reached(run.train_flow_run, "PENDING"),
        "starting the training process": reached(run.train_flow_run, "RUNNING"),
        "importing TensorFlow, loading the data": next(
            line.at for line in workspace.runs.logs(run_id) if line.message.startswith("training on")
        ),
        "compiling, the first test and step": stepped,
    }
    spans = zip(ends.items(), [uploaded, *ends.values()], strict=False)
    total = {"upload to first step": (stepped - uploaded).total_seconds()}
    return {name: (end - start).total_seconds() for (name, end), start in spans} | total


def imports() -> float:
    start = time.perf_counter()
    for modules in ("prefect.flow_engine", "prefect.flow_engine, tensorflow"):
        subprocess.run([sys.executable, "-c", f"import {modules}"], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with own_stack() as stack:
        stack.revive()
        rounds = [stages(stack, seed) for seed in range(repeats)]
        peer = imports()
    print(f"{f'seconds, over {repeats} uploads':42} median     min     max")
    for name in rounds[0]:
        times = [each[name] for each in rounds]
        print(f"{name:42}", *(f"{summary(times):6.1f} " for summary in (statistics.median, min, max)))
    print(f"{'the imports alone':42} {peer:6.1f}")


if __name__ == "__main__":
    main()
