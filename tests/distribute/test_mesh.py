"""The replicas' tests again where each has a device, and the tests that need that."""

from pathlib import Path

HERE = Path(__file__).parent


def test_on_four_devices(start, tmp_path):
    files = [HERE / name for name in ("on_four_devices.py", "test_replicas.py", "test_inputs.py")]
    options = ["-q", "-p", "no:cacheprovider", "-k", "jax and not eager"]
    keras = {"KERAS_HOME": str(tmp_path), "KERAS_BACKEND": "tensorflow"}
    process = start("-m", "pytest", *files, *options, JAX_NUM_CPU_DEVICES="4", **keras)

    out, err = process.communicate(timeout=600)

    assert process.returncode == 0, out + err
