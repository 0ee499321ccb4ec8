"""Check one test's objects where the suite can't notice, and say what came of it as plain data."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Final

from .._errors import GraphTooLargeError
from .._options.merge import Options
from .._report.baseline import key_of
from .._run.check import Checked, Wanted, check
from .._run.result import SerializerResult
from .._run.sources import Source
from .._snapshot.classes import mro
from .._snapshot.recorder import Recorder
from .._text import describe_error, printable, type_name
from .selection import Selection, holds_test_code

MOST_PARTS: Final = 100_000
MOST_BYTES: Final = 1 << 25
SECONDS: Final = 10.0


class Scanner:
    def __init__(self, packages: tuple[str, ...], options: Options) -> None:
        self.selection, self.options = (
            Selection(packages),
            replace(options, hooks_run_only_in_children=True),
        )

    def scan(
        self,
        variables: Mapping[str, object],
        test_module: str,
        on_checked: Callable[[Checked], None],
    ) -> list[dict[str, Any]]:
        """One item for each object that was checked or skipped."""
        items = []
        for spelling, obj in self.selection.candidates(variables, test_module):
            item: dict[str, Any] = {"class": type_name(type(obj)), "variable": printable(spelling)}
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the suite may turn them into errors
                outcome = self._check(obj, test_module)
            if isinstance(outcome, str):
                self.selection.try_again(obj)
                item["skipped"] = outcome
            else:
                self.selection.count(obj)
                on_checked(outcome)
                item["bases"] = sorted(
                    {base.__name__ for cls in outcome.classes for base in mro(cls)}
                )
                item["findings"] = [each for result in outcome.results for each in _as_data(result)]
            items.append(item)
        return items

    def _check(self, obj: object, test_module: str) -> Checked | str:
        """Return the result, or the reason for skipping the object."""
        try:
            record = Recorder(min(self.options.max_objects, MOST_PARTS)).record(obj, cautious=True)
            if sum(values.size for values in record.elements.values()) > MOST_BYTES:
                return "too large"
            if holds_test_code(record, test_module):
                return "holds a mock or a test's own code"
            checked = check(obj, self.options, Wanted.FINDINGS)
        except GraphTooLargeError:
            return "too large"
        except Exception as error:  # the suite must not notice, so it is reported and not raised
            return f"the check raised {printable(describe_error(error))}"
        verdicts = (Source.CHILD, Source.CHILD_WITH_OTHER_PID, Source.TEST_PROCESS)
        skipped = (result.source for result in checked.results if result.source not in verdicts)
        return next((source.value for source in skipped), checked)


def _as_data(result: SerializerResult) -> Iterator[dict[str, Any]]:
    dropped = (note for note in result.notes if note.topic == "dropped")
    for finding in (*result.findings, *dropped):
        listed = "refusal" if finding._detail.deliberate else None
        yield {
            "key": list(key_of(finding)),
            "path": printable(finding.path),
            "message": printable(finding.message),
            "listed": listed if finding in result.findings else "dropped",
        }
