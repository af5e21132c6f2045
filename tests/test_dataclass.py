import copy
import dataclasses
import os
import subprocess
import sys
import typing
from collections import abc
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
import optax
import pytest

import tf2jax_ctrl
from tf2jax_ctrl import backend, pytree_dataclass, tf


@pytree_dataclass
class Particle:
    name: str
    position: jax.Array
    drag: float
    speed: "tf.Tensor"


class Pair(typing.NamedTuple):
    left: np.ndarray
    right: int


def particle(name="a", drag=0.5):
    return Particle(name, np.float32(0), drag, np.float32(8))


def move(p):
    return p.replace(position=p.position + p.speed, speed=p.speed * p.drag)


CARRIED = [
    "jax.Array", "np.ndarray", "tf.Tensor", "tf.Variable", "tf.TensorArray", "npt.NDArray[np.float32]",
    "jax.typing.ArrayLike", "npt.ArrayLike", "jax.Array | None", "typing.Optional[np.ndarray]",
    "list[jax.Array]", "dict[str, tuple[tf.Tensor, ...]]", "typing.Annotated[jax.Array, 'unit']",
    "list['jax.Array']", "Particle", "list[Particle]", "Pair", "eqx.nn.Linear", "optax.OptState",
]  # fmt: skip
STATIC = [
    "int", "str", "float | None", "tuple[int, ...]", "tuple", "typing.Any", "np.dtype", "tf.DType",
    "tf.TensorShape", "abc.Callable[[jax.Array], jax.Array]", "typing.Callable[..., jax.Array] | None",
    "type[np.ndarray]", "typing.Literal['Tensor']", "typing.Annotated[int, jax.Array]",
]  # fmt: skip


def holder(annotation):
    return pytree_dataclass(
        type("Holder", (), {"__annotations__": {"x": annotation}, "__module__": __name__})
    )


@pytest.mark.parametrize("quoted", [False, True])
@pytest.mark.parametrize("text", CARRIED + STATIC)
def test_annotation_decides_what_is_carried(text, quoted):
    cls = holder(text if quoted else eval(text, {**globals(), "abc": abc, "npt": npt}))

    assert (cls.carried_fields(), cls.static_fields()) == ((("x",), ()) if text in CARRIED else ((), ("x",)))


def test_names_imported_only_for_type_checking_are_judged_by_name():
    assert holder("Sequence[unimported.Tensor]").carried_fields() == ("x",)
    assert holder("unimported.Config").static_fields() == ("x",)


def test_quoted_annotations_see_local_and_later_names():
    Weights = dict[str, jax.Array]

    @pytree_dataclass(kw_only=True)
    class Outer:
        weights: "Weights"
        inner: "Inner"
        parent: "Outer | None" = None

    @pytree_dataclass
    class Inner:
        x: jax.Array

    assert Outer.carried_fields() == ("weights", "inner", "parent")


def test_a_field_overrules_its_annotation_and_is_inherited():
    @pytree_dataclass
    class Tagged(Particle):
        steps: int = pytree_dataclass.field(static=False, default=0)
        rate: float = dataclasses.field(metadata={"static": False}, default=1.0)
        mask: np.ndarray | None = pytree_dataclass.field(static=True, default=None)

    assert Tagged.carried_fields() == ("position", "speed", "steps", "rate")
    assert Tagged.static_fields() == ("name", "drag", "mask")
    assert Particle.carried_fields() == ("position", "speed")


def test_instances_are_frozen_and_replace_copies():
    p = particle()

    with pytest.raises(dataclasses.FrozenInstanceError):
        p.name = "b"
    assert (p.replace(name="b").name, p.name) == ("b", "a")
    assert copy.deepcopy(p) == p


def test_a_mutable_class_is_refused():
    with pytest.raises(TypeError, match="must be frozen"):
        pytree_dataclass(dataclasses.make_dataclass("Mutable", ["x"]))


def test_post_init_runs_once():
    @pytree_dataclass(slots=True)
    class Doubled:
        x: jax.Array

        def __post_init__(self):
            object.__setattr__(self, "x", self.x * 2)

    assert jax.jit(lambda d: d)(Doubled(1.0)).x == 2


def test_it_is_a_pytree_with_named_leaves():
    gradient = jax.grad(lambda p: move(move(p)).position)(particle())

    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(gradient)]
    assert paths == [".position", ".speed"]
    assert (gradient.name, gradient.position, gradient.speed) == ("a", 1, 1.5)


@pytest.mark.parametrize("compiler", [jax.jit, tf.function])
def test_only_a_changed_static_field_compiles_again(compiler):
    traced = []
    compiled = compiler(lambda p: traced.append(p.drag) or p.position + p.speed)

    for drag, speed in [(1.0, 1), (1.0, 2), (1, 2), (2.0, 2), (1.0, 3)]:
        assert compiled(Particle("a", jnp.float32(1), drag, jnp.float32(speed))) == 1 + speed

    assert list(map(repr, traced)) == ["1.0", "1", "2.0"]


@pytest.mark.parametrize("compiler", [jax.jit, tf.function])
def test_unhashable_static_value_is_named(compiler):
    with pytest.raises(TypeError, match=r"Particle\.name is a static field.*list"):
        compiler(move)(particle(name=["a"]))


def test_backend_loops_carry_it(backend_name):
    with tf2jax_ctrl.use_backend(backend_name):
        (stopped,) = backend.while_loop(lambda p: p.speed > 1, lambda p: (move(p),), (particle(),))
        moved = backend.map_fn(move, Particle("b", np.zeros(2, "f"), 0.5, np.float32([2, 4])))

    assert (stopped.name, stopped.position) == ("a", 14)
    assert (moved.name, moved.speed.tolist()) == ("b", [1, 2])


def test_tf_loops_carry_it(tf, run):
    def simulate(speed):
        start = Particle("a", tf.constant(0.0), 0.5, speed)
        (stopped,) = tf.while_loop(lambda p: p.speed > 1, lambda p: (move(p),), (start,))
        path = tf.scan(lambda p, _: move(p), tf.range(3), start)
        return stopped, path, tf.map_fn(move, path)

    stopped, path, moved = run(simulate, 8.0)

    assert (stopped.name, stopped.position.numpy()) == ("a", 14)
    assert path.position.numpy().tolist() == [8, 12, 14]
    assert moved.position.numpy().tolist() == [12, 14, 15]


def test_autograph_loops_carry_it(tf):
    @tf.function(jit_compile=True)
    def stop(p):
        while p.speed > 1:
            p = move(p)
        return p

    assert stop(Particle("a", tf.constant(0.0), 0.5, tf.constant(8.0))).position.numpy() == 14


def test_static_field_changed_by_a_body_is_named(tf, run):
    def rename(speed):
        start = Particle("a", speed, 0.5, speed)
        return tf.while_loop(lambda p: p.speed > 1, lambda p: (move(p).replace(drag=0.25),), (start,))

    with pytest.raises((TypeError, ValueError), match=r"\.drag"):
        run(rename, 8.0)


@pytest.mark.parametrize("loop", [backend.while_loop, tf.while_loop])
@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit, tf.function])
def test_equinox_modules_and_optax_states_are_loop_state(loop, wrap):
    model = eqx.nn.Linear(2, 1, key=jax.random.key(0), dtype=jnp.float32)
    optimizer, x = optax.adam(0.1), jnp.ones(2, jnp.float32)

    def step(*state):
        model, moments = jax.tree.map(jnp.asarray, state, is_leaf=tf.is_tensor)
        updates, moments = optimizer.update(jax.grad(lambda m: m(x)[0] ** 2)(model), moments)
        return optax.apply_updates(model, updates), moments

    start = model, optimizer.init(model)
    trained, moments = wrap(lambda *state: loop(lambda m, s: s[0].count < 3, step, state))(*start)

    assert isinstance(trained, eqx.nn.Linear) and moments[0].count == 3
    np.testing.assert_allclose(trained.weight, step(*step(*step(*start)))[0].weight, rtol=1e-5)


def test_numpy_mode_imports_jax_only_when_the_user_does():
    program = """
import sys, numpy as np
from tf2jax_ctrl import backend, pytree_dataclass
@pytree_dataclass
class State:
    x: "jax.Array"
print(backend.foldl(lambda s, x: State(s.x + x), np.arange(4), State(np.int64(0))).x, "jax" in sys.modules)
import jax
print(jax.jit(lambda s: s.x + 1)(State(1)))
"""
    env = {**os.environ, "JAX_MODE": "0", "PYTHONPATH": str(Path(tf2jax_ctrl.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)

    assert done.stdout.split() == ["6", "False", "2"], done.stderr
