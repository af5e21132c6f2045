"""The base class: it checks arguments, and has a dense answer wherever a subclass has no better one.

A subclass supplies `_shape` and `_matmul`, and overrides whichever other underscored hooks its structure
makes cheaper. The hooks have TensorFlow's names, since libraries implement them.
"""

import abc
import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, scopes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.tracking.module import Module
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.debugging.values import assert_less, assert_positive
from tf2jax_ctrl._ops.linalg import decompositions, diagonals, functions, solvers
from tf2jax_ctrl._ops.linear_operators import common, specs
from tf2jax_ctrl._ops.linear_operators.common import Hint

# The operations whose results are operators of other classes. `algebra` says what each one does.
ALGEBRA: dict[str, Callable[..., "LinearOperator"]] = {}


class LinearOperator(Module, CompositeTensor, metaclass=abc.ABCMeta):
    """A batch of matrices of shape `[..., M, N]`, known by how it acts and not by its elements.

    The `is_*` hints are promises. They choose the algorithm, and the values are not checked against them.
    """

    def __init__(
        self,
        dtype: Any,
        graph_parents: Any = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        if is_positive_definite and is_non_singular is False:
            raise ValueError("A positive definite operator is always non-singular. Drop one of the hints.")
        self._is_non_singular = True if is_positive_definite else is_non_singular
        if is_square is False and (self._is_non_singular or is_self_adjoint):
            kind = "non-singular" if self._is_non_singular else "self-adjoint"
            raise ValueError(f"A {kind} operator is always square. Drop one of the hints.")
        self._is_square_set_or_implied_by_hints = self._is_non_singular or is_self_adjoint or is_square
        self._is_self_adjoint, self._is_positive_definite = is_self_adjoint, is_positive_definite
        self._dtype = dtype and dtypes.as_dtype(dtype)
        self._name = name or type(self).__name__
        # Past `__setattr__`, so that a checkpoint does not see each Variable twice.
        vars(self).update(_parameters=parameters or {}, _graph_parents=list(graph_parents or ()))

    def _name_scope(self, name: str | None = None) -> contextlib.AbstractContextManager[str]:  # type: ignore[override]
        return scopes.name_scope(self.name if name is None else f"{self.name}/{name}")

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return dict(vars(self)["_parameters"])

    @property
    def graph_parents(self) -> list[Any]:
        return vars(self)["_graph_parents"]

    @property
    def dtype(self) -> dtypes.DType:
        return self._dtype

    @property
    def is_non_singular(self) -> Hint:
        return self._is_non_singular

    @property
    def is_self_adjoint(self) -> Hint:
        return self._is_self_adjoint

    @property
    def is_positive_definite(self) -> Hint:
        """Whether `x^H A x` has a positive real part for all `x`. It need not be self-adjoint."""
        return self._is_positive_definite

    @property
    def is_square(self) -> Hint:
        hint = self._is_square_set_or_implied_by_hints
        if hint:
            return hint
        found = self.range_dimension == self.domain_dimension
        if found and hint is False:
            raise ValueError(f"{self.name} has the hint is_square=False, but its shape is {self.shape}.")
        return found if hint is None else hint

    # Shapes.

    @abc.abstractmethod
    def _shape(self) -> TensorShape: ...

    def _shape_tensor(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} needs _shape_tensor, since its shape is not known.")

    @property
    def shape(self) -> TensorShape:
        return self._shape()

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        shape = self.shape
        return convert_to_tensor(shape, dtypes.int32) if shape.is_fully_defined() else self._shape_tensor()

    @property
    def batch_shape(self) -> TensorShape:
        return self.shape[:-2]

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        batch = self.batch_shape
        return (
            convert_to_tensor(batch, dtypes.int32) if batch.is_fully_defined() else self.shape_tensor()[:-2]
        )

    @property
    def tensor_rank(self) -> int | None:
        return self.shape.rank

    def tensor_rank_tensor(self, name: str = "tensor_rank_tensor") -> Tensor:
        rank = self.tensor_rank
        return array.size(self.shape_tensor()) if rank is None else convert_to_tensor(rank)

    @property
    def domain_dimension(self) -> Any:
        """N, the number of columns."""
        return common.static_size(self, -1)

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        return convert_to_tensor(common.size(self, -1))

    @property
    def range_dimension(self) -> Any:
        """M, the number of rows."""
        return common.static_size(self, -2)

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        return convert_to_tensor(common.size(self, -2))

    # Products and solutions.

    def _check_input_dtype(self, arg: Any) -> None:
        if arg.dtype != self.dtype:
            raise TypeError(
                f"{self.name} has dtype {self.dtype.name}, and its argument {arg.dtype.name}. Use tf.cast."
            )

    def _operand(self, x: Any, own_axis: int, axis: int) -> Any:
        """`x` as a tensor whose `axis` is as long as this operator's `own_axis`."""
        x = x if isinstance(x, LinearOperator) else convert_to_tensor(x)
        self._check_input_dtype(x)
        too_few = x.shape.rank is not None and x.shape.rank < -axis
        if too_few or not common.static_size(self, own_axis).is_compatible_with(x.shape[axis]):
            raise ValueError(
                f"{self.name} of shape {self.shape} and an argument of shape {x.shape} are incompatible: "
                f"axis {own_axis} of the one must be as long as axis {axis} of the other."
            )
        return x

    def _oriented(self, other: "LinearOperator", adjoint: bool, adjoint_arg: bool) -> tuple[Any, Any]:
        left, right = self.adjoint() if adjoint else self, other.adjoint() if adjoint_arg else other
        return left, LinearOperator._operand(left, right, -1, -2)

    def matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul") -> Any:
        """`A @ x`, where either may be taken as its adjoint. For an operator `x`, this is an operator."""
        if isinstance(x, LinearOperator):
            return self._linop_matmul(*self._oriented(x, adjoint, adjoint_arg))
        x = self._operand(x, -2 if adjoint else -1, -1 if adjoint_arg else -2)
        return self._matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def __matmul__(self, other: Any) -> Any:
        return self.matmul(other)

    def matvec(self, x: TensorLike, adjoint: bool = False, name: str = "matvec") -> Any:
        return self._matvec(self._operand(x, -2 if adjoint else -1, -1), adjoint=adjoint)

    def solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve") -> Any:
        """The `x` for which `A @ x` is `rhs`. For an operator `rhs`, this is an operator."""
        if flaw := self._lack_of_inverse():
            raise NotImplementedError(f"Exact solve is not implemented for {self.name}, which is {flaw}.")
        if isinstance(rhs, LinearOperator):
            return self._linop_solve(*self._oriented(rhs, adjoint, adjoint_arg))
        rhs = self._operand(rhs, -1 if adjoint else -2, -1 if adjoint_arg else -2)
        return self._solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def solvevec(self, rhs: TensorLike, adjoint: bool = False, name: str = "solve") -> Any:
        return self._solvevec(self._operand(rhs, -1 if adjoint else -2, -1), adjoint=adjoint)

    def _lack_of_inverse(self) -> str:
        return "not square" if self.is_square is False else "singular" * (self.is_non_singular is False)

    def _can_use_cholesky(self) -> Hint:
        return self.is_self_adjoint and self.is_positive_definite

    @abc.abstractmethod
    def _matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Any: ...

    def _matvec(self, x: Any, adjoint: bool = False) -> Any:
        return array.squeeze(self.matmul(array.expand_dims(x, -1), adjoint=adjoint), -1)

    def _dense_solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        rhs, dense = common.adjoint_if(adjoint_arg, rhs), self.to_dense()
        if self._can_use_cholesky():
            return solvers.cholesky_solve(decompositions.cholesky(dense), rhs)
        dense, rhs = common.with_one_batch([dense, rhs], [2, 2])
        return solvers.solve(dense, rhs, adjoint=adjoint)

    def _solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        return self._dense_solve(rhs, adjoint, adjoint_arg)

    def _solvevec(self, rhs: Any, adjoint: bool = False) -> Any:
        return array.squeeze(self.solve(array.expand_dims(rhs, -1), adjoint=adjoint), -1)

    # Other operators.

    def adjoint(self, name: str = "adjoint") -> "LinearOperator":
        """The conjugate transpose."""
        return self if self.is_self_adjoint else self._linop_adjoint()

    @property
    def H(self) -> "LinearOperator":
        return self.adjoint()

    def inverse(self, name: str = "inverse") -> "LinearOperator":
        if flaw := self._lack_of_inverse():
            raise ValueError(f"Cannot take the inverse of {self.name}, which is {flaw}.")
        return self._linop_inverse()

    def cholesky(self, name: str = "cholesky") -> "LinearOperator":
        """The lower triangular `L` for which `A` is `L @ L.H`."""
        if not self._can_use_cholesky():
            raise ValueError(
                f"Cannot take the Cholesky decomposition of {self.name}. Make it with is_self_adjoint=True "
                "and is_positive_definite=True."
            )
        return self._linop_cholesky()

    def _linop_adjoint(self) -> "LinearOperator":
        return ALGEBRA["adjoint"](self)

    def _linop_inverse(self) -> "LinearOperator":
        return ALGEBRA["inverse"](self)

    def _linop_cholesky(self) -> "LinearOperator":
        return ALGEBRA["cholesky"](self)

    def _linop_matmul(self, left_operator: Any, right_operator: Any) -> "LinearOperator":
        return ALGEBRA["matmul"](left_operator, right_operator)

    def _linop_solve(self, left_operator: Any, right_operator: Any) -> "LinearOperator":
        return ALGEBRA["solve"](left_operator, right_operator)

    # Elements, and numbers that sum a matrix up.

    def to_dense(self, name: str = "to_dense") -> Tensor:
        dense = convert_to_tensor(self._to_dense())
        if not dense.shape.is_fully_defined():
            dense.set_shape(self.shape)
        return dense

    def _to_dense(self) -> Any:
        identity = array.eye(common.size(self, -1), batch_shape=self.batch_shape_tensor(), dtype=self.dtype)
        return self.matmul(identity)

    def diag_part(self, name: str = "diag_part") -> Tensor:
        return convert_to_tensor(self._diag_part())

    def _diag_part(self) -> Any:
        return diagonals.diag_part(self.to_dense())

    def trace(self, name: str = "trace") -> Tensor:
        return self._trace()

    def _trace(self) -> Tensor:
        return math.reduce_sum(self.diag_part(), -1)

    def add_to_tensor(self, x: TensorLike, name: str = "add_to_tensor") -> Tensor:
        """`A + x`."""
        x = convert_to_tensor(x)
        self._check_input_dtype(x)
        return self._add_to_tensor(x)

    def _add_to_tensor(self, x: Tensor) -> Tensor:
        return self.to_dense() + x

    def _require_square(self) -> None:
        if self.is_square is False:
            raise NotImplementedError(f"{self.name} has no determinant, since it is not square.")

    def determinant(self, name: str = "det") -> Tensor:
        self._require_square()
        return self._determinant()

    def _determinant(self) -> Tensor:
        if self._can_use_cholesky():
            return math.cast(math.exp(self.log_abs_determinant()), self.dtype)
        return functions.det(self.to_dense())

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        self._require_square()
        return self._log_abs_determinant()

    def _log_abs_determinant(self) -> Tensor:
        if self._can_use_cholesky():
            factor = decompositions.cholesky(self.to_dense())
            return 2 * math.reduce_sum(math.log(diagonals.diag_part(factor)), -1)
        return functions.slogdet(self.to_dense())[1]

    def eigvals(self, name: str = "eigvals") -> Tensor:
        """The eigenvalues of a self-adjoint operator, in no promised order."""
        if not self.is_self_adjoint:
            raise NotImplementedError(f"eigvals needs {self.name} to be made with is_self_adjoint=True.")
        return convert_to_tensor(self._eigvals())

    def _eigvals(self) -> Any:
        return decompositions.eigvalsh(self.to_dense())

    def cond(self, name: str = "cond") -> Tensor:
        """The condition number."""
        return self._cond()

    def _cond(self) -> Tensor:
        if self.is_self_adjoint:
            return common.spread(self._eigvals())
        return common.spread(decompositions.svd(self.to_dense(), compute_uv=False))

    # Checks of the values. Each raises InvalidArgumentError.

    def assert_non_singular(self, name: str = "assert_non_singular") -> Any:
        return self._assert_non_singular()

    def _assert_non_singular(self) -> Any:
        if self._can_use_cholesky():
            return self.assert_positive_definite()
        found = common.spread(decompositions.svd(self.to_dense(), compute_uv=False))
        longest = math.maximum(100, math.reduce_max(self.shape_tensor()[-2:]))
        rounding = math.cast(longest, found.dtype) * float(np.finfo(found.dtype.as_numpy_dtype).eps)
        return assert_less(found, 1 / rounding, message="Singular matrix, to within rounding.")

    def assert_positive_definite(self, name: str = "assert_positive_definite") -> Any:
        return self._assert_positive_definite()

    def _assert_positive_definite(self) -> Any:
        if not self.is_self_adjoint:
            raise NotImplementedError(
                f"assert_positive_definite needs {self.name} to be made with is_self_adjoint=True."
            )
        pivots = math.real(diagonals.diag_part(decompositions.cholesky(self.to_dense())))
        return assert_positive(pivots, message="The matrix is not positive definite.")

    def assert_self_adjoint(self, name: str = "assert_self_adjoint") -> Any:
        return self._assert_self_adjoint()

    def _assert_self_adjoint(self) -> Any:
        dense = self.to_dense()
        return common.require_self_adjoint(dense, diagonals.adjoint(dense))

    # As a composite.

    _composite_tensor_fields: Any = ()  # the arguments that rebuild it, besides the hints
    _composite_tensor_prefer_static_fields: Any = ()  # those that are sizes
    _experimental_parameter_ndims_to_matrix_ndims: Any = ()  # for each argument, its axes outside the batch

    __composite_gradient__ = specs.Gradients()

    @property
    def _type_spec(self) -> Any:
        return specs.OpaqueSpec(self)

    def _convert_variables_to_tensors(self) -> Any:
        return specs.with_variables_read(self)

    def __getitem__(self, slices: Any) -> "LinearOperator":
        """A slice of the batch."""
        return ALGEBRA["slice"](self, slices)
