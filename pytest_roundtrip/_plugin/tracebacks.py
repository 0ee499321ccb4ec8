"""pytest prints a failure's cause as it is, and that text is the object's and not ours."""

import re
from typing import Any

from .._report.report import RoundtripError
from .._text import printable


def make_harmless(error: BaseException, report: Any) -> None:
    if not isinstance(error, RoundtripError):
        return
    longrepr = report.longrepr
    # `--tb=native` has one traceback and no chain.
    alone = [(getattr(longrepr, "reprtraceback", None), getattr(longrepr, "reprcrash", None), None)]
    for traceback, crash, _ in getattr(longrepr, "chain", alone):
        for entry in traceback.reprentries if traceback else ():
            entry.lines = list(map(_harmless, entry.lines))
        if crash is not None:
            crash.message = _harmless(crash.message)


def _harmless(text: str) -> str:
    lines = (printable(line.expandtabs()) for line in text.split("\n"))
    return "\n".join(re.sub(r"^(\s*):(?=:)", r"\1\\x3a", line) for line in lines)
