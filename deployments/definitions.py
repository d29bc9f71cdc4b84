"""The work pools, deployments and schedules. Applying them again changes nothing."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from importlib.resources import files
from typing import Any

import httpx
import yaml
from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate, WorkPoolUpdate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from netbrew.deployments.cron import spell_for_prefect, ticks_in_prefect
from netbrew.deployments.worker import ENGINE
from netbrew.errors import InputError, NetbrewError
from netbrew.flows.joining import join_run
from netbrew.flows.training import brew, prepare_run, train_model
from netbrew.flows.upkeep import clean_up, retrain, sweep
from netbrew.gpus import visible_gpus
from netbrew.storage.workspace import Workspace
from netbrew.tasks.seam import needing_password
from netbrew.tasks.server import CPU_POOL, GPU_POOL, connect

# Missed ticks do not pile up. Training must have no such limit: a restart of the server would kill it.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)

logger = logging.getLogger("netbrew")


def apply_all(workspace: Workspace, gpus: int | None = None, image: str | None = None) -> dict[str, Any]:
    """Without `gpus` and `image`, the GPU pool keeps the limit and the kind that it has."""
    try:
        with needing_password(), connect(retries=5) as client:
            _apply_pool(client, CPU_POOL, "Ingest, preparation and upkeep", None, None)
            limit = _apply_pool(client, GPU_POOL, "Training, one run a GPU", gpus, image)
            applied = [
                _apply(brew),
                _apply(prepare_run),
                _apply(train_model, GPU_POOL),
                _apply(join_run, GPU_POOL),
                _apply(sweep, **_upkeep("7-59/15 * * * *")),
                _apply(clean_up, **_upkeep("41 2 * * *")),
                apply_schedules(project_schedules(workspace)),
            ]
    except httpx.TransportError as error:
        raise NetbrewError(f"the server at PREFECT_API_URL does not answer: {error}") from None
    return {"deployments": {each.full_name: each.work_pool_name for each in applied}, "gpus": limit}


def project_schedules(workspace: Workspace) -> dict[str, str]:
    """Those that Prefect can run, as it spells them. They share a deployment, so a bad one would stop them all."""
    crons = {each.name: _runnable(each.name, each.schedule) for each in workspace.projects.all() if each.schedule}
    return {name: cron for name, cron in crons.items() if cron}


@lru_cache(maxsize=4096)  # the dispatcher asks every second, and one warning is enough
def _runnable(project: str, schedule: str) -> str | None:
    try:
        return spell_for_prefect(schedule)
    except InputError as error:
        runs = ticks_in_prefect(schedule) is not None
        effect = "goes on as Prefect reads it" if runs else "does not run"
        logger.warning("the schedule of %s %s: %s", project, effect, error)
        return schedule if runs else None


def apply_schedules(crons: Mapping[str, str]) -> RunnerDeployment:
    schedules = [Cron(cron, timezone="UTC", slug=name, parameters={"project": name}) for name, cron in crons.items()]
    deployment = _apply(retrain, schedules=schedules)
    with connect(retries=5) as client:  # applying adds and changes schedules, but removes none
        applied = client.read_deployment_by_name(deployment.full_name)
        for schedule in applied.schedules:
            if schedule.slug and schedule.slug not in crons:
                client.delete_deployment_schedule(applied.id, schedule.id)
    return deployment


def _upkeep(cron: str) -> dict[str, Any]:
    return {"schedules": [Cron(cron, timezone="UTC", slug="upkeep")], "concurrency_limit": _ONE_AT_A_TIME}


def _apply(flow: Flow[..., Any], pool: str = CPU_POOL, **options: Any) -> RunnerDeployment:
    deployment = RunnerDeployment.from_flow(
        flow,
        name=flow.name.removeprefix("netbrew-"),
        work_pool_name=pool,
        entrypoint_type=EntrypointType.MODULE_PATH,
        description=(flow.description or "").partition("Args:")[0].strip(),
        **options,
    )
    deployment.apply()
    return deployment


def _apply_pool(
    client: SyncPrefectClient, name: str, description: str, limit: int | None, image: str | None
) -> int | None:
    kind, template = ("kubernetes", kubernetes_template(image)) if image else ("process", _process_template())
    try:
        pool = client.read_work_pool(name)
    except ObjectNotFound:
        pool = client.create_work_pool(WorkPoolCreate(name=name, type=kind, description=description), overwrite=True)
    if image and pool.type != kind:
        raise InputError(f"{name} is a {pool.type} pool; remove it with `prefect work-pool delete {name}` first")
    limit = limit or pool.concurrency_limit or (max(len(visible_gpus()), 1) if name == GPU_POOL else None)
    template = template if pool.type == kind else pool.base_job_template
    client.update_work_pool(name, WorkPoolUpdate(concurrency_limit=limit, base_job_template=template))
    return limit


def _process_template() -> dict[str, Any]:
    template = ProcessWorker.get_default_base_job_template()
    variables = template["variables"]["properties"]
    variables["command"]["default"] = ENGINE
    variables["stream_output"]["default"] = False  # a flow that writes to its worker's pipe dies with the worker
    return template


def kubernetes_template(image: str) -> dict[str, Any]:
    template: dict[str, Any] = yaml.safe_load((files("netbrew.deployments") / "kubernetes/gpu-pool.yaml").read_bytes())
    template["variables"]["properties"]["image"]["default"] = image
    return template
