"""Tensors, the funnel that every op passes through, and state."""
