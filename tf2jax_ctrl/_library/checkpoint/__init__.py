"""Objects that own state, and how it is found, saved and restored."""
