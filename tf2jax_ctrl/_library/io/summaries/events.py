"""Event files: TFRecord files of Event messages."""

import itertools
import os
import socket
import threading
import time
from typing import Any

from tf2jax_ctrl._base._wire.protos import Schema
from tf2jax_ctrl._library.io import filesystem, paths
from tf2jax_ctrl._library.io.records import RecordIterator, TFRecordWriter
from tf2jax_ctrl._library.io.tensor_protos import TENSORS

EVENTS = Schema(
    __name__,
    {
        "SummaryMetadata": """
            SummaryMetadata.PluginData plugin_data = 1; string display_name = 2;
            string summary_description = 3; DataClass data_class = 4""",
        "DataClass": """enum DATA_CLASS_UNKNOWN = 0; DATA_CLASS_SCALAR = 1; DATA_CLASS_TENSOR = 2;
            DATA_CLASS_BLOB_SEQUENCE = 3""",
        "SummaryMetadata.PluginData": "string plugin_name = 1; bytes content = 2",
        "HistogramProto": """
            double min = 1; double max = 2; double num = 3; double sum = 4; double sum_squares = 5;
            repeated double bucket_limit = 6; repeated double bucket = 7""",
        "Summary": "repeated Summary.Value value = 1",
        "Summary.Image": """
            int32 height = 1; int32 width = 2; int32 colorspace = 3; bytes encoded_image_string = 4""",
        "Summary.Audio": """
            float sample_rate = 1; int64 num_channels = 2; int64 length_frames = 3;
            bytes encoded_audio_string = 4; string content_type = 5""",
        "Summary.Value": """
            string tag = 1; oneof value: float simple_value = 2;
            oneof value: bytes obsolete_old_style_histogram = 3; oneof value: Summary.Image image = 4;
            oneof value: HistogramProto histo = 5; oneof value: Summary.Audio audio = 6;
            oneof value: TensorProto tensor = 8; string node_name = 7; SummaryMetadata metadata = 9""",
        "LogMessage": "LogMessage.Level level = 1; string message = 2",
        "LogMessage.Level": "enum UNKNOWN = 0; DEBUGGING = 10; INFO = 20; WARN = 30; ERROR = 40; FATAL = 50",
        "SessionLog": "SessionLog.SessionStatus status = 1; string checkpoint_path = 2; string msg = 3",
        "SessionLog.SessionStatus": "enum STATUS_UNSPECIFIED = 0; START = 1; STOP = 2; CHECKPOINT = 3",
        "TaggedRunMetadata": "string tag = 1; bytes run_metadata = 2",
        "SourceMetadata": "string writer = 1",
        "Event": """
            double wall_time = 1; int64 step = 2; oneof what: string file_version = 3;
            oneof what: bytes graph_def = 4; oneof what: Summary summary = 5;
            oneof what: LogMessage log_message = 6; oneof what: SessionLog session_log = 7;
            oneof what: TaggedRunMetadata tagged_run_metadata = 8; oneof what: bytes meta_graph_def = 9;
            SourceMetadata source_metadata = 10""",
    },
    uses=[TENSORS],
)
_serials = itertools.count()


class EventFile:
    """A new event file in a directory. Each event is flushed, so that none is lost if the program dies."""

    def __init__(self, logdir: Any, suffix: str) -> None:
        self._event, self._lock = EVENTS["Event"], threading.RLock()
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.{next(_serials)}"
        filesystem.makedirs(logdir)
        self._records = TFRecordWriter(paths.join(logdir, name + suffix))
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
    """Each Event of an event file. After the end, it gives those that have been added since."""
    return map(EVENTS["Event"].FromString, RecordIterator(path))


__getattr__ = EVENTS.attribute
