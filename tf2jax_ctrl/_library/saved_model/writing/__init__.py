"""Writes this package's graphs as TensorFlow's plain ops."""
