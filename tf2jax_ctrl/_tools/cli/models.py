"""`check` of a SavedModel: its signatures, and the ops that it needs and that are not provided."""

import json
from collections.abc import Iterator
from typing import Any

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._library.saved_model.entries import contains_saved_model as is_model

__all__ = ["check", "is_model"]


def _described(specs: Any) -> dict[str, str]:
    named = specs if isinstance(specs, dict) else dict(enumerate(nest.flatten(specs)))
    return {
        str(key): f"{x.dtype.name}{x.shape}" if isinstance(x, TensorSpec) else repr(x)
        for key, x in named.items()
    }


def _graph_report(reader: Any, tags: list[str]) -> dict[str, Any]:
    """It reads the graph alone, and runs nothing."""
    signatures = {
        key: {"inputs": _described(trace.inputs[1] or trace.inputs[0]), "outputs": _described(trace.outputs)}
        for key, trace in reader.signatures().items()
    }
    needs = {name: trace.lacks for name, trace in reader.entry_points().items()}
    needs["(loading)"] = set().union(*(trace.lacks for trace in reader.initializers()))
    missing = {name: sorted(ops) for name, ops in needs.items() if ops}
    return {"tags": tags, "signatures": signatures, "missing": missing}


def _report(path: str) -> dict[str, Any]:
    from tf2jax_ctrl._library.saved_model.folders import Folder, reporting_damage
    from tf2jax_ctrl._library.saved_model.loading import reader_for

    try:
        with reporting_damage():
            folder = Folder(path)
            metas = folder.message().meta_graphs
            graphs = [_graph_report(reader_for(folder, x), list(x.meta_info_def.tags)) for x in metas]
    except (OSError, ImportError, TypeError, ValueError, _errors.OpError) as error:
        return {"path": path, "graphs": [], "error": str(error)}
    return {"path": path, "graphs": graphs, "error": None}


def _lines(report: dict[str, Any]) -> Iterator[str]:
    if report["error"]:
        yield f"{report['path']}: cannot be read: {report['error']}"
    for graph in report["graphs"]:
        yield f"{report['path']}: SavedModel with tags {', '.join(graph['tags'])}"
        for key, sides in graph["signatures"].items():
            inputs, outputs = (", ".join(map(": ".join, side.items())) for side in sides.values())
            yield f"  {key}({inputs}) -> {outputs}"
        for name, ops in graph["missing"].items():
            yield f"  {name} lacks {', '.join(ops)}"
        lacking = sorted({op for ops in graph["missing"].values() for op in ops})
        yield f"Missing: {', '.join(lacking)}" if lacking else "Every op that it needs is provided"


def check(paths: list[str], *, as_json: bool) -> int:
    """Prints the report, and returns the exit code."""
    reports = list(map(_report, paths))
    lines = (
        [json.dumps({"models": reports}, indent=2)] if as_json else [x for r in reports for x in _lines(r)]
    )
    # The names come from a file, so they must not be able to command the terminal.
    print(*(x if as_json else x.encode("unicode_escape").decode() for x in lines), sep="\n")
    return int(any(r["error"] or any(graph["missing"] for graph in r["graphs"]) for r in reports))
