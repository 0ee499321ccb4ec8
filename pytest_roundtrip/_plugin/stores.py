"""What only the whole run can tell about stored pickles, wherever its tests ran."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any


class Stores:
    def __init__(self, root: Path, own_folder: Path | None) -> None:
        self.root, self.own_folder = root, own_folder
        self.test_files: set[str] = set()
        self.claims: dict[str, set[tuple[str, str]]] = {}  # by folder: tests and their structures
        self.labels: set[str] = set()  # that were still empty when an item had run

    def add(self, test_file: str, from_test: dict[str, Any]) -> None:
        self.test_files.add(test_file)
        self.labels.update(label for (label,) in from_test.get("labels", ()))
        for home, test, structure in from_test.get("stored", ()):
            self.claims.setdefault(home, set()).add((test, structure))

    def errors(self) -> Iterator[str]:
        if not self.claims:
            return
        from .._store import folder, named

        for home, claims in sorted(self.claims.items()):
            (test, structure), *others = sorted(claims)
            if other := next((t for t, s in others if t != test and s != structure), None):
                yield str(named.clash(home, test, other))
        empty = (label for label in sorted(self.labels) if not folder.subfolders(label))
        yield from (str(named.nothing_recorded(label)) for label in empty)

    def unused_names(self) -> list[str]:
        """Return the names that no test asked for, in the stores of the test files that ran."""
        beside = {(self.root / file).parent / "__pickles__" for file in self.test_files}
        stores: Iterable[Path] = {self.own_folder} if self.own_folder and beside else beside
        homes = (home for store in stores if store.is_dir() for home in store.iterdir())
        unused = (h for h in homes if h.is_dir() and str(h) not in self.claims and h.name[0] != ".")
        # On Windows, a folder on another drive has no relative path.
        return sorted(
            str(h.relative_to(self.root) if h.is_relative_to(self.root) else h) for h in unused
        )
