"""Optional dependencies, which are imported at first use."""

import importlib
from types import ModuleType


def require(module: str, extra: str, what: str) -> ModuleType:
    """Imports `module`, which `what` needs, or says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):  # it is there, and something that it needs is not
            raise
        raise ModuleNotFoundError(
            f"{what} needs {module}, which is not installed. "
            f'Run `pip install ".[{extra}]"` in your clone of tf2jax_ctrl.',
            name=error.name,
        ) from error
