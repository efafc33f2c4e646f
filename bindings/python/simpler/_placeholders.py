"""Keeps poison in the arrays that a submitted run overwrites, so that any refill of them shows."""

from . import _native


class Placeholders:
    """Those of one run, by address and size."""

    def __init__(self) -> None:
        self._held: dict[tuple[int, int], _native.Placeholder] = {}

    def __bool__(self) -> bool:
        return bool(self._held)

    def add(self, array: object, element_size: int) -> _native.Placeholder:
        place = _native.locate(array, True)
        if earlier := self._held.pop(place, None):
            earlier.restore()
        self._held[place] = _native.Placeholder(array, element_size)
        return self._held[place]

    def restore(self) -> None:
        """Gives the arrays their values back, but for the elements that the caller has written since."""
        held, self._held = self._held, {}
        # Where two overlap, the later one has displaced the poison of the earlier.
        for placeholder in reversed(held.values()):
            placeholder.restore()

    def discard(self) -> None:
        """Forgets the old values, since the outputs have arrived."""
        self._held = {}
