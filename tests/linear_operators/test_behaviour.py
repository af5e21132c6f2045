"""What operators promise besides their numbers: structure, Variables, subclasses and refusals."""

import tracemalloc

import numpy as np
import pytest

N = 100_000


def test_big_structured_operators_make_no_dense_matrix(tf):
    la, ones = tf.linalg, tf.ones([N])
    diag = la.LinearOperatorDiag(2 * ones)
    halves = la.LinearOperatorDiag(tf.fill([N // 2], 2.0))
    twice_the_identity = [
        diag,
        la.LinearOperatorScaledIdentity(N, 2.0),
        la.LinearOperatorIdentity(N) @ diag,
        la.LinearOperatorPermutation(tf.range(N)) @ diag,
        la.LinearOperatorBlockDiag([halves, halves]),
        la.LinearOperatorKronecker([la.LinearOperatorIdentity(2), halves]),
        la.LinearOperatorLowRankUpdate(diag, tf.zeros([N, 2])),
        la.LinearOperatorCirculant(2 * ones, tf.float32),
        la.LinearOperatorTridiag([0 * ones, 2 * ones, 0 * ones], "sequence"),
    ]

    tracemalloc.start()
    solutions = [op.solvevec(ones).numpy() for op in twice_the_identity]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    np.testing.assert_allclose(solutions, 0.5, rtol=1e-4)
    assert peak < 1000 * N


def test_products_and_inverses_keep_their_class(tf):
    la = tf.linalg
    diag, tril = la.LinearOperatorDiag([1.0, 2.0]), la.LinearOperatorLowerTriangular([[1.0, 9.0], [2.0, 3.0]])
    scaled = la.LinearOperatorScaledIdentity(2, [2.0, 3.0])

    assert isinstance(diag.solve(diag), la.LinearOperatorDiag)
    assert isinstance(tf.matmul(diag, tril), la.LinearOperatorLowerTriangular)
    assert isinstance(la.inv(la.LinearOperatorBlockDiag([diag, tril])), la.LinearOperatorBlockDiag)
    # The batch of multipliers is not mistaken for a diagonal.
    assert (scaled @ diag).diag.numpy().tolist() == [[2, 4], [3, 6]]


def test_linalg_functions_take_operators(tf, run):
    def all_of_them(d):
        op = tf.linalg.LinearOperatorDiag(d, is_positive_definite=True)
        column = tf.ones([2, 1])
        return [
            tf.linalg.det(op),
            tf.linalg.logdet(op),
            tf.linalg.trace(op),
            tf.linalg.diag_part(tf.linalg.cholesky(tf.linalg.adjoint(op)))[1],
            tf.linalg.solve(op, column)[1, 0],
            tf.linalg.matvec(op, d)[1],
            (tf.transpose(column) @ op)[0, 1],
        ]

    np.testing.assert_allclose(run(all_of_them, [1.0, 4.0]), [4, np.log(4), 5, 2, 0.25, 16, 4], rtol=1e-6)


def test_an_operator_reads_its_variable_at_each_use(tf):
    diag = tf.Variable([1.0, 2.0])
    model = tf.Module()
    model.scale = tf.linalg.LinearOperatorKronecker([tf.linalg.LinearOperatorDiag(diag)] * 2)
    diag.assign([2.0, 4.0])

    with tf.GradientTape() as tape:
        logdet = model.scale.log_abs_determinant()

    assert [id(v) for v in model.trainable_variables] == [id(diag)]
    np.testing.assert_allclose(tape.gradient(logdet, diag), [2, 1], rtol=1e-6)


def test_block_operators_take_and_give_a_piece_for_each_block(tf):
    la = tf.linalg
    first, below = la.LinearOperatorDiag([2.0]), la.LinearOperatorFullMatrix([[1.0], [3.0]])
    op = la.LinearOperatorBlockLowerTriangular([[first], [below, la.LinearOperatorIdentity(2)]])

    pieces = op.matvec([tf.constant([1.0]), tf.constant([1.0, 1.0])])

    assert [piece.numpy().tolist() for piece in pieces] == [[2], [2, 4]]
    assert [piece.numpy().tolist() for piece in op.solvevec(pieces)] == [[1], [1, 1]]


def test_a_subclass_needs_only_a_shape_and_a_product(tf):
    class Cumulative(tf.linalg.LinearOperator):
        def __init__(self, weight):
            super().__init__(tf.float32, is_square=True)
            self.weight = weight

        def _shape(self):
            return tf.TensorShape([3, 3])

        def _matmul(self, x, adjoint=False, adjoint_arg=False):
            return self.weight * tf.cumsum(tf.linalg.adjoint(x) if adjoint_arg else x, -2, reverse=adjoint)

    model = tf.Module()
    model.op = Cumulative(tf.Variable(2.0))

    assert model.op.solvevec([2.0, 4.0, 6.0]).numpy().tolist() == [1, 1, 1]
    assert model.op.H.to_dense().numpy()[0].tolist() == [2, 2, 2]
    assert len(model.variables) == 1


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda la: la.LinearOperatorDiag(1.0), ValueError, "at least 1 dimension"),
        (lambda la: la.LinearOperatorDiag([1.0], is_self_adjoint=False), ValueError, "always self-adjoint"),
        (lambda la: la.LinearOperatorDiag([1.0]).matvec([1.0, 2.0]), ValueError, "incompatible"),
        (lambda la: la.LinearOperatorDiag([1.0]).matvec(np.ones(1)), TypeError, "tf.cast"),
        (lambda la: la.LinearOperatorFullMatrix([[1]]), TypeError, "float or complex"),
        (lambda la: la.LinearOperatorIdentity(-1), ValueError, "non-negative"),
        (lambda la: la.LinearOperatorIdentity(2.5), TypeError, "integer"),
        (lambda la: la.LinearOperatorPermutation([0, 0]), ValueError, "each integer"),
        (lambda la: la.LinearOperatorBlockDiag([]), ValueError, "non-empty"),
        (lambda la: la.LinearOperatorKronecker([np.eye(2)]), TypeError, "LinearOperatorFullMatrix"),
        (lambda la: la.LinearOperatorIdentity(2) @ la.LinearOperatorIdentity(3), ValueError, "incompatible"),
    ],
)
def test_bad_arguments_are_refused(tf, make, error, words):
    with pytest.raises(error, match=words):
        make(tf.linalg)


def test_an_operator_is_an_argument_a_loop_variable_and_a_result(tf):
    scale = tf.Variable([1.0, 2.0])

    @tf.function
    def fourth_power(op):
        return tf.while_loop(lambda i, _: i < 2, lambda i, op: (i + 1, op @ op), (0, op))[1]

    with tf.GradientTape() as tape:
        result = fourth_power(tf.linalg.LinearOperatorDiag(scale))
        trace = result.trace()

    assert isinstance(result, tf.linalg.LinearOperatorDiag) and trace == 17
    assert tape.gradient(trace, scale).numpy().tolist() == [4, 32]


def test_lanes_and_gradients_of_operators_are_operators(tf):
    op = tf.linalg.LinearOperatorDiag([[1.0, 2.0], [4.0, 8.0]])

    inverses = tf.vectorized_map(lambda one: one.inverse(), op)
    with tf.GradientTape() as tape:
        tape.watch(op)
        det = op.determinant()

    assert inverses.diag.numpy().tolist() == [[1, 0.5], [0.25, 0.125]]
    assert tape.gradient(det, op).diag.numpy().tolist() == [[2, 1], [8, 4]]
