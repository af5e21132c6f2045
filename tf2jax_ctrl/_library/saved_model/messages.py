"""The messages of a SavedModel and a GraphDef, as far as they are used, and the attributes inside them."""

from typing import Any

import numpy as np

from tf2jax_ctrl._base._wire.protos import Schema
from tf2jax_ctrl._base._wire.tensors import REFERENCE, SHAPES
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._library.checkpoint.object_graph import OBJECT_GRAPH
from tf2jax_ctrl._library.io.tensor_protos import TENSORS, make_ndarray, to_proto


def _one_of(group: str, fields: str) -> str:
    return "; ".join(f"oneof {group}: {field.strip()}" for field in fields.split(";"))


MESSAGES = Schema(
    __name__,
    {
        "GraphDef": "repeated NodeDef node = 1; FunctionDefLibrary library = 2; VersionDef versions = 4",
        "VersionDef": "int32 producer = 1; int32 min_consumer = 2",
        "NodeDef": """string name = 1; string op = 2; repeated string input = 3; string device = 4;
            map<string, AttrValue> attr = 5""",
        "AttrValue": _one_of(
            "value",
            """AttrValue.ListValue list = 1; bytes s = 2; int64 i = 3; float f = 4; bool b = 5;
            DataType type = 6; TensorShapeProto shape = 7; TensorProto tensor = 8; string placeholder = 9;
            NameAttrList func = 10""",
        ),
        "AttrValue.ListValue": """repeated bytes s = 2; repeated int64 i = 3; repeated float f = 4;
            repeated bool b = 5; repeated DataType type = 6; repeated TensorShapeProto shape = 7;
            repeated TensorProto tensor = 8; repeated NameAttrList func = 9""",
        "NameAttrList": "string name = 1; map<string, AttrValue> attr = 2",
        "FunctionDefLibrary": """repeated FunctionDef function = 1; repeated GradientDef gradient = 2;
            repeated RegisteredGradient registered_gradients = 3""",
        "FunctionDef": """OpDef signature = 1; repeated NodeDef node_def = 3; map<string, string> ret = 4;
            map<string, AttrValue> attr = 5; map<string, string> control_ret = 6;
            map<uint32, FunctionDef.ArgAttrs> arg_attr = 7""",
        "FunctionDef.ArgAttrs": "map<string, AttrValue> attr = 1",
        "GradientDef": "string function_name = 1; string gradient_func = 2",
        "RegisteredGradient": "string gradient_func = 1; string registered_op_type = 2",
        "OpDef": """string name = 1; repeated OpDef.ArgDef input_arg = 2;
            repeated OpDef.ArgDef output_arg = 3;
            bool is_stateful = 17; repeated string control_output = 20""",
        "OpDef.ArgDef": "string name = 1; DataType type = 3; repeated OpDef.HandleData handle_data = 7",
        "OpDef.HandleData": "DataType dtype = 1; TensorShapeProto shape = 2",
        "SavedModel": "int64 saved_model_schema_version = 1; repeated MetaGraphDef meta_graphs = 2",
        "MetaGraphDef": """MetaGraphDef.MetaInfoDef meta_info_def = 1; GraphDef graph_def = 2;
            SaverDef saver_def = 3; map<string, CollectionDef> collection_def = 4;
            map<string, SignatureDef> signature_def = 5; repeated AssetFileDef asset_file_def = 6;
            SavedObjectGraph object_graph_def = 7""",
        "MetaGraphDef.MetaInfoDef": """repeated string tags = 4; string tensorflow_version = 5;
            string tensorflow_git_version = 6; bool stripped_default_attrs = 7""",
        "SaverDef": """string filename_tensor_name = 1; string save_tensor_name = 2;
            string restore_op_name = 3;
            SaverDef.Format version = 7""",
        "SaverDef.Format": "enum LEGACY = 0; V1 = 1; V2 = 2",
        "CollectionDef": _one_of(
            "kind",
            """CollectionDef.Names node_list = 1; CollectionDef.Blobs bytes_list = 2;
            CollectionDef.Anys any_list = 5""",
        ),
        "CollectionDef.Names": "repeated string value = 1",
        "CollectionDef.Blobs": "repeated bytes value = 1",
        "CollectionDef.Anys": "repeated CollectionDef.Packed value = 1",
        "CollectionDef.Packed": "string type_url = 1; bytes value = 2",
        "VariableDef": "string variable_name = 1; string initializer_name = 2; bool trainable = 7",
        "SignatureDef": """map<string, TensorInfo> inputs = 1; map<string, TensorInfo> outputs = 2;
            string method_name = 3""",
        "TensorInfo": """oneof encoding: string name = 1; oneof encoding: TensorInfo.CooSparse coo_sparse = 4;
            oneof encoding: TensorInfo.Composite composite_tensor = 5;
            DataType dtype = 2; TensorShapeProto tensor_shape = 3""",
        "TensorInfo.CooSparse": """string values_tensor_name = 1; string indices_tensor_name = 2;
            string dense_shape_tensor_name = 3""",
        "TensorInfo.Composite": "TypeSpecProto type_spec = 1; repeated TensorInfo components = 2",
        "AssetFileDef": "TensorInfo tensor_info = 1; string filename = 2",
        "StructuredValue": _one_of(
            "kind",
            """NoneValue none_value = 1; double float64_value = 11; sint64 int64_value = 12;
            string string_value = 13; bool bool_value = 14; TensorShapeProto tensor_shape_value = 31;
            DataType tensor_dtype_value = 32; TensorSpecProto tensor_spec_value = 33;
            TypeSpecProto type_spec_value = 34; ListValue list_value = 51; ListValue tuple_value = 52;
            DictValue dict_value = 53; NamedTupleValue named_tuple_value = 54; TensorProto tensor_value = 55;
            TensorProto numpy_value = 56; BoundedTensorSpecProto bounded_tensor_spec_value = 35""",
        ),
        "NoneValue": "",
        "TensorSpecProto": "string name = 1; TensorShapeProto shape = 2; DataType dtype = 3",
        "BoundedTensorSpecProto": """string name = 1; TensorShapeProto shape = 2; DataType dtype = 3;
            TensorProto minimum = 4; TensorProto maximum = 5""",
        "TypeSpecProto": """TypeSpecProto.Class type_spec_class = 1; StructuredValue type_state = 2;
            string type_spec_class_name = 3; int32 num_flat_components = 4""",
        "TypeSpecProto.Class": """enum UNKNOWN = 0; SPARSE_TENSOR_SPEC = 1; RAGGED_TENSOR_SPEC = 3;
            VARIABLE_SPEC = 9; REGISTERED_TYPE_SPEC = 12; EXTENSION_TYPE_SPEC = 13""",
        "ListValue": "repeated StructuredValue values = 1",
        "DictValue": "map<string, StructuredValue> fields = 1",
        "NamedTupleValue": "string name = 1; repeated PairValue values = 2",
        "PairValue": "string key = 1; StructuredValue value = 2",
        "SavedObjectGraph": """repeated SavedObject nodes = 1;
            map<string, SavedConcreteFunction> concrete_functions = 2""",
        "SavedObject": """repeated ObjectGraph.Edge children = 1;
            repeated ObjectGraph.Slot slot_variables = 3;
            repeated ObjectGraph.Edge dependencies = 15; map<string, SaveableObject> saveable_objects = 11;
            """
        + _one_of(
            "kind",
            """SavedUserObject user_object = 4; SavedAsset asset = 5; SavedFunction function = 6;
            SavedVariable variable = 7; SavedBareConcreteFunction bare_concrete_function = 8;
            SavedConstant constant = 9; NoneValue resource = 10; CapturedTensor captured_tensor = 12""",
        ),
        "SaveableObject": "int32 save_function = 2; int32 restore_function = 3",
        "SavedUserObject": "string identifier = 1; VersionDef version = 2; string metadata = 3",
        "SavedAsset": "int32 asset_file_def_index = 1",
        "SavedFunction": "repeated string concrete_functions = 1; FunctionSpec function_spec = 2",
        "FunctionSpec": """StructuredValue fullargspec = 1; bool is_method = 2;
            StructuredValue input_signature = 5""",
        "SavedVariable": """DataType dtype = 1; TensorShapeProto shape = 2; bool trainable = 3;
            string name = 6""",
        "SavedBareConcreteFunction": """string concrete_function_name = 1;
            repeated string argument_keywords = 2;
            int64 allowed_positional_arguments = 3; FunctionSpec function_spec = 4""",
        "SavedConstant": "string operation = 1",
        "CapturedTensor": "string name = 1; string concrete_function = 2",
        "SavedConcreteFunction": """repeated int32 bound_inputs = 2;
            StructuredValue canonicalized_input_signature = 3; StructuredValue output_signature = 4""",
    },
    uses=[SHAPES, TENSORS, OBJECT_GRAPH],
)
__getattr__ = MESSAGES.attribute

# The field of an AttrValue for each kind of attribute.
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


def dtype_from(number: int) -> DType:
    return dtypes.as_dtype(number % REFERENCE)


def shape_from(proto: Any) -> TensorShape:
    return TensorShape(None if proto.unknown_rank else [None if x.size < 0 else x.size for x in proto.dim])


def shape_to(shape: Any) -> Any:
    shape = TensorShape(shape)
    if shape.rank is None:
        return SHAPES["TensorShapeProto"](unknown_rank=True)
    return SHAPES["TensorShapeProto"](dim=[{"size": -1 if size is None else size} for size in shape])


def _decoded(field: str, value: Any) -> Any:
    if field == "s":
        return value.decode("utf-8", "surrogateescape")
    decode: Any = {"type": dtype_from, "shape": shape_from, "tensor": make_ndarray}.get(field)
    return value.name if field == "func" else value if decode is None else decode(value)


def attr_from(proto: Any) -> Any:
    """An AttrValue as a Python value. A function is its name."""
    field = proto.WhichOneof("value")
    if field in ("list", None):
        return [_decoded(kind.name, item) for kind, items in proto.list.ListFields() for item in items]
    return _decoded(field, getattr(proto, field))


def _encoded(kind: str, value: Any) -> Any:
    if kind == "string":
        return value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
    if kind == "tensor":
        return to_proto(np.asarray(value), packed=np.size(value) > 1)
    if kind == "type":
        return dtypes.as_dtype(value).as_datatype_enum
    if kind == "func":
        return MESSAGES["NameAttrList"](name=value)
    return shape_to(value) if kind == "shape" else {"int": int, "float": float, "bool": bool}[kind](value)


def attr_to(kind: str, value: Any) -> Any:
    """An AttrValue, for a kind such as "int" or "list(shape)"."""
    item = kind.removeprefix("list(").removesuffix(")")
    field = _FIELDS.get(item, item)
    if item == kind:
        return MESSAGES["AttrValue"](**{field: _encoded(kind, value)})
    return MESSAGES["AttrValue"](list={field: [_encoded(item, x) for x in value]})
