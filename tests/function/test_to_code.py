"""`tf.autograph.to_code`."""

import ast

import pytest

from tf2jax_ctrl import tf


def magnitude(x):
    if x < 0:
        x = -x
    return x


def test_the_code_has_a_call_in_place_of_the_if():
    code = tf.autograph.to_code(magnitude)

    assert "if_stmt(" in code and not any(isinstance(node, ast.If) for node in ast.walk(ast.parse(code)))
    with pytest.raises(ValueError, match="python_function"):
        tf.autograph.to_code(tf.function(magnitude))
