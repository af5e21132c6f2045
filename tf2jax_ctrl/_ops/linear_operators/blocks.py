"""Operators made of blocks: block diagonal, block lower triangular, and Kronecker products."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._base._errors import InvalidArgumentError
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.linalg import diagonals
from tf2jax_ctrl._ops.linear_operators import common
from tf2jax_ctrl._ops.linear_operators.base import LinearOperator
from tf2jax_ctrl._ops.linear_operators.common import HINTS, Hint, Measure
from tf2jax_ctrl._ops.linear_operators.specs import make_composite_tensor
from tf2jax_ctrl._ops.linear_operators.structured import Structured, hints, operator_list, shared_hints


class _OfOperators(Structured):
    _composite_tensor_fields = ("operators",)
    _experimental_parameter_ndims_to_matrix_ndims = {"operators": 0}
    _operators: Any

    @property
    def operators(self) -> Any:
        return self._operators


class _PartByPart(_OfOperators):
    """An operator whose adjoint, inverse and Cholesky factor are made of those of its parts."""

    def _parts_are_square(self) -> bool:
        return all(each.is_square is not False for each in self._operators)

    def _linop_adjoint(self) -> LinearOperator:
        return type(self)([each.adjoint() for each in self._operators], **hints(self))

    def _linop_inverse(self) -> LinearOperator:
        return type(self)([each.inverse() for each in self._operators], **hints(self))

    def _linop_cholesky(self) -> LinearOperator:
        return type(self)([each.cholesky() for each in self._operators], True, is_square=True)

    def _assert_non_singular(self) -> None:
        if not self._parts_are_square():
            raise InvalidArgumentError(None, None, f"{self.name} is singular: a part of it is not square.")
        for each in self._operators:
            each.assert_non_singular()

    def _assert_self_adjoint(self) -> None:
        if not self._parts_are_square():
            raise InvalidArgumentError(None, None, f"{self.name} is not self-adjoint: a part is not square.")
        for each in self._operators:
            each.assert_self_adjoint()


class _Blockwise(_OfOperators):
    """It takes a tensor, or a list with a piece for each block, and answers in the same form."""

    _diagonal_operators: list[LinearOperator]

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        blocks = self._diagonal_operators
        return sum(measure(each, -2) for each in blocks), sum(measure(each, -1) for each in blocks)

    def _is_in_pieces(self, x: Any, own_axis: int, axis: int) -> bool:
        blocks = self._diagonal_operators
        if not isinstance(x, list | tuple) or len(x) != len(blocks):
            return False
        if not any(map(_nest.is_nested, x)):
            return all(getattr(piece, "ndim", 2) and hasattr(piece, "shape") for piece in x)
        # Nested lists of numbers could also be one tensor, so their sizes decide.
        shapes = [convert_to_tensor(piece).shape for piece in x]
        return all(
            len(shape) >= -axis and common.static_size(block, own_axis).is_compatible_with(shape[axis])
            for block, shape in zip(blocks, shapes)
        )

    def _operand(self, x: Any, own_axis: int, axis: int) -> Any:
        if not self._is_in_pieces(x, own_axis, axis):
            return super()._operand(x, own_axis, axis)
        blocks = self._diagonal_operators
        return [LinearOperator._operand(block, piece, own_axis, axis) for block, piece in zip(blocks, x)]

    def _by_pieces(
        self, fn: Callable[[list[Any]], list[Any]], x: Any, own_axis: int, adjoint_arg: bool
    ) -> Any:
        if isinstance(x, list):
            return fn([common.adjoint_if(adjoint_arg, piece) for piece in x])
        sizes = [common.size(each, own_axis) for each in self._diagonal_operators]
        return common.joined(fn(array.split(common.adjoint_if(adjoint_arg, x), sizes, -2)), 2, -2)

    def _on_columns(self, method: Callable[..., Any], x: Any, adjoint: bool) -> Any:
        found = method(_nest.map_leaves(lambda piece: array.expand_dims(piece, -1), x), adjoint=adjoint)
        return _nest.map_leaves(lambda piece: array.squeeze(piece, -1), found)

    def _matvec(self, x: Any, adjoint: bool = False) -> Any:
        return self._on_columns(self.matmul, x, adjoint)

    def _solvevec(self, rhs: Any, adjoint: bool = False) -> Any:
        return self._on_columns(self.solve, rhs, adjoint)

    def _square_blocks(self, what: str) -> list[LinearOperator]:
        if any(each.is_square is False for each in self._diagonal_operators):
            raise NotImplementedError(f"{what} of {self.name} needs square blocks. Use to_dense() first.")
        return self._diagonal_operators

    def _diag_part(self) -> Tensor:
        parts = [each.diag_part() for each in self._square_blocks("diag_part")]
        return self._over_batch(common.joined(parts, 1, -1), common.size(self, -1))

    def _eigvals(self) -> Tensor:
        return common.joined([each._eigvals() for each in self._square_blocks("eigvals")], 1, -1)

    def _determinant(self) -> Tensor:
        return self._over_batch(common.product(each.determinant() for each in self._diagonal_operators))

    def _log_abs_determinant(self) -> Tensor:
        found = common.total(each.log_abs_determinant() for each in self._diagonal_operators)
        return array.broadcast_to(found, self.batch_shape_tensor())

    def _from_rows(self, rows: Sequence[tuple[Any, Tensor]]) -> Tensor:
        """The dense matrices, from each row of blocks and the column at which it starts."""
        width, padded = common.size(self, -1), []
        for start, row in rows:
            height, rest = common.size(row, -2), width - start - common.size(row, -1)
            before, after = (array.zeros([height, n], self.dtype) for n in (start, rest))
            padded.append(common.joined([before, row, after], 2, -1))
        return common.joined(padded, 2, -2)


@make_composite_tensor
class LinearOperatorBlockDiag(_PartByPart, _Blockwise):
    """The operators down the diagonal, and zeros elsewhere."""

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str | None = None,
    ) -> None:
        given, blocks = dict(locals()), operator_list(self, operators)
        self._operators = self._diagonal_operators = blocks
        facts = shared_hints(blocks, HINTS[:3])
        self._start(blocks[0].dtype, given, "_ds_".join(each.name for each in blocks), **facts)

    def _matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        def multiply(pieces: list[Any]) -> list[Any]:
            return [each.matmul(piece, adjoint=adjoint) for each, piece in zip(self._operators, pieces)]

        return self._by_pieces(multiply, x, -2 if adjoint else -1, adjoint_arg)

    def _solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        def solve(pieces: list[Any]) -> list[Any]:
            return [each.solve(piece, adjoint=adjoint) for each, piece in zip(self._operators, pieces)]

        return self._by_pieces(solve, rhs, -1, adjoint_arg)

    def _to_dense(self) -> Tensor:
        start, rows = 0, []
        for each in self._operators:
            rows.append((start, each.to_dense()))
            start += common.size(each, -1)
        return self._from_rows(rows)

    def _assert_positive_definite(self) -> None:
        for each in self._operators:
            each.assert_positive_definite()


@make_composite_tensor
class LinearOperatorBlockLowerTriangular(_Blockwise):
    """Row `i` of `operators` has `i + 1` blocks, of which the last is square and on the diagonal."""

    def __init__(
        self,
        operators: Sequence[Sequence[LinearOperator]],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorBlockLowerTriangular",
    ) -> None:
        given, rows = dict(locals()), [operator_list(self, row) for row in operators]
        dtype = operator_list(self, [each for row in rows for each in row])[0].dtype
        self._operators, self._diagonal_operators = rows, [row[-1] for row in rows]
        for i, row in enumerate(rows):
            if len(row) != i + 1:
                raise ValueError(f"operators[{i}] must contain {i + 1} blocks, not {len(row)}.")
            if row[-1].is_square is False:
                raise ValueError(f"operators[{i}][{i}] is on the diagonal, so it must be square.")
            for j, block in enumerate(row):
                wanted = [row[-1].shape[-2], rows[j][j].shape[-1]]
                if not block.shape[-2:].is_compatible_with(wanted):
                    raise ValueError(f"operators[{i}][{j}] must have shape {wanted}, not {block.shape}.")
        known = {each.is_non_singular for each in self._diagonal_operators}
        invertible = False if False in known else None if None in known else True
        self._start(dtype, given, is_square=True, is_non_singular=invertible)

    def _line(self, i: int, adjoint: bool) -> list[tuple[int, LinearOperator]]:
        """The blocks off the diagonal in row `i`, or in column `i` for the adjoint, with their places."""
        rows = self._operators
        return [(j, rows[j][i]) for j in range(i + 1, len(rows))] if adjoint else [*enumerate(rows[i][:-1])]

    def _matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        def multiply(pieces: list[Any]) -> list[Any]:
            lines = [[(i, own), *self._line(i, adjoint)] for i, own in enumerate(self._diagonal_operators)]
            return [common.total(b.matmul(pieces[j], adjoint=adjoint) for j, b in line) for line in lines]

        return self._by_pieces(multiply, x, -1, adjoint_arg)

    def _solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        def substitute(pieces: list[Any]) -> list[Any]:
            found = list(pieces)
            for i in sorted(range(len(found)), reverse=bool(adjoint)):
                for j, block in self._line(i, adjoint):
                    found[i] = found[i] - block.matmul(found[j], adjoint=adjoint)
                found[i] = self._diagonal_operators[i].solve(found[i], adjoint=adjoint)
            return found

        return self._by_pieces(substitute, rhs, -1, adjoint_arg)

    def _to_dense(self) -> Tensor:
        return self._from_rows(
            [(0, common.joined([b.to_dense() for b in r], 2, -1)) for r in self._operators]
        )

    def _assert_non_singular(self) -> None:
        for each in self._diagonal_operators:
            each.assert_non_singular()


def _outer(a: Tensor, b: Tensor) -> Tensor:
    """The Kronecker product of vectors."""
    return common.with_tail(a[..., :, None] * b[..., None, :], 2, [common.size(a, -1) * common.size(b, -1)])


def _kron(a: Tensor, b: Tensor) -> Tensor:
    sizes = [common.size(a, axis) * common.size(b, axis) for axis in (-2, -1)]
    return common.with_tail(a[..., :, None, :, None] * b[..., None, :, None, :], 4, sizes)


@make_composite_tensor
class LinearOperatorKronecker(_PartByPart):
    """The Kronecker product of the operators, which is applied one factor at a time."""

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        given, factors = dict(locals()), operator_list(self, operators)
        self._operators = factors
        facts = shared_hints(factors, HINTS[:3])
        self._start(factors[0].dtype, given, "_x_".join(each.name for each in factors), **facts)

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        rows, columns = (common.product(measure(each, axis) for each in self._operators) for axis in (-2, -1))
        return rows, columns

    def _factor_by_factor(self, method: str, x: Tensor, adjoint: bool) -> Tensor:
        # `x` has an axis for each factor, then its columns. Each step works on the first and moves it last.
        taken, made = (-2, -1) if adjoint else (-1, -2)
        columns = common.size(x, -1)
        for each in self._operators:
            x = common.with_tail(x, 2, [common.size(each, taken), -1])
            x = diagonals.matrix_transpose(getattr(each, method)(x, adjoint=adjoint))
        return diagonals.matrix_transpose(common.with_tail(x, 2, [columns, common.size(self, made)]))

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._factor_by_factor("matmul", common.adjoint_if(adjoint_arg, x), adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._factor_by_factor("solve", common.adjoint_if(adjoint_arg, rhs), adjoint)

    def _to_dense(self) -> Tensor:
        return functools.reduce(_kron, [each.to_dense() for each in self._operators])

    def _diag_part(self) -> Tensor:
        if not self._parts_are_square():
            return super()._diag_part()
        return functools.reduce(_outer, [each.diag_part() for each in self._operators])

    def _trace(self) -> Tensor:
        if not self._parts_are_square():
            return super()._trace()
        return common.product(each.trace() for each in self._operators)

    def _eigvals(self) -> Tensor:
        return functools.reduce(_outer, [each.eigvals() for each in self._operators])

    def _repeats(self, factor: LinearOperator, dtype: Any) -> Tensor:
        return math.cast(common.size(self, -1) // common.size(factor, -1), dtype)

    def _determinant(self) -> Tensor:
        return common.product(f.determinant() ** self._repeats(f, self.dtype) for f in self._operators)

    def _log_abs_determinant(self) -> Tensor:
        logs = [each.log_abs_determinant() for each in self._operators]
        return common.total(log * self._repeats(f, log.dtype) for f, log in zip(self._operators, logs))
