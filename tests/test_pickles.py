"""Pickles hold public names, and those that earlier releases wrote with private ones still open."""

import functools
import importlib
import inspect
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf2jax_ctrl

# The first release's module and name for each class and function that it could pickle, and a public name.
RELEASED = [
    line.split("\t")
    for line in (Path(__file__).parent / "released_pickle_paths.tsv").read_text().splitlines()
]


def exports():
    """Each class and function of this package in the public API, with a dotted name."""
    modules = [("tf2jax_ctrl", tf2jax_ctrl)]
    for path, module in modules:
        for name in getattr(module, "__all__", None) or [n for n in vars(module) if not n.startswith("_")]:
            value = None if name in ("python", "__internal__", "keras") else getattr(module, name)
            if inspect.ismodule(value):
                if value.__name__.startswith("tf2jax_ctrl.") and all(
                    value is not seen for _, seen in modules
                ):
                    modules.append((f"{path}.{name}", value))
            elif callable(value) and getattr(value, "__module__", "").startswith("tf2jax_ctrl"):
                yield f"{path}.{name}", value


def private_paths(value):
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(value)) if isinstance(word, str)]
    return [word for word in words if word.startswith(("tf2jax_ctrl._", "tf2jax_ctrl.backend._"))]


def test_every_path_of_the_first_release_leads_to_what_it_did():
    def leads_to(module, name):
        try:
            return pickle.loads(f"ctf2jax_ctrl.{module}\n{name}\n.".encode())
        except (ImportError, AttributeError) as error:
            return error

    lost = {
        f"{module}.{name}": found
        for module, name, public in RELEASED
        if (found := leads_to(module, name)) is not functools.reduce(getattr, public.split("."), tf2jax_ctrl)
    }
    assert len(RELEASED) > 500
    assert lost == {}, "add the old place to tf2jax_ctrl/_moved.py"


def test_every_export_is_pickled_by_a_public_name():
    def problem(value):
        try:
            copy = pickle.loads(pickle.dumps(value))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            return error
        is_itself = copy is value or not (inspect.isfunction(value) or inspect.isclass(value))
        return private_paths(value) or not is_itself

    found = dict(exports())
    assert len(found) > 1000
    assert {name: wrong for name, value in found.items() if (wrong := problem(value))} == {}


def test_the_shortest_current_name_is_the_one_taken(tf):
    importlib.import_module("tf2jax_ctrl.tf.compat.v1")

    assert [(fn.__module__, fn.__qualname__) for fn in (tf.tanh, tf.linalg.inv, tf.Module)] == [
        ("tf2jax_ctrl.tf", "tanh"),
        ("tf2jax_ctrl.tf.linalg", "inv"),
        ("tf2jax_ctrl.tf", "Module"),
    ]


MODEL_PARTS = {
    "variable": lambda tf: tf.Variable([1.0, 2.0], name="kernel"),
    "tensor": lambda tf: tf.constant([1.5], tf.bfloat16),
    "types": lambda tf: (tf.float64, tf.TensorShape([None, 3]), tf.TensorSpec([None], tf.int32)),
    "slices": lambda tf: tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]), tf.constant([3, 2])),
    "generator": lambda tf: tf.random.Generator.from_seed(5),
    "initializer": lambda tf: tf.constant_initializer(3.0),
    "function": lambda tf: tf.function(tf.tanh, input_signature=[tf.TensorSpec([None])]),
    "containers": lambda tf: [{"bias": tf.Variable(1.0)}, (tf.Variable(2.0),)],
}


@pytest.mark.parametrize("part", MODEL_PARTS)
def test_a_model_is_pickled_with_no_private_path(tf, part):
    module = tf.Module(name="model")
    module.part = MODEL_PARTS[part](tf)

    assert private_paths(module) == []
    assert type(pickle.loads(pickle.dumps(module)).part) is type(module.part)


def test_a_new_process_opens_a_pickle_and_writes_it_again(tf):
    stored = pickle.dumps([tf.image.adjust_gamma, tf.math.erf, tf.Variable([2.0])])
    program = "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)))"
    root = Path(tf2jax_ctrl.__file__).parent.parent
    again = subprocess.run(
        [sys.executable, "-c", program], input=stored, capture_output=True, check=True, cwd=root
    )

    gamma, erf, variable = pickle.loads(again.stdout)
    assert (gamma, erf) == (tf.image.adjust_gamma, tf.math.erf)
    assert np.array_equal(variable.numpy(), [2])
    assert b"tf2jax_ctrl._" not in again.stdout
