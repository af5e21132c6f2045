import os
import tempfile

# Keras reads these as it is imported, and writes its settings to the first.
_HOME = tempfile.TemporaryDirectory()
os.environ.update(KERAS_HOME=_HOME.name, KERAS_BACKEND="tensorflow")
