"""`tf.experimental`, none of which is provided. Each part says what to use in its place."""

__all__: list[str] = []
