"""`tf.CriticalSection`."""

import threading
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core.context import context


class CriticalSection:
    """Runs functions one at a time.

    Eagerly that is a lock. In a `tf.function` ops run in program order, and the lock is held only while the
    Python runs, so threads that call a compiled function at once are not held back by it.
    """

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


_holders: dict[Any, int] = {}  # the thread in each section that is in use
_changed = threading.Condition()
