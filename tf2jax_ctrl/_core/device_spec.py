"""`DeviceSpec`: the parts of a device's name."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True, repr=False)
class DeviceSpec:
    """A name such as "/job:worker/task:1/device:GPU:0". A part that is None is left open."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def __post_init__(self) -> None:
        converters: list[Any] = [str, int, int, _device_type, int]
        for field, convert in zip(dataclasses.fields(self), converters):
            if (value := getattr(self, field.name)) is not None:
                object.__setattr__(self, field.name, convert(value))

    @classmethod
    def from_string(cls, spec: str | None) -> "DeviceSpec":
        parts: dict[str, Any] = {}
        for part in filter(None, (spec or "").split("/")):
            match part.split(":"):
                case ["job" | "replica" | "task" as field, value]:
                    parts[field] = value
                    continue
                case ["device", kind, index]:
                    pass
                case [kind, *rest] if kind.upper() in ("CPU", "GPU", "TPU") and len(rest) < 2:
                    kind, index = kind.upper(), "".join(rest) or "*"
                case _:
                    raise ValueError(f'{part!r} is no part of a device\'s name, as "device:CPU:0" is.')
            if "device_type" in parts:
                raise ValueError(f"{spec!r} names more than one device. Keep one.")
            parts.update(device_type=kind, device_index=None if index == "*" else index)
        return cls(**parts)

    def parse_from_string(self, spec: str) -> "DeviceSpec":
        """A new spec. This one's parts play no role."""
        return self.from_string(spec)

    def replace(self, **kwargs: Any) -> "DeviceSpec":
        return dataclasses.replace(self, **kwargs)

    def make_merged_spec(self, dev: "DeviceSpec") -> "DeviceSpec":
        """This spec, with every part that `dev` gives in place of its own."""
        return self.replace(**{name: value for name, value in vars(dev).items() if value is not None})

    def to_string(self) -> str:
        places = {"job": self.job, "replica": self.replica, "task": self.task}
        index = "*" if self.device_index is None else self.device_index
        device = "" if self.device_type is None else f"/device:{self.device_type}:{index}"
        return "".join(f"/{name}:{value}" for name, value in places.items() if value is not None) + device

    def __repr__(self) -> str:
        return f"<DeviceSpec({', '.join(f'{name}={value}' for name, value in vars(self).items())})>"


def _device_type(name: str) -> str:
    return name.upper() if name in ("cpu", "gpu") else name
