"""The arrays that rows of the op table name.

A name is in `NAMED` or `TEXTS`, or a letter and a shape: `r2x3`, `s2x3` and `t2x3` are three different
arrays of normal floats, and `n2x3` holds small integers. A suffix changes the dtype, as in `x_f64`.
"""

import re
import zlib

import ml_dtypes
import numpy as np

from tests.ops.texts import TEXTS

nan, inf = np.nan, np.inf
DTYPES = {
    **{f"{kind[0]}{bits}": np.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "b": np.dtype(bool),
}
NAMED = {
    # Floats: of both signs, positive, and in (0, 1).
    "x": [[0.3, -1.2, 2.1], [-0.7, 1.6, 0.9]],
    "y": [1.4, -0.6, 0.8],
    "p": [0.4, 1.7, 3.2],
    "q": [2.3, 0.6, 1.2],
    "u": [0.15, 0.6, 0.85],
    "a": 1.5,
    # Edges, alone and in pairs.
    "e": [nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 6.0, 50.0],
    "e1": [0.0, 0.0, 1.0, 2.0, -2.0, -7.0, 7.0, nan, 1.0, inf, 1.0, inf, 0.0, -inf],
    "e2": [0.0, 2.0, 0.0, 2.0, 0.5, 2.0, -2.0, 1.0, nan, 2.0, inf, inf, inf, 0.0],
    "kinks": [-6.0, -1.0, 0.0, 1.0, 6.0, 30.0],
    "ties": [[1.0, 3.0, 3.0], [0.0, 0.0, -2.0], [2.0, 0.0, 2.0]],
    "holes": [[1.0, nan, 3.0], [-inf, 0.0, 2.0], [inf, 1.0, -1.0], [-inf, -inf, -inf]],
    "zeros": [[0.0, 0.0, 0.0], [0.0, 3.0, -4.0]],
    "probs": [[0.2, 0.5, 0.3], [0.0, 1.0, 0.0]],
    # Integers and bools.
    "i": [[7, -7, 0], [3, -4, 100]],
    "j": [2, -3, 5],
    "k": 1,
    "at": [2, 0, 2],
    "at2": [[1, 0], [2, 2]],
    "points": [[1, 2], [0, 0], [1, 2]],
    "perm": [2, 0, 1],
    "ids": [0, 0, 2],
    "far": [0, 7, 1],
    "lens": [2, 0, 3, 1],
    "cells": [[0, 1], [0, 3], [2, 0], [2, 2]],
    "m": [[True, False, True], [False, False, True]],
    "mask": [True, False, True],
    # Matrices.
    "square": [[2.0, -1.0, 0.5], [0.3, 1.5, -0.7], [4.0, 0.2, 1.1]],
    "spd": [[4.0, 1.0, 0.5], [1.0, 3.0, -0.2], [0.5, -0.2, 2.0]],
    "singular": [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [0.0, 1.0, 1.0]],
    "bands": [[0.5, -0.4, 0.3, 0.7], [3.0, 2.5, 4.0, 2.0], [0.2, 1.0, -0.8, 0.6]],
}


def array(name):
    """The array of this name, or None if there is none."""
    if name in TEXTS:
        return np.array(TEXTS[name], object)
    stem, _, suffix = name.partition("_")
    if stem in NAMED:
        values = np.array(NAMED[stem])
    elif re.fullmatch(r"[rstn]\d+(x\d+)*", stem):
        draw, shape = np.random.RandomState(zlib.crc32(stem.encode())), [*map(int, stem[1:].split("x"))]
        values = draw.randint(-4, 9, shape) if stem[0] == "n" else draw.normal(size=shape).round(3)
    else:
        return None
    dtype = DTYPES[suffix or {"f": "f32", "i": "i32", "b": "b"}[values.dtype.kind]]
    if dtype.kind == "c":
        values = values + 0.3j * np.cos(np.arange(values.size)).reshape(values.shape)
    return np.asarray(np.abs(values) if dtype.kind == "u" else values).astype(dtype)
