"""The private way of saving a SavedModel, by which Keras 2 learns the node of each of its layers."""

from typing import Any

from tf2jax_ctrl._compat.private.tracking import ByIdentity, ObjectGraphView
from tf2jax_ctrl._library.saved_model import saving, views


def save_and_return_nodes(
    obj: Any, export_dir: Any, signatures: Any = None, options: Any = None
) -> tuple[list[Any], ByIdentity]:
    """`tf.saved_model.save`. Gives the object of each node, and the references that lead to each object."""
    saved = saving.save_objects(obj, export_dir, signatures, options)
    sources = [x._self_source if isinstance(x, views.View) else x for x in saved]
    paths = ObjectGraphView(saved[0]).breadth_first_traversal()[1]
    return sources, ByIdentity({id(source): paths.get(id(x), ()) for source, x in zip(sources, saved)})
