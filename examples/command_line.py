"""Checks an unchanged TensorFlow script from the command line, and runs it on both backends."""

import subprocess
import sys
import tempfile
from pathlib import Path

COLLATZ = """
import sys
import tensorflow as tf

@tf.function
def steps_to_one(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps

print(steps_to_one(tf.constant(int(sys.argv[1]))).numpy(), "steps")
"""

with tempfile.TemporaryDirectory() as folder:
    script = Path(folder, "collatz.py")
    script.write_text(COLLATZ)
    for arguments in (["check", script], ["run", script, "27"], ["run", "--backend", "numpy", script, "27"]):
        subprocess.run([sys.executable, "-m", "tf2jax_ctrl", *arguments], check=True)
