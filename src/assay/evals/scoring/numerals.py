"""Finds the last number in a text, as people and models write numbers."""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import prod
from typing import NamedTuple

_LONGEST = 1_000
"""Characters in a number. Python refuses to convert much longer ones."""

_SIGNS = str.maketrans({"−": "-", "–": "-", "‑": "-", "⁄": "/", "٫": ".", "٬": ",", "٪": "%", "’": "'"})
_SCALE_WORDS = {
    "dozen": 12,
    "hundred": 100,
    "thousand|grand": 10**3,
    "lakhs?": 10**5,
    "million|mil|mn": 10**6,
    "crores?": 10**7,
    "billion|bn": 10**9,
    "trillion|tn": 10**12,
}
_SCALES_IN_OTHER_SCRIPTS = {
    "百": 100,
    "千|พัน|हज\u093c?ार|ألف|آلاف": 10**3,
    "万|萬|หมื่น": 10**4,
    "แสน|लाख": 10**5,
    "ล้าน|مليون|ملايين": 10**6,
    "करोड": 10**7,
    "亿|億": 10**8,
    "مليار": 10**9,
}
_OTHER_SCALE = "|".join(_SCALES_IN_OTHER_SCRIPTS)
_SCALES = _SCALE_WORDS | _SCALES_IN_OTHER_SCRIPTS | {"k": 10**3, "mm?": 10**6, "b": 10**9, "t": 10**12}
_PLAIN = r"-?\d[\d,.]*"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\{([,.])\}", r"\1"),  # 1{,}000
        (r"\\[,;: ]|[\u00a0\u2009\u202f]", "\u2009"),  # Every narrow space may separate thousands.
        (r"(?<=[a-zA-Z])(?=\\|\*\*)", " "),  # Keeps a word apart from the number that markup wraps.
        (r"\\!|\\(?=[%$])|\\(?:left|right)\b|\*\*|`", ""),
        (r"(?<=[{=]) ?- (?=\d)|\bnegative (?=\d)", " -"),
        (r"(?<=\d)(?=[¼-¾⅐-⅞])|(?<=\d)\s?(?=\\[dtc]?frac\{\d+\}\{\d+\})", " "),  # 2½ is 2 1/2, not 21/2.
        (rf"\\[dtc]?frac\s*\{{\s*({_PLAIN})\s*\}}\s*\{{\s*({_PLAIN})\s*\}}", r"\1/\2"),
        (r"\\[dtc]?frac\s*(\d)\s*(\d)", r"\1/\2"),
        (r"\\(?:text[a-z]*|math[a-z]+|mbox|boxed)\s*\{([^{}]*)\}", r"\1"),
        (r"\b(?:USD|EUR|GBP) ?(?=-?\d)", " $"),
        (r"(\\[a-z]+|Rs\.?|(?<![a-zA-Z])x)(?=-?\d)", r"\1 "),  # Unlike CO2, Rs2 holds a number.
        (r"[⁻⁰¹²³⁴-⁹]+", r"^\g<0>"),  # Or normalising would turn 10² into 102.
        (r"[₀-₉]+", ""),
        (r"(?<=[a-z\d.])(?:\[\d+\])+", ""),  # A citation, as in "42.[1]".
    ]
]
_POWER = r"\^[{(]?[-+]?\d+[})]?"
_NUMBER = re.compile(
    rf"""
    [a-zA-Z)}}](?:{_POWER}|_\{{?\d+) | [a-zA-Z]\d+(?![\d.,]\d)   # The 2 of cm^2, x_2 or CO2 is not a number.
    | (?P<minus>(?<![\da-zA-Z)\]%-])-)? (?P<currency>[$€£¥₹])?
      (?: (?P<whole>\d+)[ ](?=\d{{1,3}}/\d) )?
      (?P<digits>
          [1-9]\d{{0,2}} (?: (?:,\d{{3}})+ | (?:,\d\d)+,\d{{3}} | (?:['\u2009 ]\d{{3}})+ ) (?!\d) (?:\.\d+)?
        | \d+(?:\.\d+)?
        | (?<![a-zA-Z.)])\.\d+ )
      (?: /(?P<below>-?\d+(?:,\d{{3}})*(?:\.\d+)?) )?
      (?: (?:[eE]|\s?(?:[x×*·]|\\times|\\cdot)\s?10\^[{{(]?) (?P<tens>[-+]?\d+) | (?P<power>{_POWER}) )?
      (?: (?P<percent>\s?(?:%|per\s?cent\b))
        | (?P<scale> (?:[\s\u2009-]*(?i:{"|".join(_SCALE_WORDS)})\b | \s?(?:{_OTHER_SCALE}))+
                   | (?(currency) \s?(?i:[kbt]|mm?) | [kKMB] )\b(?!-) ) )?  # $40m has a scale, but 40m has a unit.
    """,
    re.VERBOSE | re.ASCII,
)
_DECIMAL_COMMA = re.compile(
    r"(?<![\d,.(\[{])(\d{1,3}(?:[.\u2009 ]\d{3}){1,9}|\d+),(\d{1,2}|\d{4,}|(?<=\b0,)\d{3})(?!\d|[,.]\d)"
)
"""As in 3,5 or 1.234,56; but not in 1,234, in the list 1,2,3 or in the point (3,5)."""
_TERM = rf"\d[\d,]{{0,8}} ?(?:{_OTHER_SCALE}){{1,2}}\u093c?"
_SUM_OF_SCALES = re.compile(rf"(?<![\d.,兆]){_TERM}(?: ?{_TERM}|\d[\d,]{{0,7}}\d){{1,8}}+(?![\d十]|\.\d)")
"""As in 3万5千, 3万5000 or 2 लाख 50 हज़ार; but not in 3万5, which is 35,000 in Chinese and 30,005 in Japanese."""
_MAY_HAVE_A_DIGIT = re.compile(r"[0-9]|[^\0-\x7f]")
_INSIDE_A_FORMULA = re.compile(r"(?:(?:sqrt|√)[ {(\[]*|\}\{|(?:[π})]|\\pi) ?/ ?|\d[百千万萬亿億兆]+零?)$")
_FORMULA_GOES_ON = re.compile(r"\s?(?:\\pi\b|π|\\sqrt|√|\}\{)")


class Number(NamedTuple):
    value: Fraction
    written: str
    scale: Fraction
    """What a percent sign, a word such as "million" or the k of "45k" multiplies the value by."""


@lru_cache(maxsize=16)  # A row's target is read once for each candidate.
def last_number(text: str) -> Number | None:
    """None if there is no number, or the last is 1/0 or part of a formula such as √2. An earlier one is never used."""
    for line in reversed(text.splitlines()):
        matches = _NUMBER.finditer(_plain(line)) if _MAY_HAVE_A_DIGIT.search(line) else ()
        if found := [match for match in matches if match["digits"]]:
            return _number(found[-1])
    return None


def _number(last: re.Match[str]) -> Number | None:
    text = last.string
    if len(last[0]) > _LONGEST:
        return None
    if _INSIDE_A_FORMULA.search(text[: last.start()][-20:]) or _FORMULA_GOES_ON.match(text, last.end()):
        return None
    words = re.findall(f"[a-z]+|{_OTHER_SCALE}", (last["scale"] or "").lower())
    scale = Fraction(prod(map(_factor, words)), 100 if last["percent"] else 1)
    try:
        return Number(_value(last), last[0].strip(), scale)
    except (ZeroDivisionError, OverflowError, ValueError):
        return None


def _factor(word: str) -> int:
    return next((factor for spelling, factor in _SCALES.items() if re.fullmatch(spelling, word)), 1)


def _added_up(match: re.Match[str]) -> str:
    terms: list[tuple[int, int]] = []  # Each is a value and its scale.
    for token in re.findall(rf"[\d,]+|{_OTHER_SCALE}", match[0]):
        if token[0].isdigit():
            terms.append((int(token.replace(",", "")), 1))
        else:  # A scale multiplies all the smaller ones before it: 2千3百万 is 2,300万.
            factor = _factor(token)
            smaller = sum(value for value, scale in terms if scale < factor)
            terms = [*(term for term in terms if term[1] >= factor), (smaller * factor, factor)]
    is_a_sum = all(value < scale for (_, scale), (value, _) in pairwise(terms))  # 3万4万 is a range.
    return str(sum(value for value, _ in terms)) if is_a_sum else match[0]


def _plain(text: str) -> str:
    """The text without markup, and with ASCII digits and signs."""
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    if not text.isascii():
        text = "\u2009".join(unicodedata.normalize("NFKC", part) for part in text.split("\u2009")).translate(_SIGNS)
        text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)
        text = _SUM_OF_SCALES.sub(_added_up, text)
    return _DECIMAL_COMMA.sub(lambda match: f"{match[1].replace('.', '')}.{match[2]}", text)


def _value(match: re.Match[str]) -> Fraction:
    value = _fraction(match["digits"]) / _fraction(match["below"] or "1") + int(match["whole"] or 0)
    tens, power = int(match["tens"] or 0), int((match["power"] or "1").strip("^{}()"))
    if max(abs(tens), abs(power) * len(match["digits"])) > _LONGEST:
        raise OverflowError
    return (-1 if match["minus"] else 1) * value**power * Fraction(10) ** tens


def _fraction(digits: str) -> Fraction:
    return Fraction(re.sub(r"[^\d.-]", "", digits))
