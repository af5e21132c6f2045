"""Records what real TensorFlow saves and answers: `python -m tests.saved_model.record`."""

import os
import shutil

from tests.ops import table
from tests.ops.record import answer
from tests.saved_model import raw_table
from tests.saved_model.subjects import SUBJECTS

RECORDED = raw_table.HERE / "recorded"


def described(tf, results):
    return table.describe([tf.convert_to_tensor(x) for x in tf.nest.flatten(results)])


def main():
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", CUDA_VISIBLE_DEVICES="")
    import tensorflow as tf

    shutil.rmtree(RECORDED, ignore_errors=True)
    for name, subject in SUBJECTS.items():
        subject.save(tf, str(RECORDED / name))
        (RECORDED / name / "fingerprint.pb").unlink(missing_ok=True)
        (RECORDED / f"{name}.txt").write_text(described(tf, subject.use(tf, str(RECORDED / name))) + "\n")
    rows = raw_table.rows()
    raw_table.ANSWERS.write_text("".join("\t".join([x.text, *answer(tf, x)]) + "\n" for x in rows), "utf-8")
    names = sorted({name for row in rows for name in row.ops})
    lines = [f"{name}\t{raw_table.parameters(getattr(tf.raw_ops, name))}\n" for name in names]
    raw_table.SIGNATURES.write_text("".join(lines))


if __name__ == "__main__":
    main()
