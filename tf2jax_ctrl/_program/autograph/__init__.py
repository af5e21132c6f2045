"""AutoGraph: Python's `if`, `while` and `for` on tensors, rewritten by diastatic-malt to our operators."""
