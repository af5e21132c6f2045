"""What makes a program of ops: control flow, derivatives, AutoGraph and `tf.function`."""
