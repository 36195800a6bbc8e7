"""The generator of ``java.util.Random``, so that a mission's seed gives Malmo's layout."""

_MULTIPLIER = 0x5DEECE66D
_MASK = (1 << 48) - 1


class JavaRandom:
    """The generator of ``java.util.Random``, so that a seed gives Malmo's layout."""

    def __init__(self, seed: int) -> None:
        self._state = (seed ^ _MULTIPLIER) & _MASK

    def real(self) -> float:
        """Draw uniformly from [0, 1)."""
        return ((self._bits(26) << 27) + self._bits(27)) / (1 << 53)

    def below(self, bound: int) -> int:
        """Draw a whole number uniformly from 0 to ``bound`` − 1."""
        if bound & (bound - 1) == 0:
            return (bound * self._bits(31)) >> 31
        unbiased_limit = (1 << 31) - (1 << 31) % bound
        while (draw := self._bits(31)) >= unbiased_limit:
            pass
        return draw % bound

    def _bits(self, count: int) -> int:
        self._state = (self._state * _MULTIPLIER + 11) & _MASK
        return self._state >> (48 - count)
