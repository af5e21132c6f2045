"""A product of a tangent and a slope that is 0 where the tangent is, even if the slope is not finite.

TensorFlow's gradients of roots and reciprocals work so, and programs rely on it when they mask a result
afterwards. The test of the tangent is not linear, so JAX can only transpose it as a primitive.
"""

from typing import Any

import jax
import jax.extend.core
import jax.numpy as jnp
from jax.interpreters import ad, mlir

from tf2jax_ctrl.backend._jax import primitives

_primitive = jax.extend.core.Primitive("scale_tangent")


def scale_tangent(tangent: Any, slope: Any) -> Any:
    """Both have one shape and dtype."""
    return _primitive.bind(tangent, slope)


def _evaluate(tangent: Any, slope: Any) -> Any:
    return jnp.where(tangent == 0, tangent, tangent * slope)


def _transpose(cotangent: Any, tangent: Any, slope: Any) -> tuple[Any, Any]:
    if isinstance(cotangent, ad.Zero):
        return None, None
    if ad.is_undefined_primal(tangent):
        return scale_tangent(cotangent, slope), None
    return None, scale_tangent(tangent, cotangent)


def _batch(arrays: Any, axes: Any) -> tuple[Any, int]:
    moved = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(arrays, axes)]
    return scale_tangent(*jnp.broadcast_arrays(*moved)), 0


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda tangent, slope: tangent)
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate, multiple_results=False))
ad.defjvp(_primitive, lambda d, t, s: scale_tangent(d, s), lambda d, t, s: scale_tangent(t, d))
ad.primitive_transposes[_primitive] = _transpose
primitives.define_batching(_primitive, _batch)
