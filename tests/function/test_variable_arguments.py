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
