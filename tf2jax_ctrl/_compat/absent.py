"""Names that are missing or out of scope, and what a program that uses one is told.

A missing name is an AttributeError, so `hasattr` is False and a library takes its fallback. An
out-of-scope name is a placeholder, so `hasattr` is True: libraries mention such names as they are
imported, in code that may never run.
"""

import abc
import difflib
import importlib
import importlib.machinery
import sys
from types import ModuleType
from typing import Any, NoReturn

from tf2jax_ctrl._base import _imports
from tf2jax_ctrl._compat.private import lookup

# Each area's subject, the usual JAX route, and its names under `tf` or `tf.compat.v1`.
_AREAS = [
    (
        "TensorFlow 1's library of layers, losses and estimators",
        "Use tf.keras",
        "initializers.identity compat.v1.losses.* metrics layers estimator feature_column mixed_precision "
        "nn.rnn_cell nn.dynamic_rnn nn.static_rnn nn.bidirectional_dynamic_rnn nn.raw_rnn "
        "nn.RNNCellDeviceWrapper nn.RNNCellDropoutWrapper nn.RNNCellResidualWrapper",
    ),
    (
        "Input from queues, databases and services",
        "Use tf.data.Dataset, with from_generator for a source of your own",
        "queue data.experimental.service data.experimental.SqlDataset",
    ),
    (
        "Writing a GraphDef",
        "Use tf2jax_ctrl.explain to see what a function does",
        "io.write_graph summary.graph",
    ),
    (
        "TensorFlow 1's training API",
        "Use tf.keras.optimizers, a tf.GradientTape and tf.train.Checkpoint",
        "compat.v1.train.* train.Coordinator train.ClusterSpec train.ClusterDef train.JobDef train.ServerDef "
        "train.experimental.MaxShardSizePolicy train.experimental.ShardByTaskPolicy "
        "train.experimental.ShardableTensor train.experimental.ShardingCallback",
    ),
    (
        "Saving or loading a model through a Session",
        "Use tf.saved_model.save and tf.saved_model.load, which also reads TensorFlow 1's models",
        "compat.v1.saved_model.* graph_util.convert_variables_to_constants",
    ),
    (
        "Converting for TFLite or MLIR",
        "Write the model with tf.saved_model.save, and give that folder to TensorFlow's converter",
        "lite mlir",
    ),
    (
        "TensorFlow 1's summaries, and the profiler's service",
        "Use tf.summary.create_file_writer, and tf.profiler.experimental.start",
        "summary profiler profiler.experimental.client profiler.experimental.server",
    ),
    (
        "The v1 graph and session API",
        "Put the code in a tf.function, with tf.Variable and tf.Module for its state",
        "Graph GraphKeys Operation Session InteractiveSession ConfigProto RunOptions RunMetadata "
        "get_default_session get_variable AUTO_REUSE make_template test.compute_gradient_error "
        "get_collection get_collection_ref add_to_collection add_to_collections global_variables "
        "local_variables trainable_variables tables_initializer disable_eager_execution disable_v2_behavior "
        "disable_v2_tensorshape resource_loader io.match_filenames_once ragged.RaggedTensorValue",
    ),
    (
        "Computing in quantized dtypes",
        "Train with tf.quantization.fake_quant_with_min_max_vars, or use Qwix or AQT",
        "quantization.* qint8 qint16 qint32 quint8 quint16 dtypes.qint8 dtypes.qint16 dtypes.qint32 "
        "dtypes.quint8 dtypes.quint16",
    ),
    (
        "DTensor, parameter servers and TensorFlow's own cluster runtime",
        "Use tf.distribute.MirroredStrategy or MultiWorkerMirroredStrategy, or shard arrays with JAX's mesh",
        "experimental.dtensor config.experimental_connect_to_host distribute.coordinator distribute.Server "
        "distribute.experimental.coordinator distribute.experimental.partitioners tpu.experimental.embedding "
        "tpu.* tpu.experimental.* "
        "tpu.experimental.DeviceAssignment tpu.experimental.Topology tpu.XLAOptions "
        "distribute.cluster_resolver.GCEClusterResolver "
        "distribute.cluster_resolver.KubernetesClusterResolver",
    ),
    ("Loading compiled ops", "Use jax.ffi, with tf2jax_ctrl.from_jax", "load_library load_op_library"),
    (
        "Calling TensorFlow's compilers directly",
        "Use tf.function(jit_compile=True)",
        "experimental.tensorrt sysconfig.get_compile_flags sysconfig.get_include sysconfig.get_lib "
        "sysconfig.get_link_flags",
    ),
    ("tf.app", "Use absl.app and absl.flags", "app flags"),
]
OUT_OF_SCOPE = [(subject, route, names.split()) for subject, route, names in _AREAS]
_REASONS = {
    name: f"{subject} is out of scope for tf2jax_ctrl. {route}."
    for subject, route, names in OUT_OF_SCOPE
    for name in names
}


class Placeholder(abc.ABCMeta):
    """An out-of-scope name: a class of which there is no instance, and whose attributes are more of them.

    It passes as an annotation, a default, a base class or the class in `isinstance`. Calling it, or
    making an instance of a subclass, raises NotImplementedError.
    """

    _path: str
    _reason: str

    def _refuse(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{cls._path}: {cls._reason}")

    __call__ = __iter__ = __int__ = __float__ = _refuse

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or "_path" not in vars(cls):
            raise AttributeError(f"{cls!r} has no attribute {name!r}. {cls._reason}")
        return placeholder(f"{cls._path}.{name}", cls._reason)

    def __getitem__(cls, parameters: Any) -> Any:
        return cls

    def __repr__(cls) -> str:
        return f"<{cls._path}, out of scope>" if "_path" in vars(cls) else super().__repr__()


class _Unknown(Placeholder):
    """A private name that nobody has matched with this package's classes, so `isinstance` has no answer."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls._refuse() if "_path" in vars(cls) else super().__instancecheck__(instance)


_placeholders: dict[str, Placeholder] = {}


def placeholder(path: str, reason: str, kind: type[Placeholder] = Placeholder) -> Placeholder:
    if path not in _placeholders:
        # With `__path__` and `__spec__`, `import` takes it for a package.
        spec = importlib.machinery.ModuleSpec(path, None, is_package=True)
        members = {"_path": path, "_reason": reason, "__path__": (), "__spec__": spec}
        _placeholders.setdefault(path, kind(path.rpartition(".")[2], (), members))
    return _placeholders[path]


def public_names(module: ModuleType) -> list[str]:
    """What a module of the namespace provides."""
    members = vars(module)
    listed = members.get("__all__", [name for name in members if not name.startswith("_")])
    return sorted([*listed, *members.get("_MESSAGES", ())])


def _in_v2(path: str) -> ModuleType | None:
    return sys.modules.get(path.replace("tf.compat.v1", "tf2jax_ctrl.tf"))


def _missing(module: ModuleType, path: str, name: str) -> str:
    if path.startswith("tf.compat.v1") and hasattr(_in_v2(path), name):
        newer = path.replace(".compat.v1", "")
        return f"tf2jax_ctrl does not provide {path}.{name}. Use {newer}.{name}, whose parameters differ."
    close = difflib.get_close_matches(name, public_names(module), n=1, cutoff=0.8)
    return (
        f"tf2jax_ctrl does not provide {path}.{name}. "
        + (f"Did you mean {path}.{close[0]}? If not, write" if close else "Write")
        + " it with other tf ops, or wrap a JAX function with tf2jax_ctrl.from_jax."
    )


def _has_submodule(module: ModuleType, name: str) -> bool:
    spec = name.isidentifier() and importlib.machinery.PathFinder.find_spec(name, module.__path__)
    return bool(spec and spec.loader)


def _imported(module: ModuleType) -> None:
    """A submodule that loads late answers for its absent names too. `tf.keras` is not ours to change."""
    name = module.__name__
    parent = sys.modules.get(name.rpartition(".")[0])
    is_late = name.startswith("tf2jax_ctrl.tf.") and parent is not None and "__getattr__" in vars(parent)
    if is_late and sys.modules.get(name) is module and "__getattr__" not in vars(module):
        explain_absences(module, name.removeprefix("tf2jax_ctrl."))


def _private_module(name: str) -> ModuleType | None:
    """A module of the table of private names."""
    path = name.removeprefix("tf2jax_ctrl.")
    if path == name or not lookup.is_module(path):
        return None
    module = _imports.empty_package(name)
    explain_absences(module, path)
    return module


def _private_member(path: str, name: str) -> Any:
    """What the table has for a name, or None."""
    for source, target in lookup.sources(path, name):
        if source in (lookup.RAISES, lookup.UNKNOWN):
            reason = "This private part of TensorFlow is out of scope for tf2jax_ctrl."
            return placeholder(f"{path}.{name}", reason, Placeholder if source == lookup.RAISES else _Unknown)
        if (found := lookup.fetch(source, target)) is not None:
            return found
    return None


_imports.AFTER_LOADING.append(_imported)
_imports.SERVERS.append(_private_module)


def explain_absences(module: ModuleType | str, path: str) -> None:
    """Has `module`, which programs call `path`, and its submodules answer for the names they lack."""
    module = sys.modules[module] if isinstance(module, str) else module
    members = vars(module)

    def absent(name: str) -> Any:
        if lookup.is_module(f"{path}.{name}"):
            return importlib.import_module(f"{module.__name__}.{name}")
        if (found := _private_member(path, name)) is not None:
            return found
        if name == "__all__" and lookup.is_module(path):
            return [name for name in lookup.names(path) if name[0] != "_" and hasattr(module, name)]
        if name.startswith("_"):
            raise AttributeError(f"module {path!r} has no attribute {name!r}")
        if name in members.get("_MESSAGES", ()):  # classes that need protobuf, by the schema that has them
            return members["_MESSAGES"][name][name]
        if name in members.get("__all__", ()) or _has_submodule(module, name):
            return importlib.import_module(f"{module.__name__}.{name}")
        full = f"{path}.{name}".replace(".compat.v2", "")
        reason = _REASONS.get(full.replace(".compat.v1", "").removeprefix("tf."))
        reason = reason or _REASONS.get(f"{path}.*".removeprefix("tf."))
        if reason is None:
            raise AttributeError(_missing(module, path, name), name=name, obj=None)
        return placeholder(full, reason)

    members["__getattr__"] = absent
    members.setdefault("__path__", [])
    for name in public_names(module):
        member = members.get(name)
        ours = isinstance(member, ModuleType) and member.__name__.startswith("tf2jax_ctrl.")
        if ours and "__getattr__" not in vars(member):
            explain_absences(members[name], f"{path}.{name}")
