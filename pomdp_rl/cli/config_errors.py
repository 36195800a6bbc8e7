"""Say what is wrong with a config."""

import re

from jsonargparse import ArgumentParser

from pomdp_rl.core.errors import UserError


def explain(error: BaseException, parser: ArgumentParser, config: object) -> str:
    """The key and the first cause, out of the parser's account of every type that it tried."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, UserError):
            return str(cause)
        cause = cause.__cause__
    keys = []
    for line in str(error).splitlines():
        line = line.strip().removeprefix("- ")
        if key := re.fullmatch('Parser key "(.*)":', line):
            keys.append(key[1])
        elif line and not line.startswith(
            ("Does not validate", "Subtypes:", "Errors:", "Problem with")
        ):
            return f"{'.'.join(keys)}: {line}" if keys else line
    return str(error)
