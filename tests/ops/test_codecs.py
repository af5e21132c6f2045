"""Image and WAV files that other programs wrote, whole and damaged."""

import io
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image

PIXELS = np.random.RandomState(0).randint(0, 256, (6, 5, 4)).astype(np.uint8)


def saved(pixels, kind, **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, kind, **options)
    return file.getvalue()


def patched(data, at, form, *values):
    data = bytearray(data)
    struct.pack_into(form, data, at, *values)
    return bytes(data)


@pytest.mark.parametrize(("kind", "channels"), [("png", 3), ("png", 4), ("bmp", 3), ("bmp", 4), ("webp", 4)])
def test_lossless_files_give_their_pixels(tf, kind, channels):
    data = saved(PIXELS[..., :channels], kind, lossless=True, exact=True)

    for decode in (getattr(tf.io, f"decode_{kind}"), tf.io.decode_image):
        np.testing.assert_array_equal(np.squeeze(decode(data)), PIXELS[..., :channels])


def test_a_palette_gives_colours_and_its_transparency(tf):
    picture = Image.fromarray(np.uint8([[0, 1]]))
    picture.putpalette([9, 8, 7, 1, 2, 3])

    decoded = tf.io.decode_png(saved(picture, "png", transparency=1))

    assert decoded.numpy().tolist() == [[[9, 8, 7, 255], [1, 2, 3, 0]]]


def test_a_gif_gives_every_frame_or_the_first(tf):
    frames = np.stack([PIXELS[..., :3], PIXELS[::-1, :, :3]])
    data = saved(frames[0], "gif", save_all=True, append_images=[Image.fromarray(frames[1])])

    np.testing.assert_array_equal(tf.io.decode_gif(data), frames)
    np.testing.assert_array_equal(tf.io.decode_image(data, expand_animations=False), frames[0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="2 frames"):
        tf.io.decode_png(data)


def test_pillow_reads_what_is_encoded(tf):
    jpeg = tf.io.encode_jpeg(PIXELS[..., :3], progressive=True, density_unit="cm", x_density=7).numpy()
    info = Image.open(io.BytesIO(jpeg)).info

    np.testing.assert_array_equal(Image.open(io.BytesIO(tf.io.encode_png(PIXELS).numpy())), PIXELS)
    assert (info["progressive"], info["jfif_unit"], info["jfif_density"]) == (1, 2, (7, 300))


def test_a_random_quality_is_one_of_its_range(tf):
    found = {tf.image.random_jpeg_quality(PIXELS[..., :3], 10, 12).numpy().tobytes() for _ in range(40)}

    assert found == {tf.image.adjust_jpeg_quality(PIXELS[..., :3], q).numpy().tobytes() for q in (10, 11)}


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "bmp", "webp"])
def test_a_file_that_is_cut_short_is_refused(tf, kind):
    data = saved(PIXELS[..., :3], kind)

    for length in (3, 12, 30, len(data) - 40):
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.io.decode_image(data[:length])


def huge(kind):
    data = saved(PIXELS[..., :3], kind)
    if kind == "png":
        data = patched(data, 16, ">II", 60000, 60000)
        return patched(data, 29, ">I", zlib.crc32(data[12:29]))
    at, form = {"jpeg": (data.find(b"\xff\xc0") + 5, ">HH"), "gif": (6, "<HH"), "bmp": (18, "<ii")}[kind]
    return patched(data, at, form, 60000, 60000)


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "bmp"])
def test_a_header_that_claims_too_much_is_refused_before_it_is_allocated(tf, kind):
    data, decode = huge(kind), tf.io.decode_image
    tracemalloc.start()
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="claims 60000 x 60000 pixels"):
            decode(data)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("at", "form", "value", "reason"),
    [(40, "<I", 2**32 - 2, "claims"), (34, "<H", 8, "16 bits"), (20, "<H", 3, "PCM"), (22, "<H", 0, "PCM")],
)
def test_a_wav_file_of_another_kind_or_length_is_refused(tf, at, form, value, reason):
    data = tf.audio.encode_wav(tf.zeros([8, 1]), 8000).numpy()

    with pytest.raises(tf.errors.InvalidArgumentError, match=reason):
        tf.audio.decode_wav(patched(data, at, form, value))


def test_a_wav_file_may_have_a_careless_total_size_and_odd_chunks(tf):
    data = tf.audio.encode_wav([[0.5], [-0.25]], 8000).numpy()
    odd = [data[:36] + b"LIST\3\0\0\0abc" + padding + data[36:] for padding in (b"", b"\0")]

    for file in (patched(data, 4, "<I", 0), patched(data, 4, "<I", 4), *odd):
        assert tf.audio.decode_wav(file).audio.numpy().tolist() == [[0.5], [-0.25]]
    with pytest.raises(tf.errors.InvalidArgumentError):  # and not an empty sound
        tf.audio.decode_wav(patched(data, 40, "<I", 0))


def with_chunk(data, kind, content, error=0):
    checksum = zlib.crc32(kind + content) ^ error
    return data[:33] + struct.pack(f">I4s{len(content)}sI", len(content), kind, content, checksum) + data[33:]


# From here on, the expected pixels are those of TensorFlow 2.22.
@pytest.mark.parametrize(
    ("chunk", "grey", "deep_grey"),
    [
        ((b"sRGB", b"\0"), [147, 95, 99], [36824, 23761, 24750]),
        ((b"gAMA", struct.pack(">I", 70_000)), [109, 56, 99], [27380, 13946, 24750]),
        ((b"sRGB", b"\0", 1), [76, 29, 99], [19060, 7270, 24750]),
        ((b"zTXt", b"log\0\0" + zlib.compress(bytes(2_000_000))), [76, 29, 99], [19060, 7270, 24750]),
    ],
    ids=["sRGB", "gamma", "a damaged note", "a long note"],
)
def test_grey_from_a_png_follows_its_gamma(tf, chunk, grey, deep_grey):
    colours = np.uint8([[[255, 0, 0], [0, 0, 255], [99, 99, 99]]])
    for pixels, expected in ((colours, grey), (colours * np.uint16(250), deep_grey)):
        data = with_chunk(tf.io.encode_png(pixels).numpy(), *chunk)
        assert tf.io.decode_png(data, 1, tf.as_dtype(pixels.dtype)).numpy().ravel().tolist() == expected


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ({}, [144, 77, 130, 120, 97, 117, 101, 162, 120]),
        (
            {"fancy_upscaling": False, "dct_method": "INTEGER_ACCURATE"},
            [152, 72, 131, 157, 77, 136, 71, 182, 105],
        ),
    ],
)
def test_a_jpeg_gives_tensorflows_pixels_also_past_a_careless_header(tf, options, row):
    data = tf.io.encode_jpeg(PIXELS[..., :3]).numpy()

    for file in (data, data[:20] + b"junk" + data[20:], data[:-2] + bytes(20) + data[-2:]):
        assert tf.io.decode_jpeg(file, **options).numpy()[2, :3].ravel().tolist() == row


def test_a_jpeg_that_is_cut_short_can_be_recovered(tf):
    data = tf.io.encode_jpeg(np.tile(PIXELS[..., :1], (12, 4, 1))).numpy()

    recovered = tf.io.decode_jpeg(data[: len(data) // 2], try_recover_truncated=True).numpy()

    np.testing.assert_array_equal(recovered[:8], tf.io.decode_jpeg(data)[:8])
    assert (recovered[-8:] == 128).all()


def test_gif_frames_are_never_cleared_and_whole_ones_survive_a_cut(tf, caplog):
    frames = [Image.fromarray(np.uint8([row])) for row in ([1, 0, 0], [0, 2, 0], [0, 0, 1])]
    for frame in frames:
        frame.putpalette([9, 9, 9, 50, 0, 0, 70, 0, 0])
    data = saved(frames[0], "gif", save_all=True, append_images=frames[1:], disposal=2, transparency=0)

    whole, cut = (tf.io.decode_gif(file).numpy()[:, 0, :, 0].tolist() for file in (data, data[:-3]))

    assert whole == [[50, 0, 0], [50, 70, 0], [50, 70, 50]]
    assert cut == whole[:2] and "cut short" in caplog.text
