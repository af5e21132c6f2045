import pytest

from tf2jax_ctrl import tf as namespace

SCALAR = "TensorSpec(shape=(), dtype=tf.int32, name=None)"


class ByScale(namespace.types.experimental.TraceType):
    def __init__(self, model):
        self.model, self.scale = model, model.scale

    def is_subtype_of(self, other):
        return self == other

    def most_specific_common_supertype(self, others):
        return self if all(self == other for other in others) else None

    def placeholder_value(self, placeholder_context):
        return self.model

    def __eq__(self, other):
        return isinstance(other, ByScale) and other.scale == self.scale

    def __hash__(self):
        return hash(self.scale)


class Model:
    def __init__(self, scale):
        self.scale = scale

    def __tf_tracing_type__(self, context):
        return ByScale(self)


def test_object_is_traced_again_when_its_trace_type_changes(tf):
    scaled, model = tf.function(lambda model, x: model.scale * x), Model(2)
    assert scaled(model, tf.constant(5)) == 10
    model.scale = 3
    assert scaled(model, tf.constant(5)) == 15


@pytest.mark.jax_only
def test_objects_of_one_trace_type_share_a_trace(tf):
    scaled = tf.function(lambda model, x: model.scale * x)
    assert [scaled(Model(scale), tf.constant(5)) for scale in (2, 2, 3)] == [10, 10, 15]
    assert scaled.experimental_get_tracing_count() == 2


def test_trace_type_that_holds_tensors_is_refused(tf, monkeypatch):
    monkeypatch.setattr(ByScale, "to_tensors", lambda self, value: [tf.constant(1)])
    with pytest.raises(TypeError, match="ExtensionType"):
        tf.function(lambda model: model.scale)(Model(2))


def double(a, b=2, *, c=None):
    return a + a


@pytest.mark.jax_only
def test_signatures_of_the_traces_read_as_tensorflows(tf):
    function = tf.function(double)
    function(tf.constant(1), [tf.constant(1), 3], c={"x": 1.5})
    assert function.pretty_printed_concrete_signatures().splitlines() == [
        "Input Parameters:",
        f"  a (POSITIONAL_OR_KEYWORD): {SCALAR}",
        f"  b (POSITIONAL_OR_KEYWORD): List[{SCALAR}, Literal[3]]",
        "  c (KEYWORD_ONLY): Dict[['x', Literal[1.5]]]",
        "Output Type:",
        f"  {SCALAR}",
        "Captures:",
        "  None",
    ]


def test_function_type_is_a_signature_with_the_specs(tf):
    function = tf.function(double)
    concrete = function.get_concrete_function(tf.constant(1))
    assert isinstance(concrete, tf.types.experimental.ConcreteFunction)
    assert str(concrete.function_type) == f"(a: {SCALAR}, b: Literal[2], *, c: Literal[None]) -> {SCALAR}"
    assert concrete.function_type.parameters["a"].type_constraint.dtype == tf.int32
    assert [p.optional for p in function.function_type.parameters.values()] == [False, True, True]
