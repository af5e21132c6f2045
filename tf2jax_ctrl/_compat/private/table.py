"""The private names of TensorFlow that published libraries use. None of them is promised.

Each key is a module under `tensorflow`. Its value has groups of the form `source: name other=its_name`,
separated by semicolons. A source is one of these:

    tf.math      a public module          _core.tensor   a module of this package
    .flow        a module beside this     inspect        a module of the standard library
    .inert       what has no effect on results in eager TensorFlow, and so does nothing here
    raw          an op of `tf.raw_ops`, in snake case
    raises       a placeholder, which can be imported and subclassed, and raises when it is used
    unknown      likewise, and `isinstance` raises too, since a class here might be its counterpart

`*` stands for every public name of the source. The private modules in which TensorFlow defines its public
names need no entry: `public_homes.txt` has them in the same form. `other_names.txt` has the rest of its
private functions and classes, which are `unknown` in any module that is not listed here. So a library can
import what it never uses. `tools/list_tensorflow_names.py` writes both files.
"""

_PROTOS = {
    "core.example.example_pb2": "_library.io.examples.messages: Example SequenceExample",
    "core.example.feature_pb2": """
        _library.io.examples.messages: BytesList Feature FeatureList FeatureLists Features FloatList
            Int64List""",
    "core.framework.attr_value_pb2": "raises: *",
    "core.framework.graph_pb2": "raises: *",
    "core.framework.summary_pb2": "_library.io.summaries.events: HistogramProto Summary SummaryMetadata",
    "core.framework.tensor_pb2": "_library.io.tensor_protos: TensorProto",
    "core.framework.tensor_shape_pb2": ".protos: TensorShapeProto",
    "core.framework.types_pb2": ".protos: *",
    "core.protobuf.cluster_pb2": "raises: *",
    "core.protobuf.config_pb2": "raises: *",
    "core.protobuf.struct_pb2": ".structures: StructuredValue; raises: *",
    "core.util.event_pb2": """
        _library.io.summaries.events: Event LogMessage SessionLog SourceMetadata TaggedRunMetadata""",
}

_INTERNAL = {
    "__internal__": """
        _core.structure.composites: CompositeTensor;
        .smart: EagerTensor;
        .graphs: FuncGraph;
        tf: get_name_scope=get_current_name_scope;
        .inert: load_context=block register_call_context_function=nothing
            register_clear_session_function=nothing register_get_session_function=nothing
            register_load_model_function=nothing;
        raises: SymbolicTensor create_c_op execute_fn_for_device feature_column record_gradient test""",
    "__internal__.autograph": ".graphs: control_status_ctx tf_convert",
    "__internal__.decorator": ".inspection: make_decorator unwrap",
    "__internal__.dispatch": ".fallbacks: GlobalOpDispatcher OpDispatcher add_dispatch_support",
    "__internal__.distribute": """
        .replicas: strategy_supports_no_merge_call;
        .inert: variable_sync_on_read_context=block;
        raises: ShardedVariable""",
    "__internal__.distribute.interim": ".replicas: maybe_merge_call",
    "__internal__.eager_context": "tf: eager_mode=init_scope",
    "__internal__.function": ".graphs: Function",
    "__internal__.mixed_precision": ".inert: register_loss_scale_wrapper=nothing",
    "__internal__.nest": """
        _core.structure.shallow: flatten_up_to get_traverse_shallow_structure is_attrs is_mapping
            list_to_tuple map_structure_up_to sequence_like yield_flat_paths""",
    "__internal__.ops": ".training: broadcast_weights is_resource_variable",
    "__internal__.saved_model": """
        _library.saved_model.reviving: load_partial parse_saved_model;
        _library.saved_model.structures: decode_proto=decoded""",
    "__internal__.saved_model.load": """
        .inert: VersionedTypeRegistration=nothing register_revived_type=nothing;
        builtins: registered_identifiers=tuple""",
    "__internal__.smart_cond": ".smart: smart_cond smart_constant_value",
    "__internal__.tf2": "_compat.v1.program: enabled=v2_behavior_is_enabled",
    "__internal__.tracking": """
        _core.tracking.trackable: Trackable;
        _core.tracking.attributes: AutoTrackable no_automatic_dependency_tracking
            sticky_attribute_assignment;
        _core.tracking.containers: TrackableDataStructure wrap;
        .tracking: DelegatingTrackableMixin ObjectGraphView TrackableReference
            saveable_objects_from_trackable;
        .inert: register_session_provider=nothing;
        raises: CheckpointInitialValueCallable streaming_restore""",
    "__internal__.train": """
        .training: assign_moving_average update_checkpoint_state;
        .inert: is_mixed_precision_graph_rewrite_enabled=nothing set_using_mixed_precision_policy=nothing""",
    "__internal__.types": "_core.operand: Tensor=AnyTensor",
    "__operators__": ".operators: add eq getitem ne ragged_getitem",
    "compiler.tf2xla.python.xla": """
        .flow: variadic_reduce;
        _library.raw_ops.library_kernels: dynamic_update_slice""",
    "raw_ops": "_compat.updates: *; _library.raw_ops.namespace: *",
    "tools.docs.doc_controls": """
        .inert: do_not_doc_in_subclasses=itself do_not_doc_inheritable=itself do_not_generate_docs=itself
            doc_in_current_and_subclasses=itself doc_private=itself for_subclass_implementers=itself""",
}

_GENERATED = "array bitwise image linalg math nn random resource_variable sparse spectral string training"
_PYTHON = {
    "autograph": "raises: converters core pyct",
    "client.device_lib": ".eager: list_local_devices",
    "client.timeline": "raises: Timeline",
    "data.ops.dataset_ops": "_library.data.dataset: Dataset=DatasetV2 DatasetV2",
    "data.ops.from_generator_op": "raises: _GeneratorDataset",
    "data.ops.from_sparse_tensor_slices_op": "raises: _SparseTensorSliceDataset",
    "data.ops.from_tensor_slices_op": "raises: _TensorSliceDataset",
    "data.ops.from_tensors_op": "raises: _TensorDataset",
    "data.ops.iterator_ops": "_library.data.iterator: OwnedIterator=Iterator",
    "data.ops.range_op": "raises: _RangeDataset",
    "data.util.nest": ".values: flatten=flatten_as_data",
    "data.util.structure": "_library.data.elements: NoneTensorSpec",
    "distribute.distribute_utils": ".inert: cache_variable_reads=block",
    "distribute.input_lib": "tf.distribute: DistributedDataset DistributedIterator",
    "distribute.input_ops": "raises: auto_shard_dataset",
    "distribute.values": """
        _library.distribute.values: DistributedValues PerReplica;
        _library.distribute.variables: DistributedVariable;
        unknown: MirroredVariable SyncOnReadVariable""",
    "eager.context": """
        .eager: async_wait context get_device_name global_seed num_gpus;
        _compat.v1.graphs: eager_mode;
        .inert: ensure_initialized=nothing get_config=nothing;
        raises: graph_mode""",
    "eager.def_function": """
        tf: function;
        tf.config: functions_run_eagerly run_functions_eagerly;
        .graphs: Function""",
    "eager.monitoring": ".inert: BoolGauge=Gauge Counter=Gauge IntGauge=Gauge StringGauge=Gauge",
    "eager.polymorphic_function.concrete_function": "_program.function.concrete: ConcreteFunction",
    "eager.record": ".eager: should_record_backprop stop_recording",
    "eager.tape": "",  # libraries look here first for what has moved to `record`
    "framework.composite_tensor": "_core.structure.composites: CompositeTensor",
    "framework.config": "_compat.config: disable_op_determinism is_op_determinism_enabled",
    "framework.dtypes": "tf.dtypes: *",
    "framework.errors": "tf.errors: *",
    "framework.ops": """
        .smart: EagerTensor;
        .inert: RegisterStatistics=decorator;
        raises: OpStats;
        tf: Tensor convert_to_tensor register_tensor_conversion_function;
        tf.compat.v1: colocate_with;
        contextlib: NullContextmanager=nullcontext;
        .graphs: name_from_scope_name name_scope uid;
        .values: convert_to_tensor_or_composite""",
    "framework.smart_cond": ".smart: smart_cond smart_constant_value",
    "framework.sparse_tensor": """
        _ops.sparse.tensor: SparseTensorValue convert_to_tensor_or_sparse_tensor is_sparse""",
    "framework.tensor": "_graph.tensors: GraphTensor; _core.structure.specs: BoundedTensorSpec DenseSpec",
    "framework.tensor_shape": "_core.shapes: Dimension; .values: as_shape unknown_shape",
    "framework.tensor_spec": "_core.structure.specs: BoundedTensorSpec DenseSpec TensorSpec",
    "framework.tensor_util": "tf: try_evaluate_constant=get_static_value; .values: constant_value_as_shape",
    "framework.test_util": """
        faulthandler: InstallStackTraceHandler=enable;
        .inert: disable_cudnn_autotune=itself;
        _compat.testing.support: enable_control_flow_v2=eagerly_only
            run_all_in_graph_and_eager_modes=eagerly_only run_in_graph_and_eager_modes=eagerly_only
            run_v2_only=eagerly_only deprecated_graph_mode_only=needs_v1_graph
            run_deprecated_v1=needs_v1_graph run_v1_only=needs_v1_graph""",
    "framework.type_spec": "_core.structure.specs: BatchableTypeSpec",
    "framework.type_spec_registry": """
        _core.structure.spec_names: _NAME_TO_TYPE_SPEC=NAME_TO_TYPE_SPEC _TYPE_SPEC_TO_NAME=TYPE_SPEC_TO_NAME
            get_name lookup register""",
    "keras": "raises: *",  # an old copy of Keras 2 inside TensorFlow
    "keras.utils": "raises: *",
    "keras.utils.generic_utils": ".inert: register_keras_serializable=decorator; raises: *",
    "layers.utils": ".smart: smart_cond",
    "ops.array_ops": ".flow: prevent_gradient",
    "ops.control_flow_case": ".flow: _case_helper=case_helper",
    "ops.control_flow_ops": ".inert: get_enclosing_xla_context=nothing",
    "ops.control_flow_util": ".flow: ENABLE_CONTROL_FLOW_V2 GraphOrParentsInXlaContext",
    "ops.distributions.util": ".training: gen_new_seed",
    **{f"ops.gen_{family}_ops": "raw: *" for family in _GENERATED.split()},
    "ops.init_ops": "raises: Identity",
    "ops.linalg.linear_operator": "_ops.linear_operators.specs: make_composite_tensor",
    "ops.linalg.linear_operator_addition": "_ops.linear_operators.algebra: add_operators",
    "ops.linalg.sparse.sparse": ".csr: CSRSparseMatrix matmul",
    "ops.linalg.sparse.sparse_csr_matrix_ops": """
        .csr: csr_sparse_matrix_to_sparse_tensor sparse_matrix_sparse_mat_mul
            sparse_tensor_to_csr_sparse_matrix""",
    "ops.list_ops": "raises: *",
    "ops.lookup_ops": "_library.io.lookup.tables: LookupInterface; .training: index_table_from_tensor",
    "ops.nn_ops": "raises: Convolution",
    "ops.parallel_for.control_flow_ops": "tf: pfor vectorized_map",
    "ops.ragged.ragged_map_ops": ".flow: map_fn=ragged_map_fn",
    "ops.ragged.ragged_tensor": "_ops.ragged.tensor: is_ragged",
    "ops.ragged.ragged_util": ".flow: assert_splits_match",
    "ops.random_ops": "raises: parameterized_truncated_normal",
    "ops.resource_variable_ops": """
        tf: BaseResourceVariable=Variable ResourceVariable=Variable;
        _core.structure.variables: VariableSpec;
        .training: is_resource_variable""",
    "ops.tensor_getitem_override": ".operators: _slice_helper=getitem _slice_helper_var=getitem",
    "platform.tf_logging": "tf.compat.v1.logging: *",
    "pywrap_tfe": "builtins: TF_ListPluggablePhysicalDevices=list",
    "saved_model.model_utils.mode_keys": ".training: KerasModeKeys",
    "saved_model.nested_structure_coder": """
        _library.saved_model.structures: decode_proto=decoded encode_structure=encoded""",
    "saved_model.save": ".saving: save_and_return_nodes",
    "tf2": "_compat.v1.program: enabled=v2_behavior_is_enabled",
    "tpu.embedding_context_utils": ".inert: SequentialEmbeddingContext=block",
    "trackable.autotrackable": "_core.tracking.attributes: AutoTrackable",
    "trackable.base": """
        _core.tracking.trackable: Trackable;
        .tracking: TrackableReference;
        _core.tracking.attributes: no_automatic_dependency_tracking
            no_automatic_dependency_tracking_scope;
        raises: CheckpointInitialValue""",
    "trackable.data_structures": """
        _core.tracking.attributes: sticky_attribute_assignment;
        _core.tracking.containers: ListWrapper NoDependency TrackableDataStructure _DictWrapper
            _TupleWrapper wrap_or_unwrap=wrap""",
    "trackable.resource": "raises: RestoredResource",
    "training.moving_averages": ".training: assign_moving_average",
    "types.core": "_core.operand: Tensor=AnyTensor; .values: TensorLike",
    "util.all_util": ".decorators: remove_undocumented",
    "util.compat": "tf.compat: *",
    "util.deprecation": """
        .decorators: deprecated deprecated_alias deprecated_arg_values deprecated_args silence;
        .inert: deprecated_endpoints=decorator""",
    "util.dispatch": """
        tf.experimental: *;
        .fallbacks: GlobalOpDispatcher OpDispatcher add_dispatch_support dispatch_for_types""",
    "util.function_utils": ".inspection: fn_args",
    "util.nest": """
        _core.structure.shallow: _is_namedtuple=is_namedtuple _sequence_like=sequence_like
            _yield_sorted_items=yield_sorted_items _yield_value=yield_value assert_shallow_structure
            flatten_up_to flatten_with_joined_string_paths flatten_with_tuple_paths
            flatten_with_tuple_paths_up_to get_traverse_shallow_structure is_attrs is_mapping
            is_namedtuple is_nested_or_composite list_to_tuple map_structure_up_to
            map_structure_with_paths map_structure_with_tuple_paths map_structure_with_tuple_paths_up_to
            yield_flat_paths""",
    "util.object_identity": "_core.operand: Reference",
    "util.tf_contextlib": "contextlib: contextmanager",
    "util.tf_decorator": ".inspection: make_decorator unwrap",
    "util.tf_export": ".exports: get_canonical_name_for_symbol get_symbol_from_name keras_export tf_export",
    "util.tf_inspect": """
        .inspection: _inspect=inspect getargspec getcallargs getfullargspec;
        inspect: Parameter getdoc getmro isclass isfunction ismethod signature""",
    "util.variable_utils": "_core.structure.variables: convert_variables_to_tensors",
}

TABLE = _PROTOS | _INTERNAL | {f"python.{module}": names for module, names in _PYTHON.items()}
