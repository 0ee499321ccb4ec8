"""The debug log, which says which way each check went, and why."""

import logging
from typing import Final

log: Final = logging.getLogger("pytest_roundtrip")
if log.level == logging.NOTSET:  # a test that captures all debug records must not get these
    log.setLevel(logging.INFO)
