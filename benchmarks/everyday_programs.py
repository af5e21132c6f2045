"""Everyday models and input pipelines, written as their users write them.

Each takes a `tf`, and returns a call that gives a number. Its docstring is its row in the table.
"""

import itertools

import numpy as np

PROGRAMS = {}


def program(build):
    PROGRAMS[build.__name__] = build
    return build


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def integers(high, *shape):
    return np.random.default_rng(shape).integers(0, high, shape, np.int32)


def model_of(tf, shape, *layers):
    """Its weights are drawn by NumPy, so they are the same on both sides."""
    model = tf.keras.Sequential([tf.keras.Input(shape), *layers])
    for weight in model.trainable_weights:
        if weight.ndim > 1:
            weight.assign(floats(*weight.shape) / np.sqrt(np.prod(weight.shape[:-1])))
    return model


def cross_entropy(tf):
    return tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def training_step(tf, model, loss, x, y):
    model.compile(tf.keras.optimizers.SGD(1e-3), loss)
    return lambda: model.train_on_batch(x, y)


@program
def convnet(tf):
    """Training step of a convolutional classifier with max pooling"""
    layers = tf.keras.layers
    blocks = [(layers.Conv2D(width, 3, activation="relu"), layers.MaxPooling2D()) for width in (24, 48)]
    model = model_of(tf, (32, 32, 3), *itertools.chain(*blocks), layers.Flatten(), layers.Dense(10))
    return training_step(tf, model, cross_entropy(tf), floats(48, 32, 32, 3), integers(10, 48))


@program
def autoencoder(tf):
    """Training step of an autoencoder with transposed convolutions"""
    layers, images = tf.keras.layers, floats(32, 32, 32, 3)
    down = [layers.Conv2D(width, 3, 2, "same", activation="relu") for width in (32, 64)]
    up = [layers.Conv2DTranspose(width, 3, 2, "same", activation="tanh") for width in (32, 3)]
    return training_step(tf, model_of(tf, (32, 32, 3), *down, *up), "mse", images, images)


@program
def separable_convnet(tf):
    """Training step of depthwise separable convolutions with batch normalisation"""
    layers, stack = tf.keras.layers, []
    for width, stride in ((32, 1), (48, 2)):
        stack += [
            layers.SeparableConv2D(width, 3, stride, "same"),
            layers.BatchNormalization(),
            layers.ReLU(),
        ]
    model = model_of(tf, (40, 40, 16), *stack, layers.GlobalAveragePooling2D(), layers.Dense(10))
    return training_step(tf, model, cross_entropy(tf), floats(16, 40, 40, 16), integers(10, 16))


@program
def recurrent_classifier(tf):
    """Training steps of a GRU, on batches of new lengths"""
    layers, lengths = tf.keras.layers, itertools.count(40)
    model = model_of(tf, (None, 32), layers.GRU(64), layers.Dense(5))
    model.compile(tf.keras.optimizers.SGD(1e-3), cross_entropy(tf))
    return lambda: [model.train_on_batch(floats(32, next(lengths), 32), integers(5, 32)) for _ in range(3)][
        -1
    ]


@program
def eager_training(tf):
    """Eager training step of a multilayer perceptron"""
    layers, x, y = tf.keras.layers, floats(128, 512), integers(10, 128)
    model = model_of(tf, (512,), layers.Dense(256, "relu"), layers.Dense(256, "relu"), layers.Dense(10))
    optimizer, loss_of = tf.keras.optimizers.SGD(1e-3, 0.9), cross_entropy(tf)

    def step():
        with tf.GradientTape() as tape:
            loss = loss_of(y, model(x))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss.numpy()

    return step


@program
def next_token(tf):
    """Eager: a language model's head, and its 40 likeliest tokens"""
    embeddings, state = tf.Variable(floats(30_000, 256)), tf.constant(floats(1, 4, 256))
    return lambda: tf.math.top_k(tf.matmul(state, [embeddings], transpose_b=True), 40).values.numpy().mean()


@program
def message_passing(tf):
    """Eager: a layer of a graph network, on a graph of a new size"""
    weights, sizes = tf.constant(floats(32, 32) / 6), itertools.count(3000)

    def layer():
        nodes = next(sizes)
        senders, receivers = integers(nodes, 2, 10 * nodes)
        messages = tf.gather(tf.matmul(floats(nodes, 32), weights), senders)
        return tf.nn.relu(tf.math.unsorted_segment_mean(messages, receivers, nodes)).numpy().mean()

    return layer


@program
def image_pipeline(tf):
    """Pipeline that decodes, resizes and augments 32 JPEG images"""
    photo = tf.image.resize(128 + 40 * floats(30, 40, 3), [180, 240])
    files = [tf.io.encode_jpeg(tf.saturate_cast(photo, tf.uint8)).numpy()] * 32

    def load(number, file):
        image, seed = tf.image.resize(tf.io.decode_jpeg(file), [128, 128]), tf.stack([number, 1])
        image = tf.image.stateless_random_flip_left_right(image / 255, seed)
        return tf.image.stateless_random_contrast(image, 0.7, 1.3, seed)

    data = tf.data.Dataset.from_tensor_slices(files).enumerate().map(load).batch(16)
    return lambda: sum(batch.numpy().mean() for batch in data)


@program
def example_pipeline(tf):
    """Pipeline that parses 1,024 Examples in batches, and hashes a feature"""
    train = tf.train

    def record(number, row):
        features = {
            "measures": train.Feature(float_list=train.FloatList(value=row)),
            "city": train.Feature(bytes_list=train.BytesList(value=[b"city %d" % number])),
        }
        return train.Example(features=train.Features(feature=features)).SerializeToString()

    def parse(records):
        specs = {
            "measures": tf.io.FixedLenFeature([12], tf.float32),
            "city": tf.io.FixedLenFeature([], tf.string),
        }
        parsed = tf.io.parse_example(records, specs)
        return parsed["measures"], tf.strings.to_hash_bucket_fast(parsed["city"], 1000)

    records = list(itertools.starmap(record, enumerate(floats(1024, 12))))
    data = tf.data.Dataset.from_tensor_slices(records).batch(64).map(parse)
    return lambda: sum(x.numpy().sum() + ids.numpy().mean() for x, ids in data)
