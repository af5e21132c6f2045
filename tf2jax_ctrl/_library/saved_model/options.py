"""The options of `load` and `save`."""

import dataclasses
import enum
from typing import Any


class VariablePolicy(enum.Enum):
    NONE = None
    SAVE_VARIABLE_DEVICES = "save_variable_devices"
    EXPAND_DISTRIBUTED_VARIABLES = "expand_distributed_variables"


@dataclasses.dataclass
class LoadOptions:
    """Hints with no effect: Variables are always restored, and one that the checkpoint lacks is an error."""

    allow_partial_checkpoint: bool = False
    experimental_io_device: str | None = None
    experimental_skip_checkpoint: bool = False
    experimental_variable_policy: Any = None
    experimental_load_function_aliases: bool = False

    def __post_init__(self) -> None:
        if self.experimental_skip_checkpoint or self.experimental_load_function_aliases:
            raise NotImplementedError(
                "LoadOptions cannot skip the checkpoint or load aliases. Leave those out."
            )


@dataclasses.dataclass
class SaveOptions:
    """`experimental_custom_gradients=False` leaves custom gradients out. `extra_tags` join "serve".

    The rest are hints with no effect on results.
    """

    namespace_whitelist: Any = None
    save_debug_info: bool = False
    function_aliases: Any = None
    experimental_debug_stripper: bool = False
    experimental_io_device: str | None = None
    experimental_variable_policy: Any = None
    experimental_custom_gradients: bool | None = True
    experimental_image_format: bool = False
    experimental_skip_saver: bool = False
    experimental_sharding_callback: Any = None
    extra_tags: Any = None
