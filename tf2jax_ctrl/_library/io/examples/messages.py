"""The messages in which records usually come."""

from tf2jax_ctrl._base._wire.protos import Schema

EXAMPLES = Schema(
    __name__,
    {
        "BytesList": "repeated bytes value = 1",
        "FloatList": "repeated float value = 1",
        "Int64List": "repeated int64 value = 1",
        "Feature": """
            oneof kind: BytesList bytes_list = 1; oneof kind: FloatList float_list = 2;
            oneof kind: Int64List int64_list = 3""",
        "Features": "map<string, Feature> feature = 1",
        "FeatureList": "repeated Feature feature = 1",
        "FeatureLists": "map<string, FeatureList> feature_list = 1",
        "Example": "Features features = 1",
        "SequenceExample": "Features context = 1; FeatureLists feature_lists = 2",
    },
)
__getattr__ = EXAMPLES.attribute
