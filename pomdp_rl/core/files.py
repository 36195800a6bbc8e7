"""Write a run's files so that neither a kill nor a full disk damages what is there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pomdp_rl.core.errors import UserError


def output_path(text: str, *suffixes: str) -> Path:
    """A command's ``--out``."""
    path = Path(text).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UserError(f"--out must end in {', '.join(suffixes)}, and {path.name!r} does not.")
    return path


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
