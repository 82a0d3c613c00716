"""A number or date as its Excel format shows it: 7 as `007`, 0.2 as `20%`.

openpyxl gives only the value and the format. Months and days are named in English, and numbers have a decimal point,
whatever the author's computer was set to.
"""

import calendar
import datetime
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

# Quoted text, an escaped character, padding, a currency, or a colour or condition.
_LITERAL = r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|[_*].|\[\$(?P<currency>[^\]-]*)[^\]]*\]|\[[^\]]*\]'
_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+|(?<=;)(?=;)')
_NUMBER_TOKEN = re.compile(rf"{_LITERAL}|(?P<code>General|@|[0#?]+ [?#]+/[?#\d]+|\.?[0#?][0#?,.]*(?:E[+-]0+)?|%)", re.I)
_DATE_TOKEN = re.compile(rf"(?P<code>\[h+\]|\[m+\]|AM/PM|y+|m+|d+|h+|s+|(?<=s)\.0+)|{_LITERAL}", re.I)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[\d.]+)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "<>": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_REGIONAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
"""Excel shows these two as the reader's computer is set to, so they have no one spelling."""
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
_DAY_ZERO = datetime.datetime.fromisoformat("1899-12-30")


def shown(value: object, cell_format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, cell_format)
    if isinstance(value, datetime.timedelta):
        value = _DAY_ZERO + value
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(_DAY_ZERO, value)
    if isinstance(value, datetime.date):
        moment = datetime.datetime.fromisoformat(value.isoformat())
        return _date(moment, _REGIONAL_DATES.get(cell_format, cell_format).partition(";")[0])
    return "" if value is None else str(value)


def _literal(token: re.Match[str]) -> str:
    return token["quoted"] or token["escaped"] or token["currency"] or ""


def _section(value: float, cell_format: str) -> tuple[str, bool]:
    """The part of the format that applies to this value, and whether it is one for negative numbers alone."""
    sections: list[str] = _SECTION.findall(cell_format) or ["General"]
    if _CONDITION.search(cell_format):
        return next((section for section in sections if _applies(section, value)), "General"), False
    # Without conditions, the sections are for positive numbers, negative ones and zero.
    which = 1 if value < 0 else 2 if value == 0 else 0
    if which < len(sections) and sections[which] not in ("", "@"):
        return sections[which], value < 0
    return sections[0], False


def _applies(section: str, value: float) -> bool:
    condition = _CONDITION.search(section)
    return not condition or _COMPARISONS[condition[1]](value, float(condition[2]))


def _number(value: float, cell_format: str) -> str:
    section, shows_its_sign = _section(value, cell_format)
    codes = [token["code"] for token in _NUMBER_TOKEN.finditer(section) if token["code"]]
    size = Decimal(f"{abs(value):.15g}") * 100 ** codes.count("%")  # Excel keeps 15 digits.
    patterns = [code for code in codes if code != "%"]
    pieces = iter(_spread(size, patterns) if len(patterns) > 1 else [_digits(size, one) for one in patterns])
    text = _NUMBER_TOKEN.sub(lambda t: "%" if t["code"] == "%" else next(pieces) if t["code"] else _literal(t), section)
    needs_a_sign = value < 0 and not shows_its_sign and re.search("[1-9]", text)
    return ("-" if needs_a_sign else "") + text.strip()


def _digits(size: Decimal, pattern: str) -> str:
    if pattern.lower() in ("general", "@"):
        return f"{size.normalize():f}"
    if "/" in pattern:
        below = pattern.partition("/")[2]
        exact = Fraction(size)
        near = Fraction(round(exact * int(below)), int(below)) if below.isdigit() else exact
        whole, part = divmod(near.limit_denominator(int(below) if below.isdigit() else 10 ** len(below) - 1), 1)
        return " ".join(str(piece) for piece in (whole, part) if piece) or "0"
    pattern, _, exponent = pattern.upper().partition("E")
    if exponent:
        power = size.adjusted() if size else 0
        return f"{_digits(size.scaleb(-power), pattern)}E{power:+0{len(exponent)}}"
    digits = pattern.rstrip(",")
    size = size.scaleb(3 * (len(digits) - len(pattern)))  # Each comma at the end divides by a thousand.
    before, _, after = digits.partition(".")
    whole_text, _, decimals = f"{_ROUNDING.quantize(size, Decimal(1).scaleb(-len(after))):f}".partition(".")
    whole_text = f"{int(whole_text):,}" if "," in before else whole_text
    decimals = decimals.rstrip("0").ljust(after.count("0"), "0")
    return whole_text.lstrip("0").zfill(before.count("0")) + (f".{decimals}" if decimals else "")


def _spread(size: Decimal, patterns: list[str]) -> list[str]:
    """For a format such as `000-0000`, which is filled from the right."""
    digits, pieces = _digits(size, "".join(patterns)), []
    for pattern in reversed(patterns[1:]):
        digits, piece = digits[: -len(pattern)], digits[-len(pattern) :]
        pieces.append(piece)
    return [digits, *reversed(pieces)]


def _date(moment: datetime.datetime, cell_format: str) -> str:
    codes = [token["code"].lower() for token in _DATE_TOKEN.finditer(cell_format) if token["code"]]
    elapsed = moment - _DAY_ZERO
    month, day = calendar.month_name[moment.month], calendar.day_name[moment.weekday()]
    words = {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "dddd": day}
    words |= {"am/pm": "AM" if moment.hour < 12 else "PM", "yy": f"{moment.year % 100:02}"}
    words |= {code: f"{moment.microsecond / 1e6:.{len(code) - 1}f}"[1:] for code in codes if code[0] == "."}
    hour = (moment.hour % 12 or 12) if "am/pm" in codes else moment.hour
    numbers = {"y": moment.year, "m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    numbers |= {"[h": elapsed // datetime.timedelta(hours=1), "[m": elapsed // datetime.timedelta(minutes=1)}
    pieces = []
    for before, code, after in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        is_minute = code[0] == "m" and ("h" in before or "s" in after)
        number = moment.minute if is_minute else numbers.get(code[:2] if code[0] == "[" else code[0], 0)
        pieces.append(words.get(code) or f"{number:0{len(code.strip('[]'))}}")
    filling = iter(pieces)
    return _DATE_TOKEN.sub(lambda token: next(filling) if token["code"] else _literal(token), cell_format)
