"""Event files: TFRecord files of Event messages."""

import itertools
import os
import socket
import threading
import time
from typing import Any

from tf2jax_ctrl._base._wire.protos import Schema
from tf2jax_ctrl._library.io import gfile
from tf2jax_ctrl._library.io.records import TFRecordWriter, read_records
from tf2jax_ctrl._library.io.tensor_protos import TENSORS

EVENTS = Schema(
    __name__,
    {
        "SummaryMetadata": """
            SummaryMetadata.PluginData plugin_data = 1; string display_name = 2;
            string summary_description = 3; int32 data_class = 4""",
        "SummaryMetadata.PluginData": "string plugin_name = 1; bytes content = 2",
        "HistogramProto": """
            double min = 1; double max = 2; double num = 3; double sum = 4; double sum_squares = 5;
            repeated double bucket_limit = 6; repeated double bucket = 7""",
        "Summary": "repeated Summary.Value value = 1",
        "Summary.Image": """
            int32 height = 1; int32 width = 2; int32 colorspace = 3; bytes encoded_image_string = 4""",
        "Summary.Value": """
            string tag = 1; oneof value: float simple_value = 2; oneof value: Summary.Image image = 4;
            oneof value: HistogramProto histo = 5; oneof value: TensorProto tensor = 8;
            string node_name = 7; SummaryMetadata metadata = 9""",
        "Event": """
            double wall_time = 1; int64 step = 2; oneof what: string file_version = 3;
            oneof what: bytes graph_def = 4; oneof what: Summary summary = 5""",
    },
    uses=[TENSORS],
)
_serials = itertools.count()


class EventFile:
    """A new event file in a directory. Each event is flushed, so that none is lost if the program dies."""

    def __init__(self, logdir: Any, suffix: str) -> None:
        self._event, self._lock = EVENTS["Event"], threading.Lock()
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.{next(_serials)}"
        gfile.makedirs(logdir)
        self._records = TFRecordWriter(gfile.join(logdir, name + suffix))
        self.add(file_version="brain.Event:2")

    def add(self, **fields: Any) -> None:
        record = self._event(wall_time=time.time(), **fields).SerializeToString()
        with self._lock:
            self._records.write(record)
            self._records.flush()

    def close(self) -> None:
        with self._lock:
            self._records.close()


def summary_iterator(path: Any) -> Any:
    """Each Event of an event file."""
    return map(EVENTS["Event"].FromString, read_records(path))


__getattr__ = EVENTS.attribute
