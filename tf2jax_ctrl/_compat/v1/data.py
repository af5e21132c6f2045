"""The parts of `tf.compat.v1.data` that need no session."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._library.data.dataset import DatasetV2
from tf2jax_ctrl._library.data.elements import ElementLayout
from tf2jax_ctrl._library.data.iterator import Iterator


def make_one_shot_iterator(dataset: DatasetV2) -> Iterator:
    return iter(dataset)


def _of_each_spec(source: Any, read: Callable[[Any], Any]) -> Any:
    layout = ElementLayout(source.element_spec)
    return layout.structure.unflatten(map(read, layout.leaves))


def get_output_types(dataset_or_iterator: Any) -> Any:
    return _of_each_spec(dataset_or_iterator, lambda spec: getattr(spec, "dtype", spec))


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    return _of_each_spec(dataset_or_iterator, lambda spec: getattr(spec, "shape", spec))


def get_output_classes(dataset_or_iterator: Any) -> Any:
    return _of_each_spec(dataset_or_iterator, lambda spec: spec.value_type)
