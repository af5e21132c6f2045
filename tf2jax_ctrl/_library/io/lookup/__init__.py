"""`tf.lookup`: tables, which are dictionaries on the host, and what fills them."""
