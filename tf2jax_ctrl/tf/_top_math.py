"""Top-level names."""

__all__: list[str] = []
