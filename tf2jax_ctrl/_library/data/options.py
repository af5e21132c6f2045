"""`tf.data.Options`. All but `auto_shard_policy` are hints: elements always come in one order."""

import copy
import enum
from typing import Any, ClassVar, Self


class AutoShardPolicy(enum.IntEnum):
    """How workers share a dataset."""

    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class ExternalStatePolicy(enum.Enum):
    """What serializing a dataset would do about state outside it."""

    WARN = 0
    IGNORE = 1
    FAIL = 2


class AutotuneAlgorithm(enum.Enum):
    """How buffer sizes would be tuned."""

    DEFAULT = 0
    HILL_CLIMB = 1
    GRADIENT_DESCENT = 2
    MAX_PARALLELISM = 3
    STAGE_BASED = 4


class _Group:
    """Named settings, each of one type, and None until it is set. A setting may be another group."""

    _types: ClassVar[dict[str, type]]
    _older_names: ClassVar[dict[str, str]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}
    _values: dict[str, Any]
    _frozen = False

    def __init__(self) -> None:
        groups = {name: kind() for name, kind in self._types.items() if issubclass(kind, _Group)}
        vars(self)["_values"] = groups

    def _known(self, name: str) -> str:
        name = self._older_names.get(name, name)
        if name not in self._types:
            raise AttributeError(
                f"{type(self).__name__} has no option {name!r}. It has {', '.join(self._types)}."
            )
        return name

    def __getattr__(self, name: str) -> Any:
        name = self._known(name)
        return self._values.get(name, self._defaults.get(name))

    def __setattr__(self, name: str, value: Any) -> None:
        if self._frozen:
            raise ValueError(
                "The result of Dataset.options() cannot be changed. Pass new Options to with_options."
            )
        name = self._known(name)
        if not isinstance(value, self._types[name]):
            raise TypeError(f"The option {name} takes a {self._types[name].__name__}, not {value!r}.")
        self._values[name] = value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._types, *self._older_names]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(getattr(self, n) == getattr(other, n) for n in self._types)

    def _merged(self, other: Self) -> Self:
        merged = type(self)()
        for name, value in (*self._values.items(), *other._values.items()):
            is_group = isinstance(value, _Group)
            merged._values[name] = merged._values[name]._merged(value) if is_group else value
        return merged

    def _read_only(self) -> Self:
        found = copy.copy(self)
        values = {name: x._read_only() if isinstance(x, _Group) else x for name, x in self._values.items()}
        vars(found).update(_values=values, _frozen=True)
        return found


class AutotuneOptions(_Group):
    """Hints on tuning."""

    _types = {
        "enabled": bool,
        "autotune_algorithm": AutotuneAlgorithm,
        **dict.fromkeys(["cpu_budget", "ram_budget", "initial_parallelism", "min_parallelism"], int),
    }


class DistributeOptions(_Group):
    """Hints on replicas."""

    _types = {"auto_shard_policy": AutoShardPolicy, "num_devices": int}
    _defaults = {"auto_shard_policy": AutoShardPolicy.AUTO}


class OptimizationOptions(_Group):
    """Hints on rewriting a pipeline."""

    _types = dict.fromkeys(
        [
            *("apply_default_optimizations", "filter_fusion", "filter_parallelization", "inject_prefetch"),
            *("map_and_batch_fusion", "map_and_filter_fusion", "map_fusion", "map_parallelization"),
            *("noop_elimination", "parallel_batch", "seq_interleave_prefetch", "shuffle_and_repeat_fusion"),
        ],
        bool,
    )


class ServiceOptions(_Group):
    """Hints for a data service."""

    _types = {"pinned": bool}


class ThreadingOptions(_Group):
    """Hints on threads."""

    _types = {"max_intra_op_parallelism": int, "private_threadpool_size": int}


class Options(_Group):
    """Hints for a dataset, which `with_options` attaches and `options` gives back."""

    _types = {
        "autotune": AutotuneOptions,
        "dataset_name": str,
        "deterministic": bool,
        "experimental_distribute": DistributeOptions,
        "experimental_external_state_policy": ExternalStatePolicy,
        "experimental_optimization": OptimizationOptions,
        "experimental_service": ServiceOptions,
        "experimental_slack": bool,
        "experimental_symbolic_checkpoint": bool,
        "experimental_warm_start": bool,
        "framework_type": list,
        "threading": ThreadingOptions,
    }
    _older_names = {"experimental_deterministic": "deterministic", "experimental_threading": "threading"}

    def merge(self, options: "Options") -> "Options":
        """New options with the settings of both. Where both have one, that of `options` wins."""
        if not isinstance(options, Options):
            raise TypeError(f"Expected tf.data.Options, not a {type(options).__name__}.")
        return self._merged(options)
