"""The v1 and private names that TensorFlow Probability, Sonnet and GPflow rely on."""

import copy
import functools
import importlib
import logging
import warnings

import numpy as np
import pytest


def test_each_trace_has_a_graph_of_its_own(tf):
    v1, seen = tf.compat.v1, []

    def note():
        with tf.name_scope("outer"):
            graph = v1.get_default_graph()
            seen.append((graph, tf.constant(1).graph, graph.unique_name("inner")))

    tf.function(note)()
    v1.reset_default_graph()

    ((graph, own, name),) = seen
    assert graph is own and graph is not v1.get_default_graph() and name == "outer/inner"
    assert not hasattr(tf.constant(1), "graph") and v1.control_flow_v2_enabled()


def test_a_variable_scope_is_a_name_scope(tf):
    v1 = tf.compat.v1

    with v1.variable_scope("layer") as scope, v1.variable_scope(v1.get_variable_scope(), use_resource=True):
        weight = tf.Variable(1.0, name="w")

    assert (scope.name, weight.name, v1.variables_initializer([weight])) == ("layer", "layer/w:0", None)


@pytest.mark.jax_only  # the counts last as long as the process, so this runs once
def test_logging_counts_the_calls_of_each_line(tf, caplog):
    log = tf.compat.v1.logging

    for i in range(4):
        log.log_every_n(logging.ERROR, "every %d", 3, i)
        log.log_first_n(logging.ERROR, "first %d", 1, i)
        log.log_if(logging.ERROR, "if %d", i == 2, i)
    log.flush()

    assert caplog.messages == ["every 0", "first 0", "if 2", "every 3"]


def test_the_old_ways_to_ask_for_xla(tf):
    xla = tf.xla.experimental

    @tf.function
    def scoped(x):
        with xla.jit_scope():
            return xla.compile(lambda a: {"twice": 2 * a}, [x])

    assert [result.numpy() for result in xla.compile(lambda a, b: a + b, [1, 2])] == [3]
    assert scoped(tf.constant(2))["twice"] == 4
    with pytest.raises(RuntimeError, match="inside a tf.function"):
        xla.jit_scope()


def test_a_prevented_gradient_raises(tf):
    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = tf.python.ops.array_ops.prevent_gradient(x, message="no second order")

    assert y == 1
    with pytest.raises(LookupError, match="no second order"):
        tape.gradient(y, x)


def test_case_helper_takes_the_first_branch_that_holds(tf, run):
    def sign(x):
        pairs = [(x > 0, lambda: tf.constant(1)), (x > -5, lambda: tf.constant(0))]
        return tf.python.ops.control_flow_case._case_helper(tf.cond, pairs, None, False, "case")

    assert [run(sign, x) for x in (3, -1)] == [1, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="must hold"):
        run(sign, -9)


def test_variadic_reduce_reduces_tensors_together(tf, run):
    def sum_and_max(x):
        def combine(a, b):
            return a[0] + b[0], tf.maximum(a[1], b[1])

        inits = (tf.constant(0.0), tf.constant(-np.inf))
        return tf.compiler.tf2xla.python.xla.variadic_reduce([x, -x], inits, [1], combine)

    sums, largest = run(sum_and_max, [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])

    assert (sums.numpy().tolist(), largest.numpy().tolist()) == ([6, 15], [-1, -4])


def test_a_deprecated_argument_warns_unless_it_is_silenced(tf):
    deprecation = tf.python.util.deprecation
    double = deprecation.deprecated_args(None, "Drop it.", "old")(lambda x, old=None: 2 * x)

    with warnings.catch_warnings(action="error"), deprecation.silence():
        double(1, 2)
    with warnings.catch_warnings(action="error"):
        double(1)
    with pytest.warns(DeprecationWarning, match="Drop it"):
        assert double(1, old=2) == 2


def test_shapes_from_vectors_and_unknown_dimensions(tf):
    shape = tf.python.framework.tensor_util.constant_value_as_shape(tf.constant([2, -1]))
    known, unknown = shape.dims

    assert ((known * 3).value, (known + unknown).value, unknown == 2) == (6, None, None)
    assert tf.TensorShape([unknown, known]).as_list() == [None, 2]


def test_only_jit_compile_is_an_xla_context(tf):
    def in_xla():
        return tf.python.ops.control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph())

    nested = tf.function(lambda: tf.function(in_xla)(), jit_compile=True)

    assert [bool(fn()) for fn in (in_xla, tf.function(in_xla), nested)] == [False, False, True]


def test_sizes_that_are_packed_from_tensors_are_cast(tf):
    assert tf.tile([[1]], [tf.constant(2.0), 1]).shape == [2, 1]
    assert tf.reduce_sum([[1, 2]], [True]).numpy().tolist() == [3]


def test_a_kernel_for_another_device_can_be_traced_but_not_run(tf):
    def lstm(x, state):
        return tf.raw_ops.CudnnRNN(input=x, input_h=state, input_c=state, params=tf.zeros([9]))[0]

    x, state = tf.zeros([5, 2, 3]), tf.zeros([1, 2, 4])

    assert tf.function(lstm).get_concrete_function(x, state).output_shapes == [5, 2, 4]
    with pytest.raises(tf.errors.NotFoundError, match="cuDNN"):
        lstm(x, state)


def test_a_method_is_a_function_too(tf):
    class Model:
        @tf.function
        def twice(self, x):
            return 2 * x

    method = Model().twice

    assert isinstance(method, type(Model.twice)) and copy.copy(method)(tf.constant(2)) == 4


def test_a_whole_float_is_a_seed(tf):
    def draw(seed):
        tf.random.set_seed(1)
        return tf.random.uniform([], seed=seed)

    assert draw(124.0) == draw(124)


def test_a_function_shows_the_attributes_of_its_module(tf):
    class Scale(tf.Module):
        def __call__(self, x):
            return self.weight * x

    module = Scale()
    module.weight = tf.Variable(2.0)

    assert tf.function(module).weight is module.weight and not hasattr(tf.function(module), "bias")


def test_a_table_from_a_list_of_words(tf):
    from tf2jax_ctrl.tf.python.ops.lookup_ops import index_table_from_tensor

    assert index_table_from_tensor(["a", "b"], 1)[tf.constant(["b", "z"])].numpy().tolist() == [1, 2]
    numbers = index_table_from_tensor([3, 5], dtype=tf.int32)
    assert numbers[tf.constant([5, 1], tf.int64)].numpy().tolist() == [1, -1]
    with pytest.raises(ValueError, match="pass that as `dtype`"):
        index_table_from_tensor([3, 5])
    with pytest.raises(NotImplementedError, match="hasher_spec"):
        index_table_from_tensor(["a"], 1, hasher_spec=("stronghash", (1, 2)))


def test_a_moving_average_by_hand(tf, run):
    from tf2jax_ctrl.tf.python.training.moving_averages import assign_moving_average

    average = tf.Variable(1.0)

    assert run(lambda x: assign_moving_average(average, x, 0.75, zero_debias=False), 3.0).numpy() == 1.5
    with pytest.raises(NotImplementedError, match="zero_debias=False"):
        assign_moving_average(average, 3.0, 0.75)
    assert average.numpy() == 1.5


def test_an_eager_tensor_is_one_that_has_its_value(tf):
    eager, seen = tf.python.framework.ops.EagerTensor, []

    tf.function(lambda x: seen.append(isinstance(x, eager))).get_concrete_function(tf.TensorSpec([]))

    assert isinstance(tf.constant(1.0), eager) and seen == [False]


def test_fused_updates_take_their_arguments_by_position(tf):
    ops = tf.python.ops.gen_training_ops
    var, accum = tf.Variable([1.0, 1.0]), tf.Variable([0.0, 2.0])

    ops.resource_sparse_apply_keras_momentum(var.handle, accum.handle, 0.5, [4.0], [1], 0.25, False, True)
    assert var.numpy().tolist() == [1, -1.375]
    ops.resource_apply_adagrad(var.handle, tf.Variable([0.0, 7.0]).handle, 2.0, [1.0, 3.0])
    assert var.numpy().tolist() == [-1, -2.875]


def test_a_private_name_that_is_not_provided_imports_and_raises_when_used(tf):
    module = importlib.import_module("tf2jax_ctrl.tf.python.ops.clustering_ops")

    with pytest.raises(NotImplementedError, match="clustering_ops.KMeans"):
        module.KMeans()
    with pytest.raises(NotImplementedError, match="private part"):
        isinstance(1, module.KMeans)
    assert not hasattr(module, "NotInTensorFlow")


def test_the_seed_and_determinism_can_be_read_and_put_back(tf):
    context, config = tf.python.eager.context, tf.python.framework.config

    tf.random.set_seed(7)
    config.enable_op_determinism()
    assert context.global_seed() == 7 and config.is_op_determinism_enabled()
    tf.random.set_seed(None)
    config.disable_op_determinism()
    assert context.global_seed() is None and not config.is_op_determinism_enabled()


def test_fn_args_leaves_out_what_is_bound(tf):
    def fn(a, b, c, *rest, d=1): ...

    assert tf.python.util.function_utils.fn_args(functools.partial(fn, 1, d=2)) == ("b", "c")


def test_waiting_for_the_devices_changes_nothing(tf):
    v = tf.Variable(1.0)

    with tf.experimental.async_scope():
        tf.function(lambda: v.assign_add(1.0))()
    tf.test.experimental.sync_devices()
    tf.experimental.async_clear_error()

    tf.config.experimental.set_synchronous_execution(None)
    assert v.numpy() == 2 and tf.config.experimental.get_synchronous_execution()


def test_getcallargs_keeps_other_keywords_at_the_top_level(tf):
    class Network:
        def call(self, x, state=(), **kwargs): ...

    network = Network()

    found = tf.python.util.tf_inspect.getcallargs(network.call, 1, training=True)

    assert found == {"self": network, "x": 1, "state": (), "training": True}


def test_resetting_the_default_graph_frees_its_names(tf):
    v1 = tf.compat.v1
    v1.reset_default_graph()

    assert [v1.get_default_graph().unique_name("row") for _ in range(2)] == ["row", "row_1"]
    v1.reset_default_graph()
    assert v1.get_default_graph().unique_name("row") == "row" and v1.initialize_all_variables() is None
