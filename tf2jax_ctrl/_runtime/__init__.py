"""How a graph runs: the interpreter, segments and their policy, resumable loops, and staging into JAX."""
