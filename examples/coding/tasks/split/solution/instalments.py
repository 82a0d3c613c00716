"""Paying an invoice in parts."""


def split(cents: int, parts: int) -> list[int]:
    each, left_over = divmod(cents, parts)
    return [each + 1] * left_over + [each] * (parts - left_over)
