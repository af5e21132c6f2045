"""What the package assumes of JAX's primitives, against the installed JAX."""

import itertools
import pathlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend import core

import tf2jax_ctrl
from tf2jax_ctrl import backend
from tf2jax_ctrl.backend._jax import primitives
from tf2jax_ctrl.backend._jax.computations import trace

pytestmark = pytest.mark.usefixtures("on_jax")
KNOWN = {
    primitive.name: primitive
    for module in (lax, lax.linalg, core.primitives)
    for name in dir(module)
    if name.endswith("_p") and isinstance(primitive := getattr(module, name, None), core.Primitive)
}


def last(fn, *args):
    return primitives.opened(jax.make_jaxpr(fn)(*args)).eqns[-1]


def in_shard_map(fn):
    mesh = jax.make_mesh((1,), ("i",), axis_types=(jax.sharding.AxisType.Auto,))
    mapped = jax.shard_map(fn, mesh=mesh, in_specs=(jax.P(), jax.P("i")), out_specs=jax.P("i"))
    return lambda w: mapped(w, jnp.ones(1)).sum()


def test_every_name_is_one_of_jaxs():
    tables = (
        primitives.HARMLESS,
        primitives.COPIES,
        primitives.ON_NUMPY,
        primitives.MONOTONE,
        primitives.RULES,
    )
    single = [value for name, value in vars(primitives).items() if name.isupper() and isinstance(value, str)]
    on_mesh = primitives.opened(jax.make_jaxpr(in_shard_map(jnp.multiply))(1.0))
    own = last(lambda x: backend.cond(x > 0, lambda: x, lambda: -x), 1.0)
    seen = map(primitives.name, [*primitives.equations(on_mesh), *next(primitives.inner(own)).eqns])

    unknown = set(itertools.chain(single, *tables)) - {*KNOWN, *seen}
    assert unknown < {"closed_call", "eval_jaxpr"}  # one primitive, which JAX has renamed


@pytest.mark.parametrize(
    "name", sorted({*primitives.ON_NUMPY, *primitives.MONOTONE} - {"convert_element_type"})
)
def test_the_tables_compute_what_jax_does(name):
    if name.startswith("reduce_"):
        assert all(getattr(lax, name)(flag, ()) == primitives.MONOTONE[name](flag) for flag in (False, True))
        return
    fn = getattr(lax, "bitwise_and" if name == "and" else name)
    for operands in itertools.product(np.int32([-2, 3]), repeat=1 if name == "neg" else 2):
        assert primitives.name(last(fn, *operands)) == name
        for table in (primitives.ON_NUMPY, primitives.MONOTONE):
            assert name not in table or table[name](*operands) == fn(*operands)
        if name in primitives.MIRRORS:
            assert getattr(lax, primitives.MIRRORS[name])(*operands[::-1]) == fn(*operands)


def test_the_parameters():
    scan = last(lambda xs: lax.scan(lambda c, x: (c + x, None), 0.0, xs)[0], np.ones(7))
    call = last(jax.jit(lambda x: lax.sin(x)), 1.0)
    update = last(
        lambda *args: lax.dynamic_update_slice(*args[:2], args[2:]), np.ones(3), np.ones(1), np.uint8(1)
    )
    summed = primitives.equations(
        primitives.opened(jax.make_jaxpr(jax.grad(in_shard_map(jnp.multiply)))(1.0))
    )

    assert (primitives.repeats(scan), primitives.repeats(call)) == (7, 1)
    assert list(map(primitives.name, primitives.plain_callee(call).eqns)) == ["sin"]
    assert primitives.plain_callee(scan) is None
    assert primitives.name(update) == primitives.UPDATE_SLICE
    assert [atom.aval.shape for atom in update.invars] == [(3,), (1,), ()]
    assert {axis for eqn in summed for axis in primitives.summed_axes(eqn)} == {"i"}


def test_the_rules_are_all_that_differs_between_two_traces():
    forward, backward = jax.custom_jvp(lambda x: x), jax.custom_vjp(lambda x: x)
    forward.defjvp(lambda xs, ts: (xs[0], ts[0]))
    backward.defvjp(lambda x: (x, None), lambda _, ct: (ct,))

    for fn in (forward, backward):
        one, other = (last(lambda x, fn=fn: fn(x), 1.0) for _ in range(2))
        differing = {name for name in one.params if one.params[name] != other.params[name]}
        assert differing - {"call_jaxpr"} == set(primitives.RULES[primitives.name(one)])


def test_an_unknown_primitive_is_not_harmless():
    unknown = core.Primitive("unheard_of")
    unknown.def_abstract_eval(lambda aval: aval)

    def is_harmless(fn):
        return trace(lambda args: [fn(*args)], [jax.typeof(1.0)])[0].is_harmless

    assert is_harmless(lambda x: jax.nn.relu(jnp.tanh(x)) + backend.cond(x > 0, lambda: x, lambda: -x))
    assert not is_harmless(unknown.bind)
    assert not is_harmless(jax.jit(unknown.bind))
    assert not is_harmless(lambda x: lax.while_loop(lambda y: y < 1, jnp.sin, x))
    assert not is_harmless(lambda x: jax.pure_callback(np.sin, jax.typeof(x), x))


def test_no_other_file_reads_a_primitives_name_or_registers_a_batching_rule():
    files = pathlib.Path(tf2jax_ctrl.__file__).parent.rglob("*.py")
    pattern = re.compile(r"\.primitive\.name|primitive_batchers|\.params\[")

    assert [file.name for file in files if pattern.search(file.read_text())] == ["primitives.py"]
