"""When an invoice falls due."""

from calendar import monthrange
from datetime import date


def months_later(day: date, months: int) -> date:
    years, month = divmod(day.month - 1 + months, 12)
    _, last_day = monthrange(day.year + years, month + 1)
    return date(day.year + years, month + 1, min(day.day, last_day))
