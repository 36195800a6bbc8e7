"""Write a run's files so that neither a kill nor a full disk damages what is there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pomdp_rl.core.errors import UserError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def write_whole(path: Path, contents: bytes | memoryview) -> None:
    """Whatever happens, the path holds all of the old contents or all of the new."""
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.write(contents)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
