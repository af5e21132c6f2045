"""`tf.image`. An image is `[height, width, channels]`, and a batch of them has one more axis in front."""
