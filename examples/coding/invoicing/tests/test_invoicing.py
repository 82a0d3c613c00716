import unittest
from datetime import date

from amounts import printed
from dates import months_later
from instalments import split


class Invoicing(unittest.TestCase):
    def test_a_due_date(self) -> None:
        assert months_later(date(2026, 11, 15), 3) == date(2027, 2, 15)

    def test_equal_instalments(self) -> None:
        assert split(900, 3) == [300, 300, 300]

    def test_an_amount(self) -> None:
        assert printed(123405) == "$1,234.05"
