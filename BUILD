# The dependencies come from the Python on PATH, so activate a virtual environment with ".[dev]" first.
py_library(
    name = "tf2jax_ctrl",
    srcs = glob(["tf2jax_ctrl/**/*.py"]),
    data = ["tf2jax_ctrl/py.typed"] + glob(["tf2jax_ctrl/**/*.txt"]),
    imports = ["."],
    visibility = ["//visibility:public"],
)

[py_test(
    name = test[len("tests/"):-len(".py")],
    size = "large",
    srcs = ["tools/bazel_pytest.py"],
    args = [test],
    data = glob(
        ["tests/**", "docs/**", "examples/**", "benchmarks/**", "tools/*.py", "stand_in/*.*"],
        exclude = ["**/__pycache__/**"],
    ) + ["README.md", "pyproject.toml"],
    legacy_create_init = False,
    main = "tools/bazel_pytest.py",
    deps = [":tf2jax_ctrl"],
) for test in glob(["tests/**/test_*.py"])]
