"""The run's baseline: what it accepts, what the run looked for, and what the run found."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any, Final

import pytest

from .._errors import OptionError
from .._report import baseline
from .._report.baseline import BaselineKey
from .._report.findings import FAILURE_KINDS
from .._run.check import Checked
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
        self.drops = False
        self.keys: set[BaselineKey] = set()
        # Gathered by the process that reports.
        self.found: set[BaselineKey] = set()
        self.checked: set[BaselineKey] = set()
        try:
            if self.path and self.updates:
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

    def accepts(self, key: BaselineKey) -> bool:
        return self.updates or key in self.keys

    def looked_for(self, checked: Checked) -> set[BaselineKey]:
        """The entries that this check would have found, if they still occurred."""
        if not self.keys:
            return set()
        met = {type_name(base) for cls in checked.classes for base in mro(cls)}
        reached = {
            (kind, result.serializer)
            for result in checked.results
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
        return self.checked - self.found

    def write(self, session: pytest.Session) -> None:
        """Another test may still meet an entry, so a run of chosen tests drops none."""
        option = self.config.option
        is_chosen = option.keyword or option.markexpr or getattr(option, "deselect", None)
        is_chosen = is_chosen or getattr(option, "lf", False) or "::" in "".join(self.config.args)
        is_cut_short = session.shouldstop or session.shouldfail or session.exitstatus > 1
        self.drops = not (is_chosen or is_cut_short)
        if self.path and self.updates:
            baseline.write(
                self.path, (self.keys | self.found) - (self.gone if self.drops else set())
            )

    def lines(self) -> Iterator[str]:
        if self.updates:
            removed = len(self.gone) if self.drops else 0
            added = plural(len(self.found - self.keys), "finding")
            yield printable(f"Baseline {self.path}: accepted {added}, and removed {removed:,}.")
        if self.gone and not (self.updates and self.drops):
            yield "In the baseline, and no longer found; an update on a whole run removes them:"
            yield from (printable(f"  - {key}") for key in sorted(self.gone)[:_MOST_LISTED])
            if len(self.gone) > _MOST_LISTED:
                yield f"  - and {len(self.gone) - _MOST_LISTED:,} more"
