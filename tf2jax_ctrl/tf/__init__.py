"""The drop-in for `tensorflow`."""

# ruff: noqa: F401, F403
from tf2jax_ctrl import _config
from tf2jax_ctrl._core.tensor import load_jax as _load_jax
from tf2jax_ctrl._core.convert import convert_to_tensor, register_tensor_conversion_function
from tf2jax_ctrl._core.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    bool,
    complex64,
    complex128,
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    resource,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)
from tf2jax_ctrl._core.shapes import TensorShape, TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable, VariableAggregation, VariableSynchronization
from tf2jax_ctrl._ops.absent import explain_absences as _explain_absences
from tf2jax_ctrl.tf._top_array import *
from tf2jax_ctrl.tf._top_flow import *
from tf2jax_ctrl.tf._top_linalg import *
from tf2jax_ctrl.tf._top_math import *
from tf2jax_ctrl.tf._top_namespace import *
from tf2jax_ctrl.tf._top_random import *
from tf2jax_ctrl.tf.version import VERSION as __version__

_config.before_jax_runs(_load_jax)
_explain_absences(__name__, "tf")
