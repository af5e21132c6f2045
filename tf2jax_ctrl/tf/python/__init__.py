"""`tensorflow.python`: the private modules that published libraries import. No name here is promised.

Each file only re-exports, with `__all__`, and is found on first use, so no package lists its modules.
"""
