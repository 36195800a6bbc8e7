"""Names that W&B's service takes."""

from hashlib import sha256

MAX_CHARACTERS = 128
_DIGEST, _END = 10, 40  # characters


def fitted(name: str) -> str:
    """A long one keeps its start and its end, where the seed is, with a hash of it all between."""
    if len(name) <= MAX_CHARACTERS:
        return name
    middle = f"~{sha256(name.encode(errors='replace')).hexdigest()[:_DIGEST]}~"
    return name[: MAX_CHARACTERS - len(middle) - _END] + middle + name[-_END:]
