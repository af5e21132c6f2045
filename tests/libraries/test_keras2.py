"""The `tf_keras` that `install()` serves."""

import json

import numpy as np
import pytest

from tests.libraries import keras2_cases
from tf2jax_ctrl._compat import keras2

tf_keras = keras2.lookup("")


def test_each_name_gives_the_numbers_of_keras_2(tf):
    recorded = json.loads(keras2_cases.ANSWERS.read_text())

    found = {path: keras2_cases.numbers(tf, tf_keras, path) for path in keras2_cases.paths()}

    assert [p for p in found if not np.allclose(found[p], recorded[p], rtol=1e-4, atol=1e-7)] == []


def test_layers_can_be_subclassed_but_not_made():
    class Mine(tf_keras.layers.Layer):
        pass

    with pytest.raises(NotImplementedError, match="Use Keras 3"):
        Mine()
    with pytest.raises(NotImplementedError, match="tf_keras.optimizers.legacy.Adam"):
        tf_keras.optimizers.legacy.Adam()
