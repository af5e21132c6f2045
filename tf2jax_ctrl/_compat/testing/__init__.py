"""`tf.test`, and the decorators of TensorFlow's private `test_util`."""
