"""`tf.__internal__`. No name here is promised. Most are in the table of `_compat/private`."""
