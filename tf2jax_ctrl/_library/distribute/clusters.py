"""`ClusterSpec`, and the resolvers that tell a process its place in a cluster."""

import json
import os
from collections.abc import Mapping
from typing import Any

from tf2jax_ctrl._core import devices
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._library.distribute import workers


class ClusterSpec:
    """The address of each task of each job."""

    def __init__(self, cluster: Any) -> None:
        jobs = cluster.as_dict() if isinstance(cluster, ClusterSpec) else cluster
        if not isinstance(jobs, Mapping) or not all(
            isinstance(x, list | tuple | Mapping) for x in jobs.values()
        ):
            raise TypeError(f"A cluster maps each job's name to a list of addresses, unlike {cluster!r}.")
        self._jobs = {name: dict(x if isinstance(x, Mapping) else enumerate(x)) for name, x in jobs.items()}

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def _tasks(self, job_name: str) -> dict[int, str]:
        if job_name not in self._jobs:
            raise ValueError(f"The cluster has no job {job_name!r}. It has {self.jobs}.")
        return self._jobs[job_name]

    def num_tasks(self, job_name: str) -> int:
        return len(self._tasks(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        return sorted(self._tasks(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        if task_index not in self._tasks(job_name):
            raise ValueError(f"The job {job_name!r} has no task {task_index!r}.")
        return self._jobs[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[Any]:
        tasks = self._tasks(job_name)
        return [tasks.get(k) for k in range(max(tasks, default=-1) + 1)]

    def as_dict(self) -> dict[str, Any]:
        listed = {name: self.job_tasks(name) for name in self._jobs}
        return {name: dict(self._jobs[name]) if None in tasks else tasks for name, tasks in listed.items()}

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClusterSpec) and self._jobs == other._jobs

    def __repr__(self) -> str:
        return f"ClusterSpec({self.as_dict()})"


class ClusterResolver:
    """Knows a cluster, and which of its tasks this process is."""

    task_type: Any = None
    task_id: Any = None
    rpc_layer: Any = None
    environment = ""

    def cluster_spec(self) -> ClusterSpec:
        raise NotImplementedError(f"{type(self).__name__} must define cluster_spec.")

    def master(self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        """The address of a task, by default this one."""
        task_type, task_id = task_type or self.task_type, self.task_id if task_id is None else task_id
        if not self.cluster_spec() or task_type is None or task_id is None:
            return ""
        address, layer = self.cluster_spec().task_address(task_type, task_id), rpc_layer or self.rpc_layer
        return f"{layer}://{address}" if layer else address

    def num_accelerators(
        self, task_type: Any = None, task_id: Any = None, config_proto: Any = None
    ) -> dict[str, int]:
        """Those of this process, by type."""
        kinds = [kind for kind, _ in devices.accelerators()]
        return {kind: kinds.count(kind) for kind in kinds}

    def _join(self) -> tuple[int, int]:
        """Meets the other workers. Gives their number, and that of this one."""
        cluster = ClusterSpec(self.cluster_spec())
        if unknown := set(cluster.jobs) - {"chief", "worker", "evaluator"}:
            raise ValueError(
                f"The cluster has the jobs {sorted(unknown)}, but synchronous training has only a chief, "
                "workers and an evaluator. Parameter servers are out of scope for tf2jax_ctrl."
            )
        jobs = [job for job in ("chief", "worker") if job in cluster.jobs]
        tasks = [(job, k) for job in jobs for k in cluster.task_indices(job)]
        if not tasks or self.task_type == "evaluator":
            return 1, 0
        if (self.task_type, self.task_id) not in tasks:
            raise ValueError(
                f"This process is task {self.task_id!r} of {self.task_type!r}, which {cluster} lacks."
            )
        index = tasks.index((self.task_type, self.task_id))
        if len(tasks) > 1:
            workers.join(cluster.task_address(*tasks[0]), len(tasks), index)
        return len(tasks), index


class SimpleClusterResolver(ClusterResolver):
    """A cluster that is given. `master` and `num_accelerators` are hints."""

    def __init__(
        self,
        cluster_spec: ClusterSpec,
        master: str = "",
        task_type: Any = None,
        task_id: Any = None,
        environment: str = "",
        num_accelerators: Any = None,
        rpc_layer: Any = None,
    ) -> None:
        if not isinstance(cluster_spec, ClusterSpec):
            raise TypeError(f"cluster_spec must be a tf.train.ClusterSpec, not {cluster_spec!r}.")
        self._cluster, self.task_type, self.task_id = cluster_spec, task_type, task_id
        self.environment, self.rpc_layer = environment, rpc_layer

    def cluster_spec(self) -> ClusterSpec:
        return self._cluster


class TFConfigClusterResolver(SimpleClusterResolver):
    """The cluster in the variable TF_CONFIG. Without that, this process is alone."""

    def __init__(
        self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None, environment: Any = None
    ) -> None:
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            task, cluster = config.get("task", {}), ClusterSpec(config.get("cluster", {}))
            task_id = int(task["index"]) if task_id is None and "index" in task else task_id
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(
                'TF_CONFIG must be JSON like {"cluster": {"worker": ["host:port"]}, "task": {"type": '
                f'"worker", "index": 0}}}}. {error}'
            ) from None
        layer = rpc_layer or config.get("rpc_layer")
        super().__init__(cluster, "", task_type or task.get("type"), task_id, environment, None, layer)


class SlurmClusterResolver(ClusterResolver):
    """The tasks of the Slurm step that this process is in. The options for ports and GPUs are hints."""

    task_type = "worker"

    def __init__(
        self,
        jobs: Mapping[str, int] | None = None,
        port_base: int = 8888,
        gpus_per_node: Any = None,
        gpus_per_task: Any = None,
        tasks_per_node: Any = None,
        auto_set_gpu: bool = True,
        rpc_layer: str = "grpc",
    ) -> None:
        if missing := [name for name in ("SLURM_PROCID", "SLURM_NTASKS") if name not in os.environ]:
            raise RuntimeError(
                f"{missing[0]} is not set, so this is no Slurm step. Start the program with srun."
            )
        self.task_id, count = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
        self._count = count
        if jobs is not None and dict(jobs) != {"worker": count}:
            raise NotImplementedError(
                f"Every task of the step is a worker, so jobs must be {{'worker': {count}}}."
            )

    def cluster_spec(self) -> ClusterSpec:
        raise NotImplementedError("JAX keeps a Slurm step's addresses. Use task_id and num_replicas_in_sync.")

    def get_task_info(self) -> tuple[str, int]:
        return self.task_type, self.task_id

    def _join(self) -> tuple[int, int]:
        if self._count > 1:
            workers.join(None, self._count, self.task_id)
        return self._count, self.task_id


class TPUClusterResolver(ClusterResolver):
    """The TPU of this machine, with any other hosts of its slice. All arguments but `tpu` are hints."""

    task_type, task_id = "worker", 0

    def __init__(self, tpu: Any = None, zone: Any = None, project: Any = None, **hints: Any) -> None:
        if isinstance(tpu, str) and tpu.startswith("grpc://"):
            raise ValueError(f"JAX cannot drive the TPU at {tpu}. Run the program on the TPU's own hosts.")
        if not devices.has_tpu_library():
            raise ValueError('There is no TPU here. On a TPU\'s host, run `pip install "jax[tpu]"`.')

    @classmethod
    def connect(cls, tpu: Any = None, zone: Any = None, project: Any = None) -> "TPUClusterResolver":
        return cls(tpu, zone, project)

    def cluster_spec(self) -> ClusterSpec:
        return ClusterSpec({})

    def get_master(self) -> str:
        return ""

    def _join(self) -> tuple[int, int]:
        # The TPU's own runtime joins the hosts of a slice as JAX starts.
        self.task_id = runtime().jax.process_index()
        return runtime().jax.process_count(), self.task_id


def connect_to_cluster(
    cluster_spec_or_resolver: Any,
    job_name: str = "localhost",
    task_index: int = 0,
    protocol: Any = None,
    make_master_device_default: bool = True,
    cluster_device_filters: Any = None,
) -> None:
    """Nothing for a TPU, whose hosts each run the program. No other cluster can be driven from outside."""
    if not isinstance(cluster_spec_or_resolver, TPUClusterResolver):
        raise NotImplementedError(
            "One process cannot drive other machines. Run the program on each, with "
            "MultiWorkerMirroredStrategy."
        )


def initialize_tpu_system(cluster_resolver: Any = None) -> None:
    """Checks that there is a TPU. JAX sets it up."""
    if not devices.logical("TPU"):
        raise RuntimeError('JAX has found no TPU. On a TPU\'s host, run `pip install "jax[tpu]"`.')
