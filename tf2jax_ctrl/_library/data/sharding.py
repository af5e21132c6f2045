"""One worker's share of a pipeline, as `auto_shard_policy` asks for it."""

import dataclasses

from tf2jax_ctrl._library.data.base import invalid
from tf2jax_ctrl._library.data.caching import in_memory
from tf2jax_ctrl._library.data.options import AutoShardPolicy
from tf2jax_ctrl._library.data.pipeline import INFINITE, UNKNOWN, Pipeline
from tf2jax_ctrl._library.data.sequencing import sharded

_KEEPS_BATCHES = {
    "cache",
    "filter",
    "prefetch",
    "repeat",
    "endless repeat",
    "shard",
    "shuffle",
    "skip",
    "take",
}


def strided(source: Pipeline, workers: int, worker: int) -> Pipeline:
    return source if workers == 1 else sharded(source, workers, worker)


def batch_size_of(pipeline: Pipeline) -> int | None:
    """That of its full batches, where no later stage may have changed it."""
    while pipeline.name in _KEEPS_BATCHES:
        pipeline = pipeline.sources[0]
    return pipeline.batch_size


def share_of(pipeline: Pipeline, policy: AutoShardPolicy, workers: int, worker: int) -> Pipeline | None:
    """What the worker reads, or None if it must read all and keep some rows of each batch."""
    if policy is AutoShardPolicy.OFF:
        return pipeline
    share = None if policy is AutoShardPolicy.DATA else _by_file(pipeline, workers, worker)
    if share is None and policy is AutoShardPolicy.FILE:
        raise invalid(
            "The dataset cannot be sharded by file, since it does not come from files alone, or is cached in "
            "a file. Set its auto_shard_policy to DATA."
        )
    return pipeline if share is not None and workers == 1 else share


def _reading(stage: Pipeline, sources: list[Pipeline]) -> Pipeline:
    """The stage, with other sources."""
    if stage.name == "assert_cardinality":  # it is true only of the whole
        return sources[0]
    if stage.name == "cache":
        return in_memory(sources[0])
    return dataclasses.replace(stage, sources=sources, size=INFINITE if stage.size == INFINITE else UNKNOWN)


def _by_file(stage: Pipeline, workers: int, worker: int) -> Pipeline | None:
    if stage.opens_files:
        return _reading(stage, [_some_names(stage.sources[0], workers, worker)])
    if not stage.sources or stage.name == "cache in a file" or hasattr(stage, "elements"):
        return None
    if len(stage.sources) > 1 and stage.name != "concatenate":  # the sources' files need not pair up
        return None
    shares = [_by_file(source, workers, worker) for source in stage.sources]
    return None if None in shares else _reading(stage, [x for x in shares if x is not None])


def _some_names(names: Pipeline, workers: int, worker: int) -> Pipeline:
    """Each worker may shuffle in its own way, so the names are shared out before any shuffle."""
    if len(names.sources) == 1 and any(stage.name == "shuffle" for stage in names.stages()):
        return _reading(names, [_some_names(names.sources[0], workers, worker)])
    if 0 <= names.size < workers and workers > 1:
        raise invalid(
            f"There are {names.size} files for {workers} workers, so some would get no data. Write more "
            "files, or set the dataset's auto_shard_policy to DATA."
        )
    return strided(names, workers, worker)
