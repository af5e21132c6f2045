import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
DISPLAY = ["rich>=13", "tqdm>=4.66"]
KERAS = ["keras>=3.8"]
IO = [
    "cityhash>=0.4.8",
    "cramjam>=2.8",
    "google-crc32c>=1.5",
    "google-re2>=1.1",
    "pillow>=10",
    "protobuf>=3.20",
    "simplejpeg>=1.8",
    "siphash24>=1.6",
]
REMOTE = ["fsspec>=2024.2"]
ALL = DISPLAY + KERAS + IO + REMOTE
TOOLS = [
    "attrs",
    "build",
    "equinox",
    "hypothesis",
    "import-linter",
    "mypy",
    "optax",
    "pytest",
    "pytest-xdist",
    "ruff",
]
# The tests run TensorFlow Probability, which is installed with --no-deps. It imports these.
TOOLS += ["cloudpickle", "decorator", "gast", "setuptools", "six", "wrapt"]
TOOLS += ["packaging", "requests"]  # and Keras 2, likewise, these

setup(
    name="tf2jax_ctrl",
    version=re.findall(r'VERSION = "(.+)"', (HERE / "tf2jax_ctrl/_base/_config.py").read_text("utf-8"))[0],
    description="Run TensorFlow code whose heart is a loop on JAX or NumPy, without TensorFlow",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_packages(include=["tf2jax_ctrl", "tf2jax_ctrl.*"]),
    package_data={
        "tf2jax_ctrl": ["py.typed", "_compat/private/*.txt", "_library/raw_ops/*.txt", "_tools/cli/*.txt"]
    },
    install_requires=[
        "absl-py",
        "cachetools>=5",
        "diastatic-malt>=2.15.3,<2.16",
        "dm-tree>=0.1.8",
        "jax>=0.10.2",
        "jaxlib>=0.10.2",
        "ml_dtypes",
        "numpy>=2.0",
        "scipy>=1.13",
    ],
    extras_require={
        "display": DISPLAY,
        "keras": KERAS,
        "io": IO,
        "remote": REMOTE,
        "all": ALL,
        "dev": ALL + TOOLS,
    },
    entry_points={"console_scripts": ["tf2jax-ctrl = tf2jax_ctrl._tools.cli:main"]},
)
