"""`explain` and `verify`, which watch the loops of one call."""
