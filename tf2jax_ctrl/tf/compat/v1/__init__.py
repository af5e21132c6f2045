"""`tf.compat.v1`: the names of `tf`, and then those that TensorFlow 1 adds or means otherwise."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf import *

# isort: split
from tf2jax_ctrl._base._errors import OpError
from tf2jax_ctrl._compat.absent import explain_absences as _explain_absences
from tf2jax_ctrl._compat.helpers import dimension_at_index, dimension_value
from tf2jax_ctrl._compat.v1.assertions import assert_all_finite as verify_tensor_all_finite
from tf2jax_ctrl._compat.v1.assertions import (
    assert_equal,
    assert_greater,
    assert_greater_equal,
    assert_less,
    assert_less_equal,
    assert_near,
    assert_negative,
    assert_non_negative,
    assert_non_positive,
    assert_none_equal,
    assert_positive,
    assert_rank,
    assert_rank_at_least,
    assert_rank_in,
    assert_scalar,
)
from tf2jax_ctrl._compat.v1.flow import cond, gradients, hessians, while_loop
from tf2jax_ctrl._compat.v1.graphs import (
    VariableScope,
    control_flow_v2_enabled,
    get_variable_scope,
    global_variables_initializer,
    placeholder,
    placeholder_with_default,
    reset_default_graph,
    sparse_placeholder,
    variable_scope,
    variables_initializer,
)
from tf2jax_ctrl._compat.v1.graphs import global_variables_initializer as initialize_all_variables
from tf2jax_ctrl._compat.v1.graphs import global_variables_initializer as local_variables_initializer
from tf2jax_ctrl._compat.v1.initializers import (
    constant_initializer,
    glorot_normal_initializer,
    glorot_uniform_initializer,
    ones_initializer,
    orthogonal_initializer,
    random_normal_initializer,
    random_uniform_initializer,
    truncated_normal_initializer,
    variance_scaling_initializer,
    zeros_initializer,
)
from tf2jax_ctrl._compat.v1.program import (
    Print,
    colocate_with,
    device,
    enable_eager_execution,
    enable_v2_behavior,
    executing_eagerly_outside_functions,
    name_scope,
    py_func,
    tuple,
)
from tf2jax_ctrl._compat.v1.program import enable_v2_behavior as enable_control_flow_v2
from tf2jax_ctrl._compat.v1.program import enable_v2_behavior as enable_resource_variables
from tf2jax_ctrl._compat.v1.program import enable_v2_behavior as enable_v2_tensorshape
from tf2jax_ctrl._compat.v1.sparse import add as sparse_add
from tf2jax_ctrl._compat.v1.sparse import concat as sparse_concat
from tf2jax_ctrl._compat.v1.sparse import reduce_max as sparse_reduce_max
from tf2jax_ctrl._compat.v1.sparse import reduce_max_sparse as sparse_reduce_max_sparse
from tf2jax_ctrl._compat.v1.sparse import reduce_sum as sparse_reduce_sum
from tf2jax_ctrl._compat.v1.sparse import reduce_sum_sparse as sparse_reduce_sum_sparse
from tf2jax_ctrl._compat.v1.sparse import segment_mean as sparse_segment_mean
from tf2jax_ctrl._compat.v1.sparse import segment_sqrt_n as sparse_segment_sqrt_n
from tf2jax_ctrl._compat.v1.sparse import segment_sum as sparse_segment_sum
from tf2jax_ctrl._compat.v1.sparse import sparse_to_dense
from tf2jax_ctrl._compat.v1.sparse import split as sparse_split
from tf2jax_ctrl._compat.v1.tensors import (
    argmax,
    argmin,
    batch_gather,
    bincount,
    boolean_mask,
    confusion_matrix,
    constant,
    convert_to_tensor,
    count_nonzero,
    depth_to_space,
    div,
    expand_dims,
    gather,
    gather_nd,
    multinomial,
    norm,
    ones_like,
    pad,
    random_poisson,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    reverse_sequence,
    shape,
    size,
    space_to_depth,
    squeeze,
    to_bfloat16,
    to_complex64,
    to_complex128,
    to_double,
    to_float,
    to_int32,
    to_int64,
    transpose,
    where,
    zeros_like,
)
from tf2jax_ctrl._compat.v1.text import (
    decode_csv,
    decode_raw,
    parse_example,
    parse_single_example,
    reduce_join,
    string_split,
    substr,
)
from tf2jax_ctrl._compat.v1.text import to_hash_bucket as string_to_hash_bucket
from tf2jax_ctrl._compat.v1.text import to_number as string_to_number
from tf2jax_ctrl._compat.v1.variables import (
    Variable,
    assign,
    assign_add,
    assign_sub,
    is_variable_initialized,
    resource_variables_enabled,
    scatter_add,
    scatter_nd_add,
    scatter_nd_sub,
    scatter_nd_update,
    scatter_sub,
    scatter_update,
)
from tf2jax_ctrl._core.shapes import Dimension
from tf2jax_ctrl._graph.graph import get_default_graph
from tf2jax_ctrl._library.io.contents import matching_files, read_file, write_file
from tf2jax_ctrl._library.io.decoding import decode_base64, decode_compressed, encode_base64
from tf2jax_ctrl._library.io.examples.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    SparseFeature,
    VarLenFeature,
)
from tf2jax_ctrl._library.io.examples.parsing import parse_single_sequence_example
from tf2jax_ctrl._library.io.summaries.events import EVENTS as _EVENTS
from tf2jax_ctrl._library.io.tensor_protos import TENSORS as _TENSORS
from tf2jax_ctrl._library.io.tensor_protos import parse_tensor, serialize_tensor
from tf2jax_ctrl._library.saved_model.entries import wrap_function
from tf2jax_ctrl._library.saved_model.messages import MESSAGES as _GRAPHS
from tf2jax_ctrl._ops.sparse.tensor import SparseTensorValue, convert_to_tensor_or_sparse_tensor
from tf2jax_ctrl._ops.strings.editing import strip as string_strip
from tf2jax_ctrl._ops.strings.hashes import to_hash_bucket_fast as string_to_hash_bucket_fast
from tf2jax_ctrl._ops.strings.hashes import to_hash_bucket_strong as string_to_hash_bucket_strong
from tf2jax_ctrl._ops.strings.joining import join as string_join
from tf2jax_ctrl._ops.strings.patterns import regex_replace
from tf2jax_ctrl.tf import batch_to_space as batch_to_space_nd
from tf2jax_ctrl.tf import linspace as lin_space
from tf2jax_ctrl.tf import reverse as reverse_v2
from tf2jax_ctrl.tf import tensor_scatter_nd_add as tensor_scatter_add
from tf2jax_ctrl.tf import tensor_scatter_nd_sub as tensor_scatter_sub
from tf2jax_ctrl.tf import tensor_scatter_nd_update as tensor_scatter_update
from tf2jax_ctrl.tf import where as where_v2
from tf2jax_ctrl.tf.debugging import (
    assert_integer,
    assert_proper_iterable,
    assert_same_float_dtype,
    assert_type,
    check_numerics,
    is_numeric_tensor,
)
from tf2jax_ctrl.tf.linalg import band_part as matrix_band_part
from tf2jax_ctrl.tf.linalg import (
    cholesky,
    cholesky_solve,
    cross,
    global_norm,
    matrix_transpose,
    qr,
    svd,
    trace,
)
from tf2jax_ctrl.tf.linalg import det as matrix_determinant
from tf2jax_ctrl.tf.linalg import diag as matrix_diag
from tf2jax_ctrl.tf.linalg import diag_part as matrix_diag_part
from tf2jax_ctrl.tf.linalg import eigh as self_adjoint_eig
from tf2jax_ctrl.tf.linalg import eigvalsh as self_adjoint_eigvals
from tf2jax_ctrl.tf.linalg import inv as matrix_inverse
from tf2jax_ctrl.tf.linalg import lstsq as matrix_solve_ls
from tf2jax_ctrl.tf.linalg import set_diag as matrix_set_diag
from tf2jax_ctrl.tf.linalg import solve as matrix_solve
from tf2jax_ctrl.tf.linalg import tensor_diag as diag
from tf2jax_ctrl.tf.linalg import tensor_diag_part as diag_part
from tf2jax_ctrl.tf.linalg import triangular_solve as matrix_triangular_solve
from tf2jax_ctrl.tf.math import (
    accumulate_n,
    angle,
    betainc,
    ceil,
    conj,
    cumprod,
    digamma,
    erf,
    erfc,
    expm1,
    floordiv,
    floormod,
    igamma,
    igammac,
    imag,
    invert_permutation,
    is_finite,
    is_inf,
    is_nan,
    is_non_decreasing,
    is_strictly_increasing,
    lbeta,
    lgamma,
    log,
    log1p,
    log_sigmoid,
    logical_xor,
    polygamma,
    real,
    reciprocal,
    rint,
    rsqrt,
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sum,
    squared_difference,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sqrt_n,
    unsorted_segment_sum,
    zeta,
)
from tf2jax_ctrl.tf.math import divide_no_nan as div_no_nan
from tf2jax_ctrl.tf.math import floordiv as floor_div
from tf2jax_ctrl.tf.math import floormod as mod
from tf2jax_ctrl.tf.random import gamma as random_gamma
from tf2jax_ctrl.tf.random import normal as random_normal
from tf2jax_ctrl.tf.random import set_seed as set_random_seed
from tf2jax_ctrl.tf.random import shuffle as random_shuffle
from tf2jax_ctrl.tf.random import truncated_normal
from tf2jax_ctrl.tf.random import uniform as random_uniform
from tf2jax_ctrl.tf.signal import fft, fft2d, fft3d, ifft, ifft2d, ifft3d
from tf2jax_ctrl.tf.sparse import fill_empty_rows as sparse_fill_empty_rows
from tf2jax_ctrl.tf.sparse import mask as sparse_mask
from tf2jax_ctrl.tf.sparse import maximum as sparse_maximum
from tf2jax_ctrl.tf.sparse import minimum as sparse_minimum
from tf2jax_ctrl.tf.sparse import reorder as sparse_reorder
from tf2jax_ctrl.tf.sparse import reset_shape as sparse_reset_shape
from tf2jax_ctrl.tf.sparse import reshape as sparse_reshape
from tf2jax_ctrl.tf.sparse import retain as sparse_retain
from tf2jax_ctrl.tf.sparse import slice as sparse_slice
from tf2jax_ctrl.tf.sparse import softmax as sparse_softmax
from tf2jax_ctrl.tf.sparse import sparse_dense_matmul as sparse_tensor_dense_matmul
from tf2jax_ctrl.tf.sparse import to_dense as sparse_tensor_to_dense
from tf2jax_ctrl.tf.sparse import to_indicator as sparse_to_indicator
from tf2jax_ctrl.tf.sparse import transpose as sparse_transpose
from tf2jax_ctrl.tf.version import VERSION
from tf2jax_ctrl.tf.version import VERSION as __version__

# The first import bound these names to TensorFlow 2's modules, which `from . import` would hand back.
del data, debugging, image, linalg, math, nn, random, sparse, test, train  # type: ignore[name-defined]  # noqa: F821
del io, lookup, profiler, saved_model, strings, summary  # type: ignore[name-defined]  # noqa: F821
# These took other parameters in TensorFlow 1. The forms that end in `_nd` are the same in both.
del batch_to_space, space_to_batch  # noqa: F821

from tf2jax_ctrl.tf.compat.v1 import (  # noqa: E402
    data,
    debugging,
    gfile,
    image,
    initializers,
    io,
    linalg,
    logging,
    lookup,
    losses,
    math,
    nn,
    python_io,
    random,
    saved_model,
    sparse,
    strings,
)

_OF_EVENTS = ("Event", "HistogramProto", "LogMessage", "SessionLog", "Summary", "SummaryMetadata")
_MESSAGES = {"TensorProto": _TENSORS, **dict.fromkeys(_OF_EVENTS, _EVENTS)}
_MESSAGES |= dict.fromkeys(("AttrValue", "GraphDef", "NameAttrList", "NodeDef"), _GRAPHS)

_explain_absences(__name__, "tf.compat.v1")
