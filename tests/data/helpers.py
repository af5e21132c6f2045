"""The names that rows use besides `tf`, `np`, `D` (Dataset), `R` (Dataset.range) and `X` (experimental)."""

import gzip
import zlib


class Names:
    def __init__(self, tf, folder):
        def generated(values, *spec):
            return tf.data.Dataset.from_generator(lambda: iter(values), output_signature=tf.TensorSpec(*spec))

        def uneven(*lengths):
            return tf.data.Dataset.from_tensor_slices(list(lengths)).map(lambda n: tf.range(1, n + 1))

        def failing(count, *bad):
            """A range in which making each of the `bad` elements raises InvalidArgumentError."""
            table = tf.constant([9 if at in bad else 0 for at in range(count)])
            return tf.data.Dataset.range(count).map(lambda i: i + tf.gather(tf.zeros(1, i.dtype), table[i]))

        def seeded(seed, make):
            tf.random.set_seed(seed)
            return make()

        def file(content, name="a", packed=None):
            pack = {None: bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}[packed]
            (folder / name).write_bytes(pack(content))
            return str(folder / name)

        def records(items, packed=None):
            with tf.io.TFRecordWriter(str(folder / "records"), packed) as writer:
                for item in items:
                    writer.write(item)
            return str(folder / "records")

        def examples(count):
            made = [tf.train.Example() for _ in range(count)]
            for n, example in enumerate(made):
                example.features.feature["n"].int64_list.value.append(n)
                example.features.feature["tags"].bytes_list.value.extend([b"t"] * n)
            return records([example.SerializeToString() for example in made])

        self.FEATURES = {"n": tf.io.FixedLenFeature([], tf.int64), "tags": tf.io.VarLenFeature(tf.string)}
        self.records, self.examples = records, examples
        self.generated, self.uneven, self.failing = generated, uneven, failing
        self.seeded, self.file, self.folder = seeded, file, str(folder)
        self.unsized = lambda count: tf.data.Dataset.range(count).filter(lambda x: True)
