"""Loops, branches and TensorArray."""
