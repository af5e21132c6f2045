"""Every exported function has a row in the op table, and TensorFlow's parameters."""

import ast
import re

from tests.ops import exports, table
from tf2jax_ctrl import tf

# What a row cannot express, by the test file that covers it. A name stands for its v1 form too.
TESTED_ELSEWHERE = {
    "autodiff/test_custom_gradient.py": "custom_gradient grad_pass_through recompute_grad",
    "autodiff/test_tape.py": "gradients hessians",
    "checkpoints/test_format.py": """
        checkpoint_exists get_checkpoint_state latest_checkpoint list_variables load_checkpoint
        load_variable""",
    "checkpoints/test_objects.py": "checkpoints_iterator",
    "control/test_branches.py": "case cond switch_case",
    "control/test_scan_fold_map.py": "foldl foldr map_fn scan",
    "control/test_vectorized_map.py": "pfor vectorized_map",
    "control/test_while_loop.py": "while_loop",
    "core/test_dtypes.py": "register_tensor_conversion_function",
    "data/test_table.py": """
        Counter assert_cardinality at bucket_by_sequence_length cardinality choose_from_datasets
        copy_to_device enumerate_dataset from_list get_next_as_optional get_single_element get_structure
        group_by_reducer group_by_window ignore_errors map_and_batch pad_to_cardinality parallel_interleave
        prefetch_to_device rejection_resample sample_from_datasets shuffle_and_repeat take_while unbatch
        unique dense_to_ragged_batch dense_to_sparse_batch get_output_classes get_output_shapes load save
        get_output_types make_batched_features_dataset make_csv_dataset make_one_shot_iterator
        parse_example_dataset index_table_from_dataset table_from_dataset""",
    "function/test_autograph.py": "do_not_convert set_loop_options",
    "function/test_to_code.py": "to_code",
    "function/test_function.py": "init_scope",
    "models/test_training.py": "CudnnRNNV3",
    "io/test_files.py": """
        Copy DeleteRecursively Exists Glob IsDirectory ListDirectory MakeDirs MkDir Remove Rename Stat Walk
        copy exists get_registered_schemes glob isdir join listdir makedirs matching_files mkdir read_file
        remove rename rmtree stat walk write_file""",
    "io/test_records.py": "make_ndarray make_tensor_proto tf_record_iterator",
    "io/test_summaries.py": """
        Profile Trace audio create_file_writer create_noop_writer flush get_step histogram image record_if
        scalar set_step should_record_summaries start stop summary_scope text trace_export
        summary_iterator trace_off trace_on write write_raw_pb""",
    "namespace/test_compat_v1.py": "Print forward_compatible placeholder sparse_placeholder",
    "namespace/test_debugging.py": "enable_check_numerics",
    "namespace/test_extension_type.py": """
        as_dict dispatch_for_api dispatch_for_binary_elementwise_apis type_spec_from_value
        dispatch_for_binary_elementwise_assert_apis dispatch_for_unary_elementwise_apis
        unregister_dispatch_for""",
    "namespace/test_hints.py": """
        colocate_with device disable_check_numerics disable_traceback_filtering enable_control_flow_v2
        enable_eager_execution enable_op_determinism enable_tensor_float_32_execution
        enable_traceback_filtering
        experimental_functions_run_eagerly experimental_run_functions_eagerly get_experimental_options
        get_inter_op_parallelism_threads get_intra_op_parallelism_threads get_jit get_log_device_placement
        get_logical_device_configuration get_memory_growth get_soft_device_placement
        is_traceback_filtering_enabled set_experimental_options set_inter_op_parallelism_threads
        set_intra_op_parallelism_threads set_jit set_log_device_placement set_logical_device_configuration
        set_memory_growth set_soft_device_placement set_verbosity set_visible_devices
        tensor_float_32_execution_enabled""",
    "namespace/test_library_needs.py": "BlockLSTMV2 FusedBatchNormV2 to_graph variable_creator_scope",
    "libraries/test_protocols.py": """
        absolute_difference compute_weighted_loss forward_compatibility_horizon from_dlpack get_global_step
        get_or_create_global_step huber_loss is_variable_initialized mean_squared_error
        resource_variables_enabled to_dlpack""",
    "libraries/test_private_names.py": """
        CudnnRNN compile control_flow_v2_enabled flush get_default_graph get_variable_scope jit_scope
        log_every_n log_first_n log_if reset_default_graph variables_initializer async_clear_error async_scope
        get_synchronous_execution set_synchronous_execution sync_devices initialize_all_variables""",
    "namespace/test_testing.py": """
        compute_gradient disable_with_predicate global_variables_initializer gpu_device_name
        is_built_with_cuda is_built_with_gpu_support is_built_with_rocm is_built_with_xla is_gpu_available
        get_temp_dir main placeholder_with_default""",
    "namespace/test_module.py": """
        control_dependencies get_current_name_scope get_replica_context has_strategy list_physical_devices
        no_op""",
    "distribute/test_devices.py": """
        experimental_connect_to_cluster experimental_set_strategy get_device_details get_memory_info
        initialize_tpu_system""",
    "namespace/test_nest.py": "assert_same_structure map_structure pack_sequence_as",
    "namespace/test_print.py": "print",
    "namespace/test_python_calls.py": "numpy_function py_function timestamp",
    "ops/test_codecs.py": "random_jpeg_quality",
    "ops/test_numpy_api.py": """
        experimental_enable_numpy_behavior rand randint randn random seed standard_normal""",
    "ops/test_images.py": """
        random_brightness random_contrast random_crop random_flip_left_right random_flip_up_down random_hue
        random_saturation sample_distorted_bounding_box""",
    "ops/test_properties.py": "fftnd ifftnd irfftnd rfftnd",
    "random/recorded.py": "stateless_normal stateless_truncated_normal stateless_uniform truncated_normal",
    "random/test_candidates.py": """
        fixed_unigram_candidate_sampler log_uniform_candidate_sampler
        uniform_candidate_sampler""",
    "random/test_distributions.py": """
        categorical gamma poisson shuffle stateless_binomial stateless_categorical stateless_gamma
        stateless_parameterized_truncated_normal stateless_poisson""",
    "saved_model/test_models.py": "import_graph_def wrap_function",
    "saved_model/test_files.py": "contains_saved_model",
    "random/test_state.py": "get_global_generator normal set_global_generator set_seed uniform",
}
# What this package adds to TensorFlow: functions, and keyword-only options.
OUR_FUNCTIONS = {"pfor"}
OUR_OPTIONS = {"mesh", "progress"}


def used_in_rows():
    found = set()
    for row in (row for family in table.FAMILIES for row in table.rows(family)):
        for node in ast.walk(ast.parse(row.source)):
            path = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
            if module := table.modules(tf).get(path.partition(".")[0]):
                found.add(id(exports.resolve(module, path)))
    return found


def last_part(name):
    return name.rpartition(".")[2]


def test_every_function_has_a_row_or_a_test_of_its_own():
    functions, elsewhere = exports.functions(), " ".join(TESTED_ELSEWHERE.values()).split()
    covered = used_in_rows() | {id(fn) for name, fn in functions.items() if last_part(name) in elsewhere}

    assert [name for name, fn in functions.items() if id(fn) not in covered] == []
    assert set(elsewhere) <= set(map(last_part, functions))


def test_parameters_are_tensorflows():
    """In v1 only the names and their order count, since a default there is often None for "not given"."""
    recorded = dict(line.split("\t") for line in exports.SIGNATURES.read_text().splitlines())
    functions, wrong = exports.functions(), {}
    for name, fn in functions.items():
        v2_name = name.replace("compat.v1.", "")
        ours = exports.parameters(fn, OUR_OPTIONS)
        theirs = recorded.get(name, recorded.get(v2_name, "not recorded"))
        if name != v2_name:
            ours, theirs = (re.sub(r"=\S*", "", words) for words in (ours, theirs))
        if ours != theirs and last_part(name) not in OUR_FUNCTIONS:
            wrong[name] = ours, theirs

    assert wrong == {}
