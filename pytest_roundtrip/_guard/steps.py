"""The steps of a serializer's run, as findings name them."""

from typing import Final

DUMP: Final = "dump"
LOAD: Final = "load"
USE: Final = "use"
DROP: Final = "dropping the copy"
READING_COPY: Final = "reading the copy"
READING_ORIGINAL: Final = "reading the original"
SEARCH: Final = "the search for the part to blame"

OWN_WORK_SECONDS: Final = 30  # the checker's own steps get this much beyond `timeout`
