"""Tensors, the funnel that every op passes through, state, staging and differentiation."""
