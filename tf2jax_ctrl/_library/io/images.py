"""The ops that decode and encode images. They run on the host."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.io import gif, jpeg, pictures, png
from tf2jax_ctrl._library.io.pictures import refusal
from tf2jax_ctrl._ops.image import augmentation
from tf2jax_ctrl._ops.image.arguments import as_images, require, require_rank
from tf2jax_ctrl._ops.image.colour import convert_image_dtype
from tf2jax_ctrl._ops.math._common import INDEX, operand, result_dtype

_STRING, _UINT8 = frozenset({"string"}), frozenset({"uint8"})
_PNG_DTYPES = frozenset({"uint8", "uint16"})
_USUAL = jpeg.Options()
_FILE = TensorSpec([], dtypes.string)


def file_contents(op: str, contents: TensorLike) -> Tensor:
    contents = operand(op, contents, _STRING)
    if contents.shape.rank:
        raise invalid_argument(
            f"{op} takes the bytes of one file, not shape {contents.shape}. Use tf.map_fn."
        )
    return contents


def _read(
    op: str, read: Callable[..., Any], contents: TensorLike, shape: Any, dtype: Any, *more: Tensor
) -> Tensor:
    inputs, spec = [file_contents(op, contents), *more], TensorSpec(shape, dtype)
    return on_host(op, lambda data, *rest: [read(data.item(), *rest)], inputs, [spec])[0]


def _channels(op: str, channels: int | None, allowed: Sequence[int] = (0, 1, 3, 4)) -> int:
    if (channels or 0) not in allowed:
        raise refusal(f"{op}: channels must be one of {list(allowed)}, not {channels}.")
    return int(channels or 0)


def _decode(
    data: bytes, channels: int, dtype: dtypes.DType, every: bool, options: jpeg.Options = _USUAL
) -> np.ndarray:
    """A file of any format. Only where `every` frame is wanted has an animation an axis for them."""
    match kind := pictures.kind_of(data):
        case "Jpeg":
            pixels = jpeg.decode(data, channels, options)
        case "Png":
            pixels = png.decode(data, channels, dtype is not dtypes.uint8)
        case "Bmp":
            pixels = pictures.decode_bmp(data, channels)
        case _:
            decode = gif.decode if kind == "Gif" else pictures.decode_webp
            pixels = decode(data, channels, every)[slice(None) if every else 0]
    if dtype is dtypes.uint8:
        return pixels
    if pixels.dtype == np.uint8 and (kind == "Png" or dtype is dtypes.uint16):
        # TensorFlow stretches a PNG's bytes to the whole range, and shifts those of the others.
        pixels = pixels.astype(np.uint16) * (257 if kind == "Png" else 256)
    return pixels if dtype is dtypes.uint16 else pixels * np.float32(1 / np.iinfo(pixels.dtype).max)


def _still(
    op: str, contents: TensorLike, channels: int, dtype: dtypes.DType, options: jpeg.Options = _USUAL
) -> Tensor:
    """As in TensorFlow, an op for one format also takes a single image in another."""
    channels = _channels(op, channels)

    def read(data: bytes) -> np.ndarray:
        pixels = _decode(data, channels, dtype, True, options)
        if pixels.ndim == 4 and len(pixels) > 1:
            raise refusal(f"{op} was given an animation of {len(pixels)} frames. Use decode_image.")
        return pixels.reshape(pixels.shape[-3:])

    return _read(op, read, contents, [None, None, channels or None], dtype)


def _jpeg_options(op: str, ratio: int, fancy: bool, recover: bool, dct_method: str) -> jpeg.Options:
    if ratio not in (1, 2, 4, 8):
        raise refusal(f"{op}: the ratio must be 1, 2, 4 or 8, not {ratio}.")
    if dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise refusal(f'{op}: dct_method must be "INTEGER_FAST" or "INTEGER_ACCURATE", not {dct_method!r}.')
    return jpeg.Options(ratio, bool(fancy), dct_method != "INTEGER_ACCURATE", bool(recover))


@operation("io.decode_jpeg", shape=FROM_PARTS, tf="DecodeJpeg")
def decode_jpeg(
    contents: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """A uint8 image, `ratio` times smaller. 0 channels stands for those of the file.

    The missing part of a recovered file is grey. As in TensorFlow, `acceptable_fraction` has no effect.
    """
    options = _jpeg_options("decode_jpeg", ratio, fancy_upscaling, try_recover_truncated, dct_method)
    return _still("decode_jpeg", contents, channels, dtypes.uint8, options)


def decode_and_crop_jpeg(
    contents: TensorLike,
    crop_window: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The part `[y, x, height, width]` of what `decode_jpeg` gives."""
    op = "decode_and_crop_jpeg"
    options = _jpeg_options(op, ratio, fancy_upscaling, try_recover_truncated, dct_method)

    def read(data: bytes, window: np.ndarray) -> np.ndarray:
        pixels = jpeg.decode(data, channels, options)
        start, size = window[:2], window[2:]
        if window.shape != (4,) or min(*start, *size - 1, *pixels.shape[:2] - (start + size)) < 0:
            raise refusal(f"{op}: the window {window} is not inside an image of shape {pixels.shape}.")
        return pixels[start[0] :, start[1] :][: size[0], : size[1]]

    window = convert_to_tensor(crop_window, dtypes.int32)
    require_rank(op, "crop_window", window, 1)
    known = static_value(window) if window.shape == [4] else None
    size = [None, None] if known is None or known.min() < 0 else known[2:].tolist()
    return _read(op, read, contents, [*size, channels or None], dtypes.uint8, window)


@operation("io.decode_png", shape=FROM_PARTS, tf="DecodePng")
def decode_png(
    contents: TensorLike, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """A uint8 or uint16 image. 0 channels stands for those of the file."""
    return _still("decode_png", contents, channels, result_dtype("decode_png", dtype, _PNG_DTYPES))


def decode_bmp(contents: TensorLike, channels: int = 0, name: str | None = None) -> Tensor:
    """A uint8 image. 0 channels stands for those of the file."""
    return _still("decode_bmp", contents, channels, dtypes.uint8)


def _animation(op: str, contents: TensorLike, channels: int) -> Tensor:
    def read(data: bytes) -> np.ndarray:
        return np.array(_decode(data, channels, dtypes.uint8, True), ndmin=4, copy=None)

    return _read(op, read, contents, [None, None, None, channels or None], dtypes.uint8)


def decode_gif(contents: TensorLike, name: str | None = None) -> Tensor:
    """The frames, as `[frames, height, width, 3]`."""
    return _animation("decode_gif", contents, 3)


def decode_webp(
    contents: TensorLike, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """The frames, as `[frames, height, width, channels]`."""
    result_dtype("decode_webp", dtype, _UINT8)
    return _animation("decode_webp", contents, _channels("decode_webp", channels, (0, 3, 4)))


@operation("io.decode_image", shape=FROM_PARTS, tf="DecodeImage")
def decode_image(
    contents: TensorLike,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """An image in any of the formats. With `expand_animations`, GIF and WebP have an axis of frames."""
    count, dtype = _channels("decode_image", channels), dtypes.as_dtype(dtype)
    direct = dtype if dtype in (dtypes.uint8, dtypes.float32) else dtypes.uint16
    shape = None if expand_animations else [None, None, count or None]
    image = _read(
        "decode_image", lambda data: _decode(data, count, direct, expand_animations), contents, shape, direct
    )
    return convert_image_dtype(image, dtype)


def extract_jpeg_shape(
    contents: TensorLike, output_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """`[height, width, channels]`, from the header alone."""
    op = "extract_jpeg_shape"
    return _read(op, jpeg.shape, contents, [3], result_dtype(op, output_type, INDEX))


def is_jpeg(contents: TensorLike, name: str | None = None) -> Tensor:
    """Whether each string starts as a JPEG file does."""
    contents = operand("is_jpeg", contents, _STRING)
    test = np.vectorize(lambda data: data.startswith(b"\xff\xd8\xff"), [bool])
    return on_host("is_jpeg", lambda data: [test(data)], [contents], [TensorSpec(contents.shape, bool)])[0]


def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Tensor:
    """A file for each uint8 or uint16 image. `compression` is zlib's level."""
    image = operand("encode_png", as_images("encode_png", image, None), _PNG_DTYPES)

    def write(pixels: np.ndarray) -> list[np.ndarray]:
        files = [png.encode(each, compression) for each in pixels.reshape(-1, *pixels.shape[-3:])]
        return [text.from_items(files, pixels.shape[:-3])]

    return on_host("encode_png", write, [image], [TensorSpec(image.shape[:-3], dtypes.string)])[0]


def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """The file for a uint8 image of 1 or 3 channels."""
    op = "encode_jpeg"
    image = operand(op, convert_to_tensor(image, dtype_hint=dtypes.uint8), _UINT8)
    require_rank(op, "the image", image, 3)
    if density_unit not in ("in", "cm"):
        raise invalid_argument(f'{op}: density_unit must be "in" or "cm", not {density_unit!r}.')
    options = {
        "progressive": progressive,
        "optimize": optimize_size,
        "subsampling": "4:2:0" if chroma_downsampling else "4:4:4",
        "dpi": (x_density, y_density),
        "xmp": text.array(xmp_metadata).item(),
    }

    def write(pixels: np.ndarray) -> list[bytes]:
        if format not in ("", "grayscale" if pixels.shape[-1] == 1 else "rgb"):
            raise refusal(f"{op}: the format {format!r} does not fit an image of shape {pixels.shape}.")
        return [jpeg.encode(pixels, quality, density_unit == "cm", **options)]

    return on_host(op, write, [image], [_FILE])[0]


def adjust_jpeg_quality(
    image: TensorLike, jpeg_quality: TensorLike, dct_method: str = "", name: str | None = None
) -> Tensor:
    """The image as it comes back from a JPEG file of this quality."""
    op, image = "adjust_jpeg_quality", convert_to_tensor(image)
    require_rank(op, "the image", image, 3)
    options = _jpeg_options(op, 1, True, False, dct_method)

    def round_trip(pixels: np.ndarray, quality: np.ndarray) -> list[np.ndarray]:
        return [jpeg.decode(jpeg.encode(pixels, int(quality)), 0, options)]

    inputs = [convert_image_dtype(image, dtypes.uint8, True), convert_to_tensor(jpeg_quality, dtypes.int32)]
    (result,) = on_host(op, round_trip, inputs, [TensorSpec(image.shape, dtypes.uint8)])
    return convert_image_dtype(result, image.dtype, True)


def _random_quality(image: TensorLike, low: int, high: int, draw: augmentation.Draw) -> Tensor:
    require((low >= 0) & (low < high) & (high <= 100), "A random JPEG quality needs 0 <= min < max <= 100.")
    return adjust_jpeg_quality(image, draw([], minval=low, maxval=high, dtype=dtypes.int32))


def random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """`adjust_jpeg_quality` by one number in `[min_jpeg_quality, max_jpeg_quality)`."""
    return _random_quality(image, min_jpeg_quality, max_jpeg_quality, augmentation.stateful(seed))


def stateless_random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: TensorLike
) -> Tensor:
    """`random_jpeg_quality`, decided by two integers."""
    return _random_quality(image, min_jpeg_quality, max_jpeg_quality, augmentation.stateless(seed))
