"""`Asset`: a file that is saved with a model."""

import os
from typing import Any

from tf2jax_ctrl._core.context import outside_traces
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.static import require_static
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._library.io import paths


class Asset(Trackable):
    """A file that `save` copies into the model's folder. After `load`, the path is that of the copy."""

    def __init__(self, path: Any) -> None:
        path = require_static("Asset", "the path", path).item() if isinstance(path, Tensor) else path
        with outside_traces():
            self.asset_path = convert_to_tensor(os.fsencode(paths.as_text(path)))

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self.asset_path
