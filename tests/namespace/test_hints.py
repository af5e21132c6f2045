"""Settings that are hints: they are remembered, and change no result."""

import pytest

from tf2jax_ctrl import tf

config, debugging, v1 = tf.config, tf.debugging, tf.compat.v1
CPU = config.list_physical_devices()[0]


@pytest.fixture(autouse=True)
def fresh_hints(monkeypatch):
    monkeypatch.setattr("tf2jax_ctrl._compat.config._hints", {})
    monkeypatch.setattr("tf2jax_ctrl._compat.config._configurations", {})
    monkeypatch.setattr("tf2jax_ctrl._core.devices.parts", {})


@pytest.mark.parametrize(
    ("put", "get", "value"),
    [
        (config.set_soft_device_placement, config.get_soft_device_placement, False),
        (config.optimizer.set_jit, config.optimizer.get_jit, "autoclustering"),
        (
            config.optimizer.set_experimental_options,
            config.optimizer.get_experimental_options,
            {"remapping": True},
        ),
        (
            config.threading.set_inter_op_parallelism_threads,
            config.threading.get_inter_op_parallelism_threads,
            2,
        ),
        (
            config.threading.set_intra_op_parallelism_threads,
            config.threading.get_intra_op_parallelism_threads,
            3,
        ),
        (
            config.experimental.enable_tensor_float_32_execution,
            config.experimental.tensor_float_32_execution_enabled,
            False,
        ),
        (config.experimental_run_functions_eagerly, config.experimental_functions_run_eagerly, True),
        (debugging.set_log_device_placement, debugging.get_log_device_placement, True),
    ],
)
def test_a_setting_reads_back(put, get, value):
    before = get()
    put(value)
    after = get()
    put(before)

    assert after == value != before


def test_a_devices_settings_read_back():
    one = [config.LogicalDeviceConfiguration()]

    config.experimental.set_memory_growth(CPU, True)
    config.set_logical_device_configuration(CPU, one)

    assert config.experimental.get_memory_growth(CPU) and config.get_logical_device_configuration(CPU) == one
    assert [device.name for device in config.list_logical_devices()] == ["/device:CPU:0"]


def test_traceback_filtering_reads_back():
    debugging.disable_traceback_filtering()
    assert not debugging.is_traceback_filtering_enabled()
    debugging.enable_traceback_filtering()
    assert debugging.is_traceback_filtering_enabled()


def test_hints_leave_ops_eager_and_their_results_alone():
    config.set_visible_devices([], "GPU")
    config.experimental.enable_op_determinism()
    debugging.disable_check_numerics()
    tf.autograph.set_verbosity(10)
    v1.enable_eager_execution()
    v1.enable_control_flow_v2()

    with tf.device("/GPU:0"), v1.device(lambda op: "/GPU:1"), v1.colocate_with(None):
        assert tf.add(1, 2).numpy() == 3
    tf.python.framework.config.disable_op_determinism()


@pytest.mark.parametrize(
    ("name", "full"),
    [
        ("/job:a/replica:1/task:2/device:GPU:3", "/job:a/replica:1/task:2/device:GPU:3"),
        ("/cpu:0", "/device:CPU:0"),
        ("GPU", "/device:GPU:*"),
        ("/job:x/gpu:*", "/job:x/device:GPU:*"),
        ("", ""),
    ],
)
def test_device_spec_spells_a_name_in_full(tf, name, full):
    assert tf.DeviceSpec.from_string(name).to_string() == full


@pytest.mark.parametrize("name", ["/device:GPU", "/foo:1", "/cpu:0/gpu:1", "/task:a"])
def test_device_spec_refuses_a_malformed_name(tf, name):
    with pytest.raises(ValueError):
        tf.DeviceSpec.from_string(name)


def test_device_specs_merge_and_place(tf):
    merged = tf.DeviceSpec(job="ps", task=1).make_merged_spec(tf.DeviceSpec(task=0, device_type="cpu"))
    assert merged == tf.DeviceSpec("ps", None, 0, "CPU")
    with tf.device(merged):
        assert tf.DeviceSpec.from_string(tf.Variable(1).device).device_index == 0
