"""Every method of every operator gives TensorFlow's recorded answer, and agrees with the dense matrix."""

import builtins

import numpy as np
import pytest

from tests.linear_operators import cases
from tests.ops import table

# Where TensorFlow 2.22 has no answer to hold us to: the start of an operator, and parts of its methods.
UNSETTLED = {
    # It refuses these, though the answer exists.
    "FullMatrix(r4x4_c64)": ["assert_non_singular"],
    "Adjoint(": ["assert_non_singular"],
    "Tridiag(linalg": ["assert_non_singular"],
    "Tridiag(r2x3x4)": ["op.mat"],
    "LowRankUpdate(FullMatrix": ["solve", "determinant", "inverse", "assert_self_adjoint"],
    "Zeros(4, 3": ["op.H @", "op[", "assert_self_adjoint"],
    # The adjoint of a real operator turns complex.
    "Circulant(tf.signal": ["op.H"],
    # The matrix is singular, so that the condition number is rounding error.
    "BlockDiag([FullMatrix(r1x2)": ["cond", "assert_non_singular"],
    "Kronecker([FullMatrix(r2x3)": ["cond", "diag_part"],
}
ANSWERS = cases.answers()


def settled(operator, method):
    parts = (part for start, parts in UNSETTLED.items() if operator.startswith(start) for part in parts)
    return not any(part in method for part in parts)


def built(tf, operator):
    case = cases.Case(operator, "op")
    return case.build(tf, case.tensors(tf))["op"]


@pytest.mark.parametrize("operator", cases.OPERATORS)
def test_methods_give_tensorflows_answers(tf, operator):
    for method in (method for method in cases.METHODS if settled(operator, method)):
        case, (answer,) = cases.Case(operator, method), ANSWERS[operator, method]
        if answer.startswith("!"):
            with pytest.raises(getattr(builtins, answer[1:], None) or getattr(tf.errors, answer[1:])):
                case.values(tf, case.tensors(tf))
        else:
            found = case.values(tf, case.tensors(tf))
            assert table.agrees(case, found, answer), f"{method}\n{table.describe(found)}\nwants {answer}"


@pytest.mark.parametrize("operator", cases.OPERATORS)
def test_methods_agree_with_the_dense_matrix(tf, operator):
    op = built(tf, operator)
    dense = op.to_dense().numpy()
    x = np.arange(8).reshape(4, 2).astype(dense.dtype)
    close = {"rtol": 2e-3, "atol": 2e-3}

    np.testing.assert_allclose(op.matmul(x, adjoint=True), dense.conj().mT @ x, **close)
    np.testing.assert_allclose(op.H.to_dense(), dense.conj().mT, **close)
    np.testing.assert_allclose((op.H @ op).to_dense(), dense.conj().mT @ dense, **close)
    if op.is_square:
        np.testing.assert_allclose(op.determinant(), np.linalg.det(dense), **close)
    if op.is_square and op.is_non_singular is not False:
        np.testing.assert_allclose(op.solve(x), np.linalg.solve(dense, x), **close)
        np.testing.assert_allclose(op.solve(op).to_dense(), np.eye(4) + 0 * dense, **close)


@pytest.mark.parametrize("operator", cases.OPERATORS)
def test_an_operator_is_rebuilt_from_its_components(tf, operator):
    op = built(tf, operator)

    parts = tf.nest.flatten(op, expand_composites=True)
    rebuilt = tf.nest.pack_sequence_as(op, parts, expand_composites=True)

    assert all(isinstance(part, tf.Tensor) for part in parts)
    assert type(rebuilt) is type(op) and rebuilt.is_self_adjoint == op.is_self_adjoint
    np.testing.assert_array_equal(rebuilt.to_dense(), op.to_dense())


@pytest.mark.jax_only
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("operator", cases.OPERATORS)
def test_a_graph_need_not_know_an_operators_sizes(tf, operator):
    op = built(tf, operator)
    x, shape = tf.ones([4, 2], op.dtype), op.shape

    def uses(op, x):
        found = [op.shape_tensor(), op.to_dense(), op.matmul(x, adjoint=True)]
        assert found[1].shape.rank == len(shape)
        return found + ([op.solve(x), op.log_abs_determinant(), op.trace()] if invertible else [])

    invertible = op.is_square and op.is_non_singular is not False
    signature = [tf.type_spec_from_value(op)._with_tensor_ranks_only(), tf.TensorSpec([None, None], op.dtype)]
    found = tf.function(uses, input_signature=signature, autograph=False)(op, x)

    for one, wanted in zip(found, uses(op, x), strict=True):
        np.testing.assert_allclose(one, wanted, rtol=2e-3, atol=2e-3)
