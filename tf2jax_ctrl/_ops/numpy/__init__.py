"""`tf.experimental.numpy`: NumPy's functions on tensors, with NumPy's promotion of dtypes.

Each is made of ordinary ops, so it has their gradients. Its parameters are those that TensorFlow gives it,
and its meaning is that of NumPy's function of the same name.
"""
