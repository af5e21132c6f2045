import pytest


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_one_trace_updates_each_variable_that_it_is_given(tf, in_a_loop):
    variables = [tf.Variable([float(i)]) for i in range(4)]

    @tf.function
    def update(variable, step):
        for _ in tf.range(2) if in_a_loop else range(2):
            variable.assign_sub(step)

    for variable in variables:
        update(variable, tf.ones([1]))

    assert [variable.numpy()[0] for variable in variables] == [-2, -1, 0, 1]


def test_variable_that_is_passed_in_keeps_the_id_that_optimizers_know_it_by(tf):
    ids, variables = [], [tf.Variable(1.0), tf.Variable(2.0)]
    note = tf.function(lambda v: ids.append(v._unique_id))
    for variable in variables:
        note(variable)
    assert ids == [variable._unique_id for variable in variables]


def test_variable_that_is_passed_and_also_named_gets_its_whole_gradient(tf):
    w, other = tf.Variable(3.0), tf.Variable(5.0)

    @tf.function
    def slope(v):
        with tf.GradientTape() as tape:
            loss = w * w + 10 * v
        return tape.gradient(loss, v)

    assert [slope(v).numpy() for v in (w, other, w)] == [16, 10, 16]
    assert [tf.function(slope.python_function)(v).numpy() for v in (other, w)] == [10, 16]


@pytest.mark.parametrize("known_by", ["is", "id"])
def test_variable_that_is_passed_is_the_same_object(tf, known_by):
    kernel, bias, other = tf.Variable(1.0), tf.Variable(2.0), tf.Variable(4.0)
    frozen = {id(bias)}
    is_frozen = (lambda w: w is bias) if known_by == "is" else (lambda w: id(w) in frozen)
    decay = tf.function(lambda w: w.assign(w if is_frozen(w) else w / 2))
    for w in (kernel, bias, other, bias):
        decay(w)
    assert [w.numpy() for w in (kernel, bias, other)] == [0.5, 2, 2]
