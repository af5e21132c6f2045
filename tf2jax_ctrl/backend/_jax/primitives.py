"""All that this package assumes of JAX's primitives: their names, their parameters and what they do.

JAX promises none of it, so it stands here, where one test file checks it against the installed JAX. A
primitive that is in no table gets the cautious treatment everywhere: a wrong guess about a new one costs
speed, never a wrong value. The two parts of JAX's interface that it has marked for removal, the `.jaxpr` of
a closed jaxpr and `primitive_batchers`, are each behind one function.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import batching

Equation = Any
Jaxpr = Any

WHILE, SCAN, COND = "while", "scan", "cond"
ADD, SUB, AND, MAX, MIN, SELECT = "add", "sub", "and", "max", "min", "select_n"
UPDATE_SLICE = "dynamic_update_slice"  # its operands are the array, the update and then the starts
SHARD_MAP, VARY, CUSTOM_VJP = "shard_map", "pvary", "custom_vjp_call"
ROUTINE = "tf2jax_ctrl"
SCATTERS = frozenset(["scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max"])
WRITES = SCATTERS | {UPDATE_SLICE}  # the result is the first operand, but for some of its elements

# On a single number, the result is the first operand, perhaps in another dtype.
COPIES = frozenset(
    ["convert_element_type", "reshape", "squeeze", "broadcast_in_dim", "copy", "stop_gradient", "pvary"]
)
# Each comparison, and the one that is the same with its operands exchanged.
MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
# The same on NumPy's integers and booleans.
ON_NUMPY: dict[str, Callable[..., Any]] = {
    ADD: np.add,
    SUB: np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    MAX: np.maximum,
    MIN: np.minimum,
    AND: np.bitwise_and,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
# The same on Python's integers, where each takes its extremes at the ends of its operands' intervals.
MONOTONE: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (ADD, SUB, "mul", "neg", *MIRRORS)},
    **dict.fromkeys(["convert_element_type", "reduce_and", "reduce_or"], int),
    MAX: max,
    MIN: min,
}
MONOTONE_ON_BOOLEANS: dict[str, Callable[..., Any]] = {AND: min, "or": max, "not": operator.not_}

# The parameters that hold custom derivatives. They are new objects on every trace.
RULES = {
    "custom_jvp_call": ("jvp_jaxpr_fun",),
    CUSTOM_VJP: ("fwd_jaxpr_thunk", "bwd", "out_trees"),
    ROUTINE: ("routine",),
}

# These end on any operands, and nothing outside sees them run, if that is true of the jaxprs that they hold.
# What iterates until it converges, such as `svd` or `igamma`, is left out.
HARMLESS = frozenset(
    """
    abs acos acosh add add_any and argmax argmin asin asinh atan atan2 atanh bessel_i0e bessel_i1e
    bitcast_convert_type broadcast_in_dim cbrt ceil cholesky clamp closed_call clz complex concatenate cond
    conj conv_general_dilated convert_element_type copy cos cosh cumlogsumexp cummax cummin cumprod cumsum
    custom_jvp_call custom_linear_solve custom_vjp_call digamma div dot_general dynamic_slice
    dynamic_update_slice eq eq_to erf erf_inv erfc eval_jaxpr exp exp2 expm1 fft floor gather ge gt
    householder_product imag integer_pow iota is_finite jit le le_to lgamma log log1p logistic lt lt_to lu
    lu_pivots_to_permutation max min mul name ne neg nextafter not optimization_barrier or pad
    population_count pow pvary qr random_bits random_fold_in random_seed random_split real reduce reduce_and
    reduce_max reduce_min reduce_or reduce_precision reduce_prod reduce_sum reduce_window reduce_window_max
    reduce_window_min reduce_window_sum reduce_xor rem remat2 reshape rev round rsqrt scan scatter scatter-add
    scatter-max scatter-min scatter-mul scatter-sub select_and_gather_add select_and_scatter_add select_n
    shift_left shift_right_arithmetic shift_right_logical sign sin sinh slice sort split sqrt square squeeze
    stack stop_gradient sub tan tanh threefry2x32 tile top_k transpose triangular_solve tridiagonal_solve
    unstack xor
    """.split()  # noqa: SIM905
)
_OWN_HARMLESS = frozenset(
    [ROUTINE, "any_lane", "idle_lane", "borrow_lane", "scale_tangent", "cpu_convolution", "retype"]
)


def name(eqn: Equation) -> str:
    return eqn.primitive.name


def opened(closed: Any) -> Jaxpr:
    """The jaxpr in what `jax.make_jaxpr` returns. Its constants are `closed.consts`."""
    return getattr(closed, "jaxpr", closed)


def inner(eqn: Equation) -> Iterator[Jaxpr]:
    """The jaxprs that an equation holds."""
    return core.jaxprs_in_params(eqn.params)


def equations(jaxpr: Jaxpr) -> Iterator[Equation]:
    """The equations at every depth."""
    for eqn in jaxpr.eqns:
        yield eqn
        for held in inner(eqn):
            yield from equations(held)


def contains(jaxpr: Jaxpr, *names: str) -> bool:
    return any(name(eqn) in names for eqn in equations(jaxpr))


def is_harmless(eqn: Equation) -> bool:
    return not eqn.effects and (name(eqn) in HARMLESS or name(eqn) in _OWN_HARMLESS)


def repeats(eqn: Equation) -> Any:
    """How many times a scan runs its jaxpr, which may be symbolic. For anything else, 1."""
    return eqn.params["length"] if name(eqn) == SCAN else 1


def summed_axes(eqn: Equation) -> Sequence[Any]:
    """The axes of a `shard_map` over which the equation adds up a gradient."""
    return eqn.params["axes"] if name(eqn) == "psum_invariant" else ()


def plain_callee(eqn: Equation) -> Jaxpr | None:
    """The jaxpr of a `jit` call that does no more than its equations would in its place."""
    if name(eqn) != "jit" or eqn.effects or eqn.params["jaxpr"].consts:
        return None
    shardings = (*eqn.params["in_shardings"], *eqn.params["out_shardings"])
    if any(isinstance(sharding, jax.sharding.Sharding) for sharding in shardings):
        return None
    return opened(eqn.params["jaxpr"])


def primal_callee(eqn: Equation) -> Jaxpr | None:
    """The jaxpr that a call with a custom derivative runs."""
    is_call = name(eqn) in ("custom_jvp_call", CUSTOM_VJP) and not eqn.effects
    return opened(eqn.params["call_jaxpr"]) if is_call and not eqn.params["call_jaxpr"].consts else None


def is_view(eqn: Equation) -> bool:
    """Whether the result has the operand's elements, in their order."""
    return name(eqn) == "stop_gradient" or (name(eqn) == "reshape" and eqn.params["dimensions"] is None)


def _parts_of_write(eqn: Equation) -> tuple[Any, list[Any]]:
    """The update of one of `WRITES`, and the operands that say where it goes."""
    if name(eqn) == UPDATE_SLICE:
        _, update, *starts = eqn.invars
        return update, starts
    _, indices, update = eqn.invars
    return update, [indices]


def write_size(eqn: Equation) -> int:
    return _parts_of_write(eqn)[0].aval.size


def run_alone(jaxpr: Jaxpr, eqn: Equation, operands: Sequence[Any]) -> list[Any]:
    """The results of one of a jaxpr's equations."""
    inputs = [core.Var(atom.aval) for atom in eqn.invars]
    eqns = [eqn.replace(invars=inputs)]
    alone = jaxpr.replace(constvars=[], invars=inputs, outvars=eqn.outvars, eqns=eqns, effects=eqn.effects)
    return list(jax.core.eval_jaxpr(alone, [], *operands))


def runs_on_one_device_here(lowering: Any) -> bool:
    """Whether the code that is being lowered is for one device, and not for an export."""
    module = lowering.module_context
    return (
        not module.lowering_parameters.for_export and getattr(module.axis_context, "num_devices", None) == 1
    )


def define_batching(primitive: core.Primitive, rule: Callable[..., Any]) -> None:
    """Registers `rule(args, dims, **params)` for a primitive of one result, where some `dim` is not None."""

    def with_axis(axis: Any, args: Sequence[Any], dims: Sequence[int | None], **params: Any) -> Any:
        if all(dim is None for dim in dims):
            return primitive.bind(*args, **params), None
        return rule(args, dims, **params)

    define_batching_with_axis(primitive, with_axis)


def define_batching_with_axis(primitive: core.Primitive, rule: Callable[..., Any]) -> None:
    """Registers `rule(axis, args, dims, **params)`, which is called even when every `dim` is None."""
    batching.fancy_primitive_batchers[primitive] = rule
