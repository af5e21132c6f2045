"""Objects that know their Variables: trackables, the containers that they wrap, and `Module`."""
