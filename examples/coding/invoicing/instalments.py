"""Paying an invoice in parts."""


def split(cents: int, parts: int) -> list[int]:
    return [cents // parts] * parts
