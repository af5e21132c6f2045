"""What libraries need of TensorFlow's private names. `tf/python` and `tf/__internal__` re-export it."""
