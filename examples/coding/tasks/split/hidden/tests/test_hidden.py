import unittest

from instalments import split


class Hidden(unittest.TestCase):
    def test_no_cent_is_lost(self) -> None:
        assert split(1000, 3) == [334, 333, 333]
        assert split(2, 4) == [1, 1, 0, 0]
