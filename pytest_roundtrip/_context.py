"""How a check learns about the test that it is in, without knowing the test runner."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from ._options.table import Layer
    from ._report.findings import Expectation
    from ._report.report import Report


class Context:
    """As it stands, this is a script: no settings, and nobody to tell."""

    # The one serializer that a marked test's item runs.
    serializer: str | None = None

    def layers(self) -> tuple[tuple[Layer, ...], Layer, Layer]:
        """The markers from the closest outwards, the flags, and the ini keys."""
        return (), {}, {}

    def test_modules(self) -> Iterable[str]:
        """Modules that the runner imported in its own way."""
        return ()

    def defer(self, met: dict[Expectation, bool]) -> bool:
        """Take over these expectations, which a later check in the test may still meet."""
        return False

    def record(self, report: Report, devices: set[str]) -> None:
        pass

    def skip(self, reason: Exception) -> NoReturn:
        raise reason

    def xfail(self, reason: str) -> None:
        pass


# One for each test run in progress; runs nest under pytester.
providers: list[Callable[[], Context]] = []


def current() -> Context:
    return providers[-1]() if providers else Context()
