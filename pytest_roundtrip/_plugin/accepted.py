"""The run's baseline: what it accepts, what the run looked for, and what the run found."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any, Final

import pytest

from .._errors import OptionError
from .._report import baseline
from .._report.baseline import BaselineKey
from .._report.findings import FAILURE_KINDS
from .._run.steps import Checked
from .._snapshot.classes import mro
from .._system.files import writable_path
from .._text import plural, printable, type_name
from . import settings

_KEY: Final = pytest.StashKey["Accepted"]()
_MOST_LISTED: Final = 20


class Accepted:
    def __init__(self, config: pytest.Config) -> None:
        run = config.stash[settings.KEY]
        self.config, self.path, self.updates = config, run.baseline, run.updates_baseline
        self.why_partial: str | None = None
        self.keys: set[BaselineKey] = set()
        # Gathered by the process that reports.
        self.found: set[BaselineKey] = set()
        self.checked: set[BaselineKey] = set()
        try:
            if self.path and self.updates and run.writes_files:
                writable_path(str(self.path), "")
            if self.path and (self.path.exists() or not self.updates):
                self.keys = baseline.read(self.path)
        except (OptionError, OSError) as error:
            is_absent = self.path and not self.path.exists() and not self.updates
            hint = f"; {settings.flag('update_baseline')} writes it" if is_absent else ""
            raise pytest.UsageError(printable(f"the roundtrip baseline: {error}{hint}")) from None

    @classmethod
    def of(cls, config: pytest.Config) -> "Accepted":
        if _KEY not in config.stash:
            config.stash[_KEY] = cls(config)
        return config.stash[_KEY]

    def _entries_for(self, key: BaselineKey) -> set[BaselineKey]:
        return self.keys & {key, key._replace(stored=False)}

    def accepts(self, key: BaselineKey) -> bool:
        return self.updates or bool(self._entries_for(key))

    def looked_for(self, checked: Checked) -> set[BaselineKey]:
        """Return the entries that this check would have found, if they still occurred."""
        if not self.keys:
            return set()
        met = {type_name(base) for cls in checked.classes for base in mro(cls)}
        reached = {
            (kind, result.serializer, stored)
            for result in checked.results
            for stored in (False, result.is_of_stored_file)
            for kind in FAILURE_KINDS
            # A failure hides the later steps, and only `use` can show a fault in use.
            if (result.loaded and not result.is_harmful and (kind != "use" or checked.was_used))
        }
        return {key for key in self.keys if key.type in met and key[2:] in reached}

    def add(self, from_test: dict[str, Any]) -> None:
        self.found.update(starmap(BaselineKey, from_test.get("found", ())))
        self.checked.update(starmap(BaselineKey, from_test.get("looked_for", ())))

    @property
    def gone(self) -> set[BaselineKey]:
        return self.checked.difference(*map(self._entries_for, self.found))

    @property
    def new(self) -> set[BaselineKey]:
        return {key for key in self.found if not self._entries_for(key)}

    def write(self, why_partial: str | None) -> None:
        """Update the file. After part of a run nothing goes, as another test may still meet it."""
        self.why_partial = why_partial
        if self.path and self.updates and self.config.stash[settings.KEY].writes_files:
            baseline.write(
                self.path, (self.keys | self.new) - (set() if why_partial else self.gone)
            )

    def lines(self) -> Iterator[str]:
        is_removed = self.updates and not self.why_partial
        if self.updates:
            added, removed = plural(len(self.new), "finding"), len(self.gone) * is_removed
            yield printable(f"Baseline {self.path}: accepted {added}, and removed {removed:,}.")
        if self.gone and not is_removed:
            yield from [f"This run {self.why_partial}."] if self.why_partial else ()
            yield "In the baseline, and no longer found; an update on a whole run removes them:"
        listed = sorted(self.gone)[: None if is_removed else _MOST_LISTED]
        yield from (printable(f"  - {key}") for key in listed)
        if len(self.gone) > len(listed):
            yield f"  - and {len(self.gone) - len(listed):,} more"
