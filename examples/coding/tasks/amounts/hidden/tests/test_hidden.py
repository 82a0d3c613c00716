import unittest

from amounts import printed


class Hidden(unittest.TestCase):
    def test_a_refund(self) -> None:
        assert printed(-150) == "-$1.50"
        assert printed(-5) == "-$0.05"
