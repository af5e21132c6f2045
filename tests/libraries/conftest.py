import tests.models.conftest  # noqa: F401 (keeps Keras out of the home folder)
