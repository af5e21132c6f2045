"""What libraries need of TensorFlow's private names. `table` lists them all."""
