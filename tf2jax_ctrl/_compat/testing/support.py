"""What a test asks about the machine, and how it says where it should run."""

import functools
import importlib
import tempfile
import unittest
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _config


def _gpus() -> list[Any]:
    devices = importlib.import_module("jax").devices() if _config.on_jax() else []
    return [device for device in devices if device.platform == "gpu"]


def is_built_with_gpu_support() -> bool:
    """Whether JAX has a GPU. On NumPy it is False, like the other probes."""
    return bool(_gpus())


def is_built_with_cuda() -> bool:
    return any("cuda" in str(device).lower() for device in _gpus())


def is_built_with_rocm() -> bool:
    return any("rocm" in str(device).lower() for device in _gpus())


def is_built_with_xla() -> bool:
    return _config.on_jax()


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    if not (cuda_only or min_cuda_compute_capability):
        return bool(_gpus())
    least = tuple(min_cuda_compute_capability or ())
    return is_built_with_cuda() and any(
        tuple(map(int, device.compute_capability.split("."))) >= least for device in _gpus()
    )


def gpu_device_name() -> str:
    """The first GPU's name, or an empty string."""
    return "/device:GPU:0" if _gpus() else ""


@functools.cache
def _temp_dir() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def get_temp_dir() -> str:
    """A folder that lasts until the process ends."""
    return _temp_dir().name


def disable_with_predicate(pred: Callable[[], bool], skip_message: str) -> Callable[[Any], Any]:
    """Skips the decorated test if `pred()` is true when it is about to run."""

    def decorate(test: Any) -> Any:
        @functools.wraps(test)
        def guarded(self: unittest.TestCase, *args: Any, **kwargs: Any) -> Any:
            return self.skipTest(skip_message) if pred() else test(self, *args, **kwargs)

        return guarded

    return decorate


def eagerly_only(func: Any = None, *args: Any, **options: Any) -> Any:
    """For decorators that run a test in a v1 graph and eagerly. Here it runs eagerly."""
    return func if callable(func) else lambda test: test


def needs_v1_graph(func: Any = None, *args: Any, **options: Any) -> Any:
    """For decorators that run a test only in a v1 graph. Here it is skipped."""
    skip = unittest.skip("The v1 graph and session API is out of scope for tf2jax_ctrl.")
    return skip(func) if callable(func) else skip


class Benchmark:
    """A base class whose methods time something, and report it."""

    def report_benchmark(
        self,
        iters: int | None = None,
        cpu_time: float | None = None,
        wall_time: float | None = None,
        throughput: float | None = None,
        extras: dict[str, Any] | None = None,
        name: str | None = None,
        metrics: Any = None,
    ) -> None:
        """Prints the figures that are given."""
        figures = {"iters": iters, "cpu_time": cpu_time, "wall_time": wall_time, "throughput": throughput}
        figures.update(extras or {}, metrics=metrics)
        given = ", ".join(f"{key}={value}" for key, value in figures.items() if value is not None)
        print(f"{name or type(self).__name__}: {given}")
