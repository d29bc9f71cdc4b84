"""What a run computes on, and how: the recipe's wishes, as far as this machine can meet them."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from netbrew.backends.devices import use_determinism, use_full_precision, why_no_gpu
from netbrew.backends.tensorflow import Arithmetic
from netbrew.backends.tensorflow.sharing import summed
from netbrew.schemas.recipe import Recipe
from netbrew.training.callbacks import Numbers
from netbrew.training.distributed.cluster import Cluster

NO_GPU = "the solver says solver_mode: GPU, and TensorFlow sees no GPU here; training goes on, on the CPU"
_CPU_FLAGS = Path("/proc/cpuinfo")
_FIRST_WITH_BFLOAT16 = (8, 0)  # the compute capability of NVIDIA's Ampere


@dataclass(frozen=True)
class Hardware:
    name: str = "CPU"
    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    xla: bool = False
    feeds: str | None = None
    """The device to which batches are copied ahead of their step."""
    strategy: Any = None
    """Each machine keeps one copy of the weights, which all its devices read."""
    cluster: Cluster | None = None
    warnings: tuple[str, ...] = ()

    def from_chief(self, numbers: Numbers) -> Numbers:
        """Every machine calls this, the others with zeros, and all get the chief's numbers."""
        if not self.cluster:
            return numbers
        found = self._sum_over_machines(np.array(list(numbers.values()), np.float64))
        return dict(zip(numbers, found.numpy().tolist(), strict=True))

    @cached_property
    def _sum_over_machines(self) -> Any:
        def once_a_machine(values: tf.Tensor) -> tf.Tensor:
            is_first = tf.equal(tf.distribute.get_replica_context().replica_id_in_sync_group, 0)
            return summed(values * tf.cast(is_first, values.dtype))

        def run(values: tf.Tensor) -> tf.Tensor:
            return self.strategy.experimental_local_results(self.strategy.run(once_a_machine, (values,)))[0]

        return tf.function(run, autograph=False)


PLAIN = Hardware()


def hardware_for(recipe: Recipe, cluster: Cluster | None = None) -> Hardware:
    """Also makes training repeatable. With a cluster, this waits for its other machines."""
    found = tf.config.list_physical_devices("GPU")[: cluster.gpus if cluster else None]
    gpus = [tf.config.experimental.get_device_details(gpu) for gpu in found[: recipe.devices]]
    name, strategy, count = str(gpus[0].get("device_name", "GPU")) if gpus else "CPU", None, 1
    if cluster:
        strategy, count = _across_machines(cluster, len(gpus)), len(gpus) or 1
    elif recipe.devices > 1:
        devices = [f"GPU:{number}" for number in range(len(gpus))] or _logical_cpus(recipe.devices)
        strategy, count = tf.distribute.MirroredStrategy(devices) if devices[1:] else None, len(devices)

    bfloat16, xla = recipe.mixed_precision and _has_bfloat16(gpus), recipe.xla and not strategy
    use_full_precision()
    use_determinism(not xla)  # XLA refuses max pooling's gradient if it has to be repeatable
    unmet = {
        f"training goes on, on the CPU (see `netbrew doctor`): {why_no_gpu()}": bool(why_no_gpu()),
        NO_GPU: recipe.solver_mode == "GPU" and not gpus,
        f"devices is {recipe.devices}, but a machine has only {count} for this run": count < recipe.devices,
        f"this {name} has no bfloat16, so training goes on in float32": recipe.mixed_precision and not bfloat16,
        "xla is for one device, so training goes on without it": recipe.xla and not xla,
    }
    is_plain_cpu = not gpus and not bfloat16
    counted = name if count == 1 else f"{count} x {name}"
    return Hardware(
        name=counted
        + (f" of each of {len(cluster.addresses)} machines" if cluster else "")
        + " in bfloat16" * bfloat16,
        arithmetic=Arithmetic(
            bfloat16, transforms=recipe.convolution == "fastest" and is_plain_cpu, for_cpu=is_plain_cpu
        ),
        xla=xla,
        feeds="GPU:0" if gpus and not strategy else None,
        strategy=strategy,
        cluster=cluster,
        warnings=tuple(warning for warning, applies in unmet.items() if applies),
    )


def _has_bfloat16(gpus: list[dict[str, Any]]) -> bool:
    if gpus:
        return all(gpu.get("compute_capability", (0, 0)) >= _FIRST_WITH_BFLOAT16 for gpu in gpus)
    return _CPU_FLAGS.exists() and "avx512_bf16" in _CPU_FLAGS.read_text()


def _logical_cpus(count: int) -> list[str]:
    """They stand in for GPUs. They can be made only before TensorFlow's first operation."""
    with suppress(RuntimeError):
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    return [device.name for device in tf.config.list_logical_devices("CPU")][:count]


def _across_machines(cluster: Cluster, gpus: int) -> Any:
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": list(cluster.addresses)}),
        task_type="worker",
        task_id=cluster.rank,
        num_accelerators={"GPU": gpus},
        rpc_layer="grpc",
    )
    return tf.distribute.MultiWorkerMirroredStrategy(resolver)
