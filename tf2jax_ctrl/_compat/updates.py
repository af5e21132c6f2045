"""The optimizers' fused updates in `tf.raw_ops`, which Keras 2's legacy optimizers call.

A rule takes the values of its Variables and the op's other arguments, and gives the Variables' new values.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlices

Rule = Callable[..., Sequence[Tensor]]
T = Tensor


def _descent(var: T, *, alpha: T, delta: T) -> Sequence[T]:
    return [var - alpha * delta]


def _momentum(var: T, accum: T, *, lr: T, grad: T, momentum: T, use_nesterov: bool = False) -> Sequence[T]:
    accum = accum * momentum + grad
    return var - lr * (grad + accum * momentum if use_nesterov else accum), accum


def _keras_momentum(
    var: T, accum: T, *, lr: T, grad: T, momentum: T, use_nesterov: bool = False
) -> Sequence[T]:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


def _averaged(average: T, value: T, decay: T) -> T:
    return average + (value - average) * (1 - decay)


def _adam(
    var: T, m: T, v: T, *, beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T,
    use_nesterov: bool = False,
) -> Sequence[T]:  # fmt: skip
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    rate = lr * math.sqrt(1 - beta2_power) / (1 - beta1_power)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    return var - direction * rate / (math.sqrt(v) + epsilon), m, v


def _amsgrad(
    var: T, m: T, v: T, vhat: T, *, beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T,
    grad: T,
) -> Sequence[T]:  # fmt: skip
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    rate, vhat = lr * math.sqrt(1 - beta2_power) / (1 - beta1_power), math.maximum(vhat, v)
    return var - m * rate / (math.sqrt(vhat) + epsilon), m, v, vhat


def _adamax(
    var: T, m: T, v: T, *, beta1_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T
) -> Sequence[T]:
    m, v = _averaged(m, grad, beta1), math.maximum(beta2 * v, math.abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


def _adagrad(var: T, accum: T, *, lr: T, epsilon: Any, grad: T, update_slots: bool = True) -> Sequence[T]:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (math.sqrt(accum) + epsilon), accum


def _adagrad_v1(var: T, accum: T, *, lr: T, grad: T, update_slots: bool = True) -> Sequence[T]:
    return _adagrad(var, accum, lr=lr, epsilon=0.0, grad=grad, update_slots=update_slots)


def _adadelta(var: T, accum: T, accum_update: T, *, lr: T, rho: T, epsilon: T, grad: T) -> Sequence[T]:
    accum = accum * rho + grad * grad * (1 - rho)
    step = math.sqrt(accum_update + epsilon) * math.rsqrt(accum + epsilon) * grad
    return var - step * lr, accum, accum_update * rho + step * step * (1 - rho)


def _rmsprop(var: T, ms: T, mom: T, *, lr: T, rho: T, momentum: T, epsilon: T, grad: T) -> Sequence[T]:
    ms = _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / math.sqrt(ms + epsilon)
    return var - mom, ms, mom


def _centered_rmsprop(
    var: T, mg: T, ms: T, mom: T, *, lr: T, rho: T, momentum: T, epsilon: T, grad: T
) -> Sequence[T]:
    mg, ms = _averaged(mg, grad, rho), _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / math.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


def _ftrl_v2(
    var: T, accum: T, linear: T, *, grad: T, lr: T, l1: T, l2: T, l2_shrinkage: Any, lr_power: T
) -> Sequence[T]:
    total = accum + grad * grad
    before, after = accum**-lr_power, total**-lr_power
    linear += grad + 2 * l2_shrinkage * var - (after - before) / lr * var
    return (math.maximum(math.minimum(linear, l1), -l1) - linear) / (after / lr + 2 * l2), total, linear


def _ftrl(var: T, accum: T, linear: T, *, grad: T, lr: T, l1: T, l2: T, lr_power: T) -> Sequence[T]:
    return _ftrl_v2(var, accum, linear, grad=grad, lr=lr, l1=l1, l2=l2, l2_shrinkage=0.0, lr_power=lr_power)


def _with_signature(update: Callable[..., None], rule: Rule, is_sparse: bool) -> Callable[..., None]:
    """Lists TensorFlow's parameters in its order, which `gen_training_ops` takes by position."""
    parameters = inspect.signature(rule).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty]
    if is_sparse:
        required.insert(required.index("grad") + 1, "indices")
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    defaults = {"use_locking": False, **defaults, "name": None}
    empty, kind = inspect.Parameter.empty, inspect.Parameter.KEYWORD_ONLY
    vars(update)["__signature__"] = inspect.Signature(
        [inspect.Parameter(name, kind, default=defaults.get(name, empty)) for name in (*required, *defaults)]
    )
    return update


def _variables(rule: Rule, arguments: dict[str, Any]) -> list[Any]:
    """Takes the handles out of `arguments`, and converts the numbers that are left."""
    parameters = inspect.signature(rule).parameters.values()
    variables = [arguments.pop(p.name).deref() for p in parameters if p.kind is not p.KEYWORD_ONLY]
    for name, value in arguments.items():
        arguments[name] = value if isinstance(value, bool) else convert_to_tensor(value, variables[0].dtype)
    return variables


def _dense(rule: Rule) -> Callable[..., None]:
    def update(*, use_locking: bool = False, name: str | None = None, **arguments: Any) -> None:
        variables = _variables(rule, arguments)
        for variable, value in zip(variables, rule(*(v.read_value() for v in variables), **arguments)):
            variable.assign(value)

    return _with_signature(update, rule, is_sparse=False)


def _sparse(rule: Rule) -> Callable[..., None]:
    def update(*, indices: Any, use_locking: bool = False, name: str | None = None, **arguments: Any) -> None:
        variables, ordered = _variables(rule, arguments), array.sort(indices)
        check(
            math.reduce_all(math.not_equal(ordered[1:], ordered[:-1])),
            "A sparse update names a row twice. Sum its gradients first, with tf.math.unsorted_segment_sum.",
        )
        for variable, rows in zip(
            variables, rule(*(array.gather(v, indices) for v in variables), **arguments)
        ):
            variable.scatter_update(IndexedSlices(rows, indices))

    return _with_signature(update, rule, is_sparse=True)


def _scatter(method: str) -> Callable[..., None]:
    def update(*, resource: Any, indices: Any, updates: Any, name: str | None = None) -> None:
        getattr(resource.deref(), f"scatter_{method}")(IndexedSlices(updates, indices))

    return update


_ONLY_DENSE: dict[str, Rule] = {
    "AdaMax": _adamax,
    "Adam": _adam,
    "AdamWithAmsgrad": _amsgrad,
    "GradientDescent": _descent,
}
_ALSO_SPARSE: dict[str, Rule] = {
    "Adadelta": _adadelta,
    "Adagrad": _adagrad_v1,
    "AdagradV2": _adagrad,
    "CenteredRMSProp": _centered_rmsprop,
    "Ftrl": _ftrl,
    "FtrlV2": _ftrl_v2,
    "KerasMomentum": _keras_momentum,
    "Momentum": _momentum,
    "RMSProp": _rmsprop,
}
OPS = {
    **{f"ResourceApply{name}": _dense(rule) for name, rule in (_ONLY_DENSE | _ALSO_SPARSE).items()},
    **{f"ResourceSparseApply{name}": _sparse(rule) for name, rule in _ALSO_SPARSE.items()},
    **{f"ResourceScatter{how.title()}": _scatter(how) for how in ("add", "sub", "update")},
}
globals().update(OPS)
__all__ = list(OPS)
