"""`tf.__internal__`, laid out like `tensorflow.python`. No name here is promised."""
