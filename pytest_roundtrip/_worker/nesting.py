"""Keep a module that makes a check as it is imported from starting interpreters without end."""

import sys
from traceback import walk_stack

from .._errors import WorkerError

_is_another_interpreter = False


def mark_as_another_interpreter() -> None:
    global _is_another_interpreter
    _is_another_interpreter = True


def refuse_during_an_import() -> None:
    """Raise WorkerError if the next interpreter would make the same import, and start another."""
    for frame, _ in walk_stack(sys._getframe()) if _is_another_interpreter else ():
        module = frame.f_globals.get("__name__")
        if frame.f_code.co_name == "<module>" and module != "__main__":
            raise WorkerError(
                f"{module} makes a check as it is imported, and the check must import it again; "
                "move the call into a test, or under `if __name__ == '__main__':`"
            )
