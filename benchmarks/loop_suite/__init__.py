"""The parts of `benchmarks/loops.py`. The other benchmarks share its stopwatch and tables."""

FLOOR, OURS = "Floor", "tf2jax_ctrl"
