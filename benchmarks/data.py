"""Elements a second through input pipelines, beside TensorFlow's where it is installed.

    python benchmarks/data.py [--quick]

Each figure is the best of several interleaved passes, by the clock and by the CPU time of all threads.
"""

import argparse
import importlib
import importlib.util
import time

import numpy as np

from tf2jax_ctrl import tf as ours

BATCH = 32


def pipelines(tf, count):
    """Each pipeline by name. All give `count` elements, in batches."""
    rng, tuned = np.random.default_rng(0), tf.data.AUTOTUNE
    labels = rng.integers(10, size=count)
    rows = tf.data.Dataset.from_tensor_slices((rng.normal(size=(count, 16)).astype("f"), labels))
    images = tf.data.Dataset.from_tensor_slices(
        (rng.integers(256, size=(count, 32, 32, 3), dtype="u1"), labels)
    )

    def scale(x, y):
        return tf.cast(x, tf.float32) / 255 - 0.5, y

    def augment(x, y):
        x = tf.image.random_crop(tf.image.random_flip_left_right(scale(x, y)[0]), [28, 28, 3])
        return tf.image.random_brightness(x, 0.1), y

    stages = {
        "rows: shuffle, batch": rows.shuffle(1000).batch(BATCH),
        "rows: shuffle, map, batch": rows.shuffle(1000).map(scale).batch(BATCH),
        "rows: shuffle, parallel map, batch": rows.shuffle(1000).map(scale, tuned).batch(BATCH),
        "rows: shuffle, batch, map": rows.shuffle(1000).batch(BATCH).map(scale),
        "images: shuffle, map, batch": images.shuffle(1000).map(scale, tuned).batch(BATCH),
        "images: shuffle, random augmentation, batch": images.shuffle(1000).map(augment, tuned).batch(BATCH),
    }
    return {name: dataset.prefetch(tuned) for name, dataset in stages.items()}


def seconds(dataset):
    start = time.perf_counter(), time.process_time()
    for _ in dataset:
        pass
    return time.perf_counter() - start[0], time.process_time() - start[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer elements and passes")
    count, passes = (2000, 2) if parser.parse_args().quick else (20000, 3)
    contenders = {"ours": pipelines(ours, count)}
    if importlib.util.find_spec("tensorflow"):
        contenders["TensorFlow"] = pipelines(importlib.import_module("tensorflow"), count)
    print(f"{'thousands a second (a CPU second)':46}" + "".join(f"{name:>18}" for name in contenders))
    for name in contenders["ours"]:
        times = [[seconds(each[name]) for each in contenders.values()] for _ in range(passes)]
        rates = count / 1000 / np.min(times, 0)
        print(f"{name:46}" + "".join(f"{f'{clock:.1f} ({cpu:.1f})':>18}" for clock, cpu in rates))


if __name__ == "__main__":
    main()
