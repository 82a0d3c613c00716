"""Amounts as they are printed."""


def printed(cents: int) -> str:
    return f"${cents // 100:,}.{cents % 100:02}"
