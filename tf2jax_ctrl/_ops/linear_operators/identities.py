"""Operators that are given their size: the identity, its multiples, and zero."""

from typing import Any

from tf2jax_ctrl._base._errors import InvalidArgumentError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import Dimension, TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.debugging.shapes import assert_rank
from tf2jax_ctrl._ops.debugging.values import assert_equal, assert_non_negative
from tf2jax_ctrl._ops.linear_operators import common
from tf2jax_ctrl._ops.linear_operators.base import LinearOperator
from tf2jax_ctrl._ops.linear_operators.common import Hint, Measure
from tf2jax_ctrl._ops.linear_operators.matrices import POSITIVE, Scaling
from tf2jax_ctrl._ops.linear_operators.specs import make_composite_tensor
from tf2jax_ctrl._ops.linear_operators.structured import Structured, hints


def _size_argument(what: str, value: TensorLike, rank: int, check: bool) -> Tensor:
    """A size or a vector of them. One that is not yet known is checked later, if `check` is set."""
    if isinstance(value, Variable):
        raise TypeError(f"{what} cannot be a Variable, since an operator's shape is fixed. Read it first.")
    sizes = convert_to_tensor(value, dtype_hint=dtypes.int32)
    if not sizes.dtype.is_integer:
        raise TypeError(f"{what} must have an integer dtype, not {sizes.dtype.name}.")
    if sizes.shape.rank not in (None, rank):
        raise ValueError(f"{what} must be a {rank}-D tensor, not one of shape {sizes.shape}.")
    known = static_value(sizes)
    if known is not None and (known < 0).any():
        raise ValueError(f"{what} must be non-negative, not {known}.")
    if known is None and check:
        assert_rank(sizes, rank, message=f"{what} must be a {rank}-D tensor.")
        assert_non_negative(sizes, message=f"{what} must be non-negative.")
    return math.cast(sizes, dtypes.int32)


class _Sized(Structured):
    """`_num_rows` and `_num_columns` are tensors."""

    _composite_tensor_prefer_static_fields = ("num_rows", "num_columns", "batch_shape")

    def _resize(self, rows: TensorLike, columns: TensorLike, check: bool) -> None:
        self._assert_proper_shapes = check
        self._num_rows = self._num_columns = _size_argument("num_rows", rows, 0, check)
        if columns is not None:
            self._num_columns = _size_argument("num_columns", columns, 0, check)

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        if measure is common.size:
            return self._num_rows, self._num_columns
        return Dimension(static_value(self._num_rows)), Dimension(static_value(self._num_columns))

    def _operand(self, x: Any, own_axis: int, axis: int) -> Any:
        x = super()._operand(x, own_axis, axis)
        if self._assert_proper_shapes:
            message = f"The dimensions of {self.name} and of its argument are not compatible."
            assert_equal(common.size(self, own_axis), common.size(x, axis), message=message)
        return x

    def add_to_tensor(self, mat: TensorLike, name: str = "add_to_tensor") -> Tensor:
        return super().add_to_tensor(mat)


class Constant(_Sized):
    """An operator with no argument to take its batch from, so that it is given a `batch_shape`."""

    def _rebatch(self, batch_shape: TensorLike) -> None:
        batch_shape = [] if batch_shape is None else batch_shape
        self._batch_shape_arg = _size_argument("batch_shape", batch_shape, 1, self._assert_proper_shapes)

    def _shape(self) -> TensorShape:
        known, rank = static_value(self._batch_shape_arg), self._batch_shape_arg.shape[0]
        batch = known if known is not None or rank is None else [None] * rank
        return TensorShape(batch).concatenate(self._sizes(common.static_size))

    def _shape_tensor(self) -> Tensor:
        return array.concat([self._batch_shape_arg, [self._num_rows, self._num_columns]], 0)

    def _with_batch(self, x: Tensor) -> Tensor:
        """The matrices `x`, broadcast against this operator's batch."""
        return x if self.batch_shape.rank == 0 else x + self._over_batch(0, 1, 1)


@make_composite_tensor
class LinearOperatorIdentity(Constant):
    """Identity matrices, which take no space."""

    _composite_tensor_fields = ("num_rows", "batch_shape", "dtype", "assert_proper_shapes")

    def __init__(
        self,
        num_rows: TensorLike,
        batch_shape: TensorLike = None,
        dtype: Any = None,
        is_non_singular: Hint = True,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = True,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        self._start(dtype or dtypes.float32, locals(), **POSITIVE)
        self._resize(num_rows, None, assert_proper_shapes)
        self._rebatch(batch_shape)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._with_batch(common.adjoint_if(adjoint_arg, x))

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._matmul(rhs, adjoint, adjoint_arg)

    def _diag_part(self) -> Tensor:
        return self._over_batch(1, self._num_rows)

    def _determinant(self) -> Tensor:
        return self._over_batch(1)

    def _log_abs_determinant(self) -> Tensor:
        return self._over_batch(0)

    def _add_to_tensor(self, x: Tensor) -> Tensor:
        return common.plus_diagonal(x, self._over_batch(1, 1))

    def _assert_self_adjoint(self) -> None:
        """True of every identity."""

    def _linop_inverse(self) -> LinearOperator:
        return self

    _eigvals, _cond, _linop_cholesky = _diag_part, _determinant, _linop_inverse
    _assert_non_singular = _assert_positive_definite = _assert_self_adjoint


@make_composite_tensor
class LinearOperatorScaledIdentity(_Sized, Scaling):
    """The identity times `multiplier`, whose shape is the batch shape."""

    _composite_tensor_fields = ("num_rows", "multiplier", "assert_proper_shapes")
    _experimental_parameter_ndims_to_matrix_ndims = {"multiplier": 0}

    def __init__(
        self,
        num_rows: TensorLike,
        multiplier: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorScaledIdentity",
    ) -> None:
        given, self._multiplier = dict(locals()), common.parameter("multiplier", multiplier, 0)
        dtype = self._multiplier.dtype
        self._start(dtype, given, is_square=True, is_self_adjoint=None if dtype.is_complex else True)
        self._resize(num_rows, None, assert_proper_shapes)

    @property
    def multiplier(self) -> Any:
        return self._multiplier

    def _scales(self) -> Tensor:
        return array.expand_dims(self._multiplier, -1)

    def _diag_part(self) -> Tensor:
        return self._over_batch(self._scales(), self._num_rows)

    def _trace(self) -> Tensor:
        return math.cast(self._num_rows, self.dtype) * self._multiplier

    def _determinant(self) -> Tensor:
        return math.pow(self._multiplier, math.cast(self._num_rows, self.dtype))

    def _log_abs_determinant(self) -> Tensor:
        return math.cast(self._num_rows, self.dtype.real_dtype) * math.log(math.abs(self._multiplier))

    def _cond(self) -> Tensor:
        return array.where(math.equal(self._multiplier, 0), self._over_batch(float("nan")), 1)

    def _linop_adjoint(self) -> LinearOperator:
        return LinearOperatorScaledIdentity(self._num_rows, math.conj(self._multiplier), **hints(self))

    def _linop_inverse(self) -> LinearOperator:
        return LinearOperatorScaledIdentity(self._num_rows, math.reciprocal(self._multiplier), **hints(self))

    def _linop_cholesky(self) -> LinearOperator:
        return LinearOperatorScaledIdentity(self._num_rows, math.sqrt(self._multiplier), **POSITIVE)


@make_composite_tensor
class LinearOperatorZeros(Constant):
    """Matrices of zeros. One that is not square needs `is_square=False` and `is_self_adjoint=False`."""

    _composite_tensor_fields = ("num_rows", "num_columns", "batch_shape", "dtype", "assert_proper_shapes")

    def __init__(
        self,
        num_rows: TensorLike,
        num_columns: TensorLike = None,
        batch_shape: TensorLike = None,
        dtype: Any = None,
        is_non_singular: Hint = False,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = False,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorZeros",
    ) -> None:
        self._start(
            dtype or dtypes.float32,
            locals(),
            is_non_singular=False,
            is_positive_definite=False,
            is_self_adjoint=is_square or None,
        )
        self._resize(num_rows, num_columns, assert_proper_shapes)
        self._rebatch(batch_shape)
        if is_square and not self.range_dimension.is_compatible_with(self.domain_dimension):
            raise ValueError(
                f"LinearOperatorZeros of shape {self.shape} is not square. Pass is_square=False and "
                "is_self_adjoint=False."
            )

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        rows, columns = common.size(self, -1 if adjoint else -2), common.size(x, -2 if adjoint_arg else -1)
        shape = array.concat([array.shape(x)[:-2], [rows, columns]], 0)
        return self._with_batch(array.zeros(shape, self.dtype))

    def _to_dense(self) -> Tensor:
        return self._over_batch(0, self._num_rows, self._num_columns)

    def _diag_part(self) -> Tensor:
        return self._over_batch(0, math.minimum(self._num_rows, self._num_columns))

    def _determinant(self) -> Tensor:
        return self._over_batch(0)

    def _log_abs_determinant(self) -> Tensor:
        return self._over_batch(float("-inf"))

    def _add_to_tensor(self, x: Tensor) -> Tensor:
        return self._with_batch(x)

    def _assert_non_singular(self) -> None:
        raise InvalidArgumentError(None, None, "A zero operator is never invertible, nor positive definite.")

    def _assert_self_adjoint(self) -> None:
        common.require_self_adjoint(self._num_rows, self._num_columns)

    _eigvals, _assert_positive_definite = _diag_part, _assert_non_singular
