"""A mission's XML, as elements whose errors name the file, the line and the element."""

import logging
import math
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from lxml import etree

from pomdp_rl.core.errors import UserError, did_you_mean

MAX_FILE_BYTES = 2_000_000
TICK_MILLISECONDS = 50

T = TypeVar("T")
_warn_once = cache(logging.getLogger(__name__).warning)  # every environment reads the file anew


class Node:
    """An XML element whose errors name its file and line."""

    def __init__(self, element: Any, file: str) -> None:
        self.element, self.file = element, file
        self.name: str = etree.QName(element).localname

    @property
    def source(self) -> str:
        """The file, line and name, for messages."""
        return f"{self.file}, line {self.element.sourceline}: {self.name}"

    def refuse(self, problem: str) -> NoReturn:
        """Raise a ``UserError`` about this element."""
        raise UserError(self._about(problem))

    def warn(self, problem: str) -> None:
        """Log a warning about this element, once."""
        _warn_once(self._about(problem))

    def all(self, *names: str) -> list["Node"]:
        """The descendants along a path of names, in any namespace. ``*`` is any name."""
        found = self.element.iterfind("/".join(f"{{*}}{name}" for name in names))
        return [Node(element, self.file) for element in found]

    def optional(self, name: str) -> "Node | None":
        """The one child of this name, or None."""
        found = self.all(name)
        if len(found) > 1:
            found[1].refuse("is supported only once")
        return found[0] if found else None

    def child(self, name: str) -> "Node":
        """The one child of this name, which must be there."""
        return self.optional(name) or self.refuse(f"needs a {name}")

    def has(self, attribute: str) -> bool:
        """Whether the attribute is there, refusing a misspelling of it."""
        if attribute in self.element.attrib:
            return True
        for typed in self.element.attrib:
            if len(attribute) > 2 and is_typo(attribute, typed):
                self.refuse(f"has no attribute {typed}.{did_you_mean([attribute])}")
        return False

    def attribute(self, name: str, convert: Callable[[str], T], default: T | None = None) -> T:
        """An attribute's converted value, which is required unless it has a default."""
        if self.has(name):
            return self._convert(self.element.get(name), convert)
        return self.refuse(f"needs the attribute {name}") if default is None else default

    def text(self, convert: Callable[[str], T]) -> T:
        """The element's converted text."""
        return self._convert(self.element.text or "", convert)

    def _convert(self, text: str, convert: Callable[[str], T]) -> T:
        try:
            return convert(text.strip())
        except ValueError:
            self.refuse(f"has the invalid value {text!r}")

    def _about(self, problem: str) -> str:
        stop = "" if problem.endswith((".", "?")) else "."
        return f"{self.source} {problem}{stop}"


def read_root(path: Path) -> Node:
    """Parse a mission file, refusing one that is too large or has a DOCTYPE."""
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        with path.open("rb") as file:
            contents = file.read(MAX_FILE_BYTES + 1)
        if len(contents) > MAX_FILE_BYTES:
            raise UserError(f"{path} is above a mission's limit of {MAX_FILE_BYTES:,} bytes.")
        root = etree.fromstring(contents, parser)
    except (OSError, etree.XMLSyntaxError) as error:
        raise UserError(f"Cannot read the mission {path}: {error}") from error
    if root.getroottree().docinfo.doctype:
        raise UserError(f"{path} has a DOCTYPE, which could expand entities. Remove it.")
    return Node(root, str(path))


def is_typo(known: str, typed: str) -> bool:
    """Whether ``typed`` misspells ``known``, strictly, since Malmo's names are much alike."""
    return len({*known.lower()} ^ {*typed.lower()}) <= 1 and abs(len(known) - len(typed)) <= 1


def number(text: str) -> float:
    """Parse a finite number."""
    if not abs(value := float(text)) < 1e30:
        raise ValueError(text)
    return value


def whole(text: str) -> int:
    """Parse a 32-bit integer."""
    if not -(2**31) <= (value := int(text)) < 2**31:
        raise ValueError(text)
    return value


def positive(text: str) -> int:
    """Parse a 32-bit integer above 0."""
    if (value := whole(text)) < 1:
        raise ValueError(text)
    return value


def ticks(milliseconds: str) -> int:
    """Parse milliseconds as a number of ticks, rounding up."""
    return min(max(math.ceil(number(milliseconds) / TICK_MILLISECONDS), 0), 2**62)


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    """A parser that takes one of ``choices``."""

    def convert(text: str) -> str:
        if text not in choices:
            raise ValueError(text)
        return text

    return convert


def list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    """A parser that takes any of ``choices``, separated by spaces."""
    return lambda text: [*map(one_of(choices), text.split())]


def boolean(text: str) -> bool:
    """Parse an XML boolean."""
    return one_of(("true", "1", "false", "0"))(text) in ("true", "1")
