"""Every operator with every method. `python -m tests.linear_operators.cases` records TensorFlow's answers."""

import itertools
from pathlib import Path

from tests.ops import record, table

ANSWERS = Path(__file__).parent / "answers.tsv"
POSITIVE = "is_self_adjoint=True, is_positive_definite=True"
# All have four rows, and all but the last few have four columns.
OPERATORS = f"""
FullMatrix(r2x4x4)
FullMatrix(r4x4_c64)
FullMatrix(r4x4 @ tf.transpose(r4x4) + tf.eye(4), {POSITIVE})
LowerTriangular(r2x4x4 + 3 * tf.eye(4))
Diag(r2x4)
Diag(r4_c64)
Diag(tf.exp(r4), {POSITIVE})
Identity(4, [2])
ScaledIdentity(4, tf.exp(r2), is_positive_definite=True)
ScaledIdentity(4, a_c64)
Zeros(4, batch_shape=[2])
Householder(r2x4)
Permutation([[2, 0, 3, 1], [1, 0, 2, 3]])
Adjoint(FullMatrix(r2x4x4_c64))
Inversion(LowerTriangular(r4x4 + 3 * tf.eye(4)))
Composition([Diag(r2x4), FullMatrix(r4x4), Householder(r4)])
LowRankUpdate(Diag(tf.exp(r4), {POSITIVE}), r2x4x2)
LowRankUpdate(FullMatrix(r4x4), r4x2, r2x2, s4x2)
BlockDiag([Diag(r2x1), FullMatrix(spd, {POSITIVE})])
BlockDiag([Diag(tf.exp(r1), {POSITIVE}), FullMatrix(spd, {POSITIVE})])
BlockLowerTriangular([[Diag(r2x1)], [FullMatrix(r3x1), FullMatrix(square)]])
Kronecker([FullMatrix(r2x2x2), LowerTriangular(s2x2)])
Kronecker([Diag(tf.exp(r2), {POSITIVE}), FullMatrix(spd[:2, :2], {POSITIVE})])
Circulant(r2x4_c64)
Circulant(tf.signal.fft(tf.cast(r4, tf.complex64)), tf.float32)
Circulant2D(r2x2x2_c64)
Circulant3D(r2x1x2_c64)
Toeplitz(r2x4, tf.concat([r2x4[:, :1], s2x3], 1))
Tridiag(r2x3x4)
Tridiag([r4, s4, t4], "sequence")
Tridiag(linalg.band_part(r4x4_c64, 1, 1), "matrix")
FullMatrix(r4x3)
Zeros(4, 3, is_square=False, is_self_adjoint=False)
BlockDiag([FullMatrix(r1x2), FullMatrix(r3x1)], is_square=False)
Kronecker([FullMatrix(r2x3), FullMatrix(s2x1)])
""".strip().splitlines()
# `right` and `left` make arguments of the operator's dtype: `op @ right(...)` and `op.H @ left(...)`.
METHODS = """
op.shape.as_list(), op.shape_tensor(), op.batch_shape_tensor(), op.tensor_rank_tensor(), op.name
op.is_non_singular, op.is_self_adjoint, op.is_positive_definite, op.is_square
op.to_dense()
op.matmul(right(2)), op.matmul(left(3), adjoint=True), op.matmul(linalg.adjoint(right(1)), adjoint_arg=True)
op.matvec(right(1)[:, 0]), tf.matmul(op, right(2)), tf.matmul(left(2), op, adjoint_a=True)
op.solve(left(2)), op.solve(linalg.adjoint(left(1)), True, True), op.solvevec(left(1)[:, 0])
op.determinant(), op.log_abs_determinant()
op.diag_part(), op.trace()
op.add_to_tensor(op.to_dense())
tf.sort(tf.math.real(op.eigvals()))
op.cond()
op.H.to_dense()
op.inverse().to_dense()
op.cholesky().to_dense()
(op.H @ op).to_dense(), type(op.H @ op).__name__
op[tf.newaxis, ...].to_dense()
op[1].to_dense()
op.assert_non_singular() and None
op.assert_self_adjoint() and None
op.assert_positive_definite() and None
""".strip().splitlines()


class Case(table.Row):
    """A method of an operator."""

    def __init__(self, operator, method):
        super().__init__(f"{operator}, r4x3  # tol=3e-4")
        self.text, self.operator, self.method = f"{operator}\t{method}", operator, method

    def build(self, tf, tensors):
        """The names that the method sees."""
        kinds = {name.removeprefix("LinearOperator"): getattr(tf.linalg, name) for name in dir(tf.linalg)}
        names = {**kinds, **table.modules(tf), **dict(zip(self.inputs, tensors))}
        op = eval(self.operator, names)

        def matrix(rows, columns):
            return tf.cast(names["r4x3"][:rows, :columns], op.dtype)

        right, left = op.domain_dimension_tensor(), op.range_dimension_tensor()
        return {**names, "op": op, "right": lambda n: matrix(right, n), "left": lambda n: matrix(left, n)}

    def values(self, tf, tensors):
        return tf.nest.flatten(eval(self.method, self.build(tf, tensors)))


def answers():
    lines = (line.split("\t") for line in ANSWERS.read_text().splitlines())
    return {(OPERATORS[int(i)], METHODS[int(j)]): rest for i, j, *rest in lines}


def main():
    import tensorflow as tf

    lines = []
    for (i, operator), (j, method) in itertools.product(enumerate(OPERATORS), enumerate(METHODS)):
        case = Case(operator, method)
        try:
            found = table.describe(case.values(tf, case.tensors(tf)))
        except Exception as error:
            found = f"!{record._error_class(tf, error)}"
        lines.append(f"{i}\t{j}\t{found}\n")
    ANSWERS.write_text("".join(lines))


if __name__ == "__main__":
    main()
