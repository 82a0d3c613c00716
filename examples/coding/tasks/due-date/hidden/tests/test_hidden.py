import unittest
from datetime import date

from dates import months_later


class Hidden(unittest.TestCase):
    def test_a_shorter_month(self) -> None:
        assert months_later(date(2026, 1, 31), 1) == date(2026, 2, 28)
        assert months_later(date(2027, 12, 30), 2) == date(2028, 2, 29)
