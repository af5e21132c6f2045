"""TensorFlow 1, settings that are hints, absent names, and what other libraries need of TensorFlow."""
