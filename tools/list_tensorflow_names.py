"""Records the public names of real TensorFlow, by which `check` tells what TensorFlow 2 lacks too.

Run `python tools/list_tensorflow_names.py` where the release that this package follows is installed.
"""

import importlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

TARGET = Path(__file__).resolve().parent.parent / "tf2jax_ctrl" / "_tools" / "cli" / "tensorflow_names.txt"
# These are Keras's, or repeat another module.
NOT_LISTED = {"keras", "initializers", "losses", "metrics", "optimizers", "layers", "v2"}
REPEATS = {"tf.compat.v1.compat", "tf.compat.v1.raw_ops"}


def lines(module: ModuleType, path: str) -> Iterator[str]:
    names = sorted({name for name in dir(module) if not name.startswith("_")})
    yield " ".join([path, *names, *["python"] * (path == "tf" and "python" not in names)])
    for name in names:
        if name not in NOT_LISTED and f"{path}.{name}" not in REPEATS:
            member = getattr(module, name, None)
            if isinstance(member, ModuleType) and "._api." in vars(member).get("__name__", ""):
                yield from lines(member, f"{path}.{name}")


if __name__ == "__main__":
    TARGET.write_text("".join(f"{line}\n" for line in lines(importlib.import_module("tensorflow"), "tf")))
