"""`Slots`: an immutable mapping whose changed copy costs O(1), for a TensorArray filled step by step."""

from typing import Any

_EMPTY = object()


class Slots:
    """All versions share one dict. It belongs to the one last used; the others hold their difference."""

    __slots__ = ("_difference", "_items")

    def __init__(self, items: dict[int, Any] | None = None) -> None:
        self._items = {} if items is None else items
        self._difference: tuple[int, Any, Slots] | None = None

    def items(self) -> dict[int, Any]:
        """This version's contents, to read before any other version is used."""
        chain, version = [], self
        while version._difference is not None:
            chain.append((version, *version._difference))
            version = version._difference[2]
        for version, key, value, owner in reversed(chain):
            owner._hand_over(version, key, value)
        return self._items

    def with_item(self, key: int, value: Any) -> "Slots":
        changed = Slots(self.items())
        self._hand_over(changed, key, value)
        return changed

    def _hand_over(self, heir: "Slots", key: int, value: Any) -> None:
        self._difference, heir._difference = (key, self._items.pop(key, _EMPTY), heir), None
        if value is not _EMPTY:
            self._items[key] = value
