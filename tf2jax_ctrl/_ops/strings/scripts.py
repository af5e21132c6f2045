"""The script that a character belongs to. RE2 knows it, and ICU numbers it."""

import functools

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.math._common import operand
from tf2jax_ctrl._ops.strings.common import computed, elementwise_op, items, shaped
from tf2jax_ctrl._ops.strings.patterns import compiled

# In the order of ICU's UScriptCode. A dash is a number that no character has.
_SCRIPTS = """
    Common Inherited Arabic Armenian Bengali Bopomofo Cherokee Coptic Cyrillic Deseret Devanagari Ethiopic
    Georgian Gothic Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Kannada Katakana Khmer Lao Latin
    Malayalam Mongolian Myanmar Ogham Old_Italic Oriya Runic Sinhala Syriac Tamil Telugu Thaana Thai Tibetan
    Canadian_Aboriginal Yi Tagalog Hanunoo Buhid Tagbanwa Braille Cypriot Limbu Linear_B Osmanya Shavian
    Tai_Le Ugaritic - Buginese Glagolitic Kharoshthi Syloti_Nagri New_Tai_Lue Tifinagh Old_Persian Balinese
    Batak - Brahmi Cham - - - - Egyptian_Hieroglyphs - - - Pahawh_Hmong Old_Hungarian - Javanese Kayah_Li -
    - Lepcha Linear_A Mandaic - Meroitic_Hieroglyphs Nko Old_Turkic Old_Permic Phags_Pa Phoenician Miao - -
    - - - - Vai - Cuneiform - - Carian - Tai_Tham Lycian Lydian Ol_Chiki Rejang Saurashtra SignWriting
    Sundanese - Meetei_Mayek Imperial_Aramaic Avestan Chakma - Kaithi Manichaean Inscriptional_Pahlavi
    Psalter_Pahlavi - Inscriptional_Parthian Samaritan Tai_Viet - - Bamum Lisu - Old_South_Arabian Bassa_Vah
    Duployan Elbasan Grantha - - Mende_Kikakui Meroitic_Cursive Old_North_Arabian Nabataean Palmyrene
    Khudawadi Warang_Citi - - Mro Nushu Sharada Sora_Sompeng Takri Tangut - Anatolian_Hieroglyphs Khojki
    Tirhuta Caucasian_Albanian Mahajani Ahom Hatran Modi Multani Pau_Cin_Hau Siddham Adlam Bhaiksuki Marchen
    Newa Osage - - - Masaram_Gondi Soyombo Zanabazar_Square Dogra Gunjala_Gondi Makasar Medefaidrin
    Hanifi_Rohingya Sogdian Old_Sogdian Elymaic Nyiakeng_Puachue_Hmong Nandinagari Wancho Chorasmian
    Dives_Akuru Khitan_Small_Script Yezidi Cypro_Minoan Old_Uyghur Tangsa Toto Vithkuqi Kawi Nag_Mundari"""
_NUMBERS = {name: number for number, name in enumerate(_SCRIPTS.split()) if name != "-"}
_PATTERN = "|".join(rf"(\p{{{name}}})" for name in _NUMBERS).encode()
_UNKNOWN, _INVALID = 103, -1


@functools.lru_cache(maxsize=1 << 16)
def _script(code: int) -> int:
    if not 0 <= code <= 0x10FFFF:
        return _INVALID
    match = compiled(_PATTERN).fullmatch(chr(code).encode(errors="surrogatepass"))
    return [*_NUMBERS.values()][match.lastindex - 1] if match else _UNKNOWN


def _scripts(codes: np.ndarray) -> np.ndarray:
    return shaped([*map(_script, items(codes))], codes.shape, dtypes.int32)


@elementwise_op("UnicodeScript")
def unicode_script(input: TensorLike, name: str | None = None) -> Tensor:
    """ICU's number for the script of each code point, or -1 for what is no code point."""
    x = operand("unicode_script", input, frozenset({"int32"}))
    return computed("unicode_script", _scripts, x, shape=x.shape, dtype=dtypes.int32)
