"""`tf.CriticalSection`."""

import threading
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.context import context, tracing
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._graph.builder import recording
from tf2jax_ctrl._program.control.nested import nested_call
from tf2jax_ctrl._runtime.interpreter import Bound


class CriticalSection:
    """Runs functions one at a time. In a `tf.function` each is a graph break, since it waits for a lock."""

    def __init__(
        self,
        name: str | None = None,
        shared_name: str | None = None,
        critical_section_def: Any = None,
        import_scope: Any = None,
    ) -> None:
        if critical_section_def is not None:
            raise ValueError("CriticalSection: saved graphs (critical_section_def) are out of scope.")
        self.name = f"{context.name_scope}{name or 'CriticalSection'}"
        self._key = shared_name or object()

    def execute(
        self, fn: Callable[[], Any], exclusive_resource_access: bool = True, name: str | None = None
    ) -> Any:
        """What `fn()` gives, once no other thread is in this section."""
        if recording() is not None:
            return nested_call(_EXECUTE, fn, {"section": self})
        with _changed:
            if _holders.get(self._key) == threading.get_ident():
                raise ValueError(f"{self.name} is entered from inside itself, which would deadlock.")
            _changed.wait_for(lambda: self._key not in _holders)
            _holders[self._key] = threading.get_ident()
        try:
            return fn()
        finally:
            with _changed:
                del _holders[self._key]
                _changed.notify_all()


def _execute(function: Bound, section: CriticalSection) -> Any:
    if tracing():
        raise DynamicShapeError(f"{section.name} waits for a lock")
    return section.execute(lambda: function(is_body=False))


_EXECUTE = register(OpDef("CriticalSection.execute", _execute, effects=Effects.HOST | Effects.EXTERNAL))
_holders: dict[Any, int] = {}  # the thread in each section that is in use
_changed = threading.Condition()
