"""Finds the texts that contain a word, or a part of one, without reading them again."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np
from numpy.typing import NDArray

_SPACE = ord(" ")


class WordIndex:
    """A search scans the distinct words, which are far fewer than all the words, and then looks up their texts."""

    def __init__(self, texts: Iterable[str]) -> None:
        from scipy.sparse import csr_array

        numbers: dict[str, int] = defaultdict(count().__next__)
        words, starts = array("i"), array("i", [0])
        for text in texts:
            words.extend(map(numbers.__getitem__, set(text.casefold().split())))
            starts.append(len(words))
        shape = (len(starts) - 1, len(numbers))
        self._texts_by_word = csr_array((np.ones(len(words), bool), words, starts), shape).tocsc()
        self._vocabulary = _as_bytes(" ".join([*numbers, ""]))
        self._word_ends = np.flatnonzero(self._vocabulary == _SPACE)

    def containing(self, part: str) -> NDArray[np.bool_]:
        """For each text, whether it has `part` in any letter case. `part` must have no white space."""
        first, *rest = _as_bytes(part.casefold())
        places = np.flatnonzero(self._vocabulary == first)
        for byte in rest:  # A space follows every word, so this never reads past the end.
            places = places[self._vocabulary[places + 1] == byte] + 1
        is_match = np.zeros(len(self._word_ends), bool)
        is_match[np.searchsorted(self._word_ends, places)] = True
        found = np.zeros(self._texts_by_word.shape[0], bool)
        found[self._texts_by_word[:, np.flatnonzero(is_match)].indices] = True
        return found


def _as_bytes(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
