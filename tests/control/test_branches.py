import pytest


@pytest.mark.parametrize(("x", "expected"), [(4.0, [2.0, 1]), (-3.0, [3.0, 0])])
def test_cond_picks_a_branch(tf, run, x, expected):
    found = run(
        lambda x: tf.cond(x > 0, lambda: [tf.sqrt(x), tf.constant(1)], lambda: [-x, tf.constant(0)]), x
    )
    assert [t.numpy() for t in found] == expected


def test_only_the_taken_branch_assigns_or_asserts(tf, run):
    ups, downs = tf.Variable(0), tf.Variable(0)

    def up(x):
        tf.debugging.assert_positive(x)
        return ups.assign_add(1)

    for x in (1, -1, 2):
        run(lambda x: tf.cond(x > 0, lambda: up(x), lambda: downs.assign_add(1)), x)
    assert (ups.numpy(), downs.numpy()) == (2, 1)


@pytest.mark.parametrize(("x", "expected"), [(5, 1), (1, 2), (-1, 3)])
def test_case_takes_the_first_that_holds(tf, run, x, expected):
    def fn(x):
        return tf.case(
            [(x > 2, lambda: tf.constant(1)), (x > 0, lambda: tf.constant(2))], lambda: tf.constant(3)
        )

    assert run(fn, x).numpy() == expected


def test_case_checks_its_conditions_when_it_runs(tf, run):
    def fn(x):
        return tf.case([(x > 2, lambda: x), (x > 0, lambda: -x)], exclusive=True)

    assert run(fn, 1).numpy() == -1
    with pytest.raises(tf.errors.InvalidArgumentError, match="but 2 do"):
        run(fn, 5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="none of the conditions"):
        run(fn, 0)


@pytest.mark.parametrize(
    ("index", "with_default", "expected"), [(0, 0, 10), (-1, 0, 11), (7, 0, 11), (7, 1, 12)]
)
def test_switch_case_out_of_range(tf, run, index, with_default, expected):
    branches = {1: lambda: tf.constant(11), 0: lambda: tf.constant(10)}
    default = (lambda: tf.constant(12)) if with_default else None
    assert run(lambda i: tf.switch_case(i, branches, default), index).numpy() == expected


def test_bad_arguments(tf):
    with pytest.raises(TypeError, match="callable"):
        tf.cond(True, 1, 2)
    with pytest.raises(ValueError, match="no gap"):
        tf.switch_case(0, {0: int, 2: int})
    with pytest.raises(TypeError, match="integer scalar"):
        tf.switch_case(0.5, [int])
    with pytest.raises(ValueError, match="reduce_any"):
        tf.cond(tf.ones([2]) > 0, int, int)
    with pytest.raises(ValueError, match="reduce_any"):
        tf.function(lambda x: tf.cond(x > 0, lambda: x, lambda: x))(tf.ones([2]))


@pytest.mark.jax_only
def test_traced_branches_must_agree(tf):
    def pick(other):
        return tf.function(lambda x: tf.cond(x > 0, lambda: {"a": x}, lambda: other(x)))(tf.constant(1.0))

    with pytest.raises(TypeError, match=r"\['a'\] is float32 in one branch and int32"):
        pick(lambda x: {"a": tf.cast(x, tf.int32)})
    with pytest.raises(TypeError, match="one structure"):
        pick(lambda x: {"b": x})
    assert pick(lambda x: {"a": tf.stack([x, x])})["a"].shape == []


@pytest.mark.jax_only
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("flag", "dense"), [(True, [0, 5, 0]), (False, [1, 0, 2])])
def test_indexed_slices_get_wide_indices_if_one_branch_has_them(tf, flag, dense):
    def rows(values, indices, dtype):
        return lambda: {
            "g": tf.IndexedSlices(tf.constant(values), tf.constant(indices, dtype), tf.constant([3]))
        }

    choose = tf.function(lambda p: tf.cond(p, rows([5.0], [1], tf.int32), rows([1.0, 2.0], [0, 2], tf.int64)))
    found = choose(tf.constant(flag))["g"]
    assert found.indices.dtype == tf.int64
    assert tf.convert_to_tensor(found).numpy().tolist() == dense


def test_a_long_chain_of_branches_is_recorded(tf):
    def chain(x, n):
        return x if n == 0 else tf.cond(x > n, lambda: x * n, lambda: chain(x, n - 1))

    concrete = tf.function(lambda x: chain(x, 40), autograph=False).get_concrete_function(tf.TensorSpec([]))

    assert concrete(tf.constant(2.5)).numpy() == 5


def test_recursion_on_a_tensor_is_refused_by_name(tf):
    def endless(x):
        return tf.cond(x > 0, lambda: endless(x - 1), lambda: x)

    with pytest.raises(RecursionError, match="nested more than 100 deep"):
        tf.function(endless, autograph=False).get_concrete_function(tf.TensorSpec([]))
