"""Warm processes for runs. Each is the beginning of one kind of run: its variables and imports."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from .._system import processes
from .._system.child import Child
from .._system.real import os
from .._worker import client
from .._worker.import_environment import ImportEnvironment
from .._worker.jobs import Work
from .._worker.warm_imports import Imports, Setting
from . import packages, ranks

_JOBS: Final = Imports(("pytest_roundtrip._training.job",))
_SHARED_BY_MOST: Final = ("numpy", "torch")
_FEWEST_MODULES: Final = 20  # fewer aren't worth another process
_LONGEST_CHAIN: Final = 8
_MOST_INTERPRETERS: Final = 10
_CHANGING: Final = ("PYTEST_CURRENT_TEST", "MASTER_PORT")
# macOS ends a fork that uses its frameworks, and doesn't show the threads that a fork would lack.
_FORKS_SAFELY: Final = sys.platform == "linux"


class Kind(NamedTuple):
    """What a run's process begins with."""

    is_first: bool  # which gives it another hash seed than the later runs have
    rank: int
    ranks: int | None


@dataclass
class _Chain:
    """Stages of imports, each made in a fork of the one before."""

    stages: list[Imports] = field(default_factory=list)
    tried: set[str] = field(default_factory=set)


# The least recently used first. The key is the variables that each began with.
_interpreters: Final[dict[frozenset[tuple[str, str]], client.Interpreter]] = {}
# By the search path, and the packages that programs name, or one program that is like no other.
_chains: Final[dict[object, _Chain]] = {}
# By a program: what its runs have set, at a point that the imports have been made to fit.
_settings: Final[dict[object, set[tuple[str, str | None]]]] = {}


class WarmProcesses:
    """Those of one check. What its runs import for themselves is imported ahead from then on."""

    def __init__(
        self, environment: ImportEnvironment, named: Iterable[str], identity: object
    ) -> None:
        self.environment, self.path = environment, tuple(environment.path)
        self.identity, self.kinds = (self.path, identity), list[Kind]()
        self.wrong_guesses, self.harmless = 0, _settings.setdefault(self.identity, set())
        modules = list(filter(self._is_kept, dict.fromkeys(named)))
        shared = self.path, frozenset(map(_package, modules))
        self.forks = _FORKS_SAFELY and processes.can_fork()
        self.guessed: list[list[str]] = []
        if not self.forks:
            self.chain = _Chain()
        elif self.identity in _chains or shared in _chains:
            self.chain = _chains.get(self.identity) or _chains[shared]
        else:
            self.chain = _chains[shared] = _Chain()
            self.guessed = [[each for each in _SHARED_BY_MOST if each in shared[1]], modules]

    def _is_kept(self, module: str) -> bool:
        return packages.is_worth_keeping_imported(_package(module), self.path)

    @property
    def stages(self) -> list[Imports]:
        return [_JOBS, *self.chain.stages]

    def variables(self, kind: Kind) -> dict[str, str]:
        given = self.environment.environment
        return ranks.variables(kind.rank, kind.ranks, given) if kind.ranks else given

    def interpreter(self, kind: Kind) -> client.Interpreter:
        variables = {n: v for n, v in self.variables(kind).items() if n not in _CHANGING}
        if variables.get("PYTHONHASHSEED", "random") in ("", "random"):
            variables["PYTHONHASHSEED"] = str(2 * kind.rank + (1 if kind.is_first else 2))
        key = frozenset(variables.items())
        _interpreters[key] = _interpreters.pop(key, client.Interpreter(variables))
        while len(_interpreters) > max(_MOST_INTERPRETERS, len(self.kinds)):
            _interpreters.pop(next(iter(_interpreters))).shut_down()
        return _interpreters[key]

    def start_job(
        self,
        kind: Kind,
        work: Work,
        where: ImportEnvironment,
        timeout: float,
        descriptors: Sequence[int] = (),
    ) -> Child:
        """Start `work` in a fork of that kind's warm process, or else in a new interpreter."""
        interpreter = self.interpreter(kind)
        if self.forks:
            return interpreter.start_job(work, self.stages, where, timeout, descriptors)
        return interpreter.start_job_without_fork(work, where, timeout, descriptors)

    def prepare(self, kinds: Sequence[Kind]) -> None:
        """Get these kinds ready, all at once."""
        self.kinds = list(dict.fromkeys(kinds))
        for modules in self.guessed:
            self._extend(modules)
        if self.forks:
            self._warm_up(self.stages)

    def learn(self, imported: Sequence[str | Setting]) -> None:
        """Take in what a run has imported, with the changes to its variables in between."""
        new = [e for e in imported if isinstance(e, Setting) or self._is_new(e)]
        self.harmless |= {each[:2] for each in new if isinstance(each, Setting)}
        if sum(isinstance(each, str) for each in new) >= _FEWEST_MODULES:
            self._extend(new)

    def _is_new(self, module: str) -> bool:
        return module not in self.chain.tried and self._is_kept(module)

    def start_anew(self) -> None:
        """Forget the imports, since the program sets a variable that they may depend on."""
        self.chain = _chains[self.identity] = _Chain()
        self.wrong_guesses += 1

    def _extend(self, modules: Sequence[str | Setting]) -> None:
        if not self.forks or self.wrong_guesses > 2 or len(self.chain.stages) >= _LONGEST_CHAIN:
            return
        self.chain.tried.update(each for each in modules if isinstance(each, str))
        for _ in range(3):
            while modules and isinstance(modules[-1], Setting):
                modules = modules[:-1]
            stage = Imports(tuple(modules), are_early=True)
            if not modules or (refused := self._warm_up([*self.stages, stage])) is None:
                self.chain.stages += [stage] if modules else []
                return
            self.chain.tried.add(refused)
            modules = [
                m for m in modules if isinstance(m, Setting) or _package(m) != _package(refused)
            ]

    def _warm_up(self, stages: list[Imports]) -> str | None:
        """Returns the module of the last stage that a fork can't have, if there is one."""
        interpreters = {self.interpreter(kind): kind for kind in self.kinds}
        with ExitStack() as waiting:
            for each, kind in interpreters.items():
                where = self.environment._replace(environment=self.variables(kind))
                if not os.path.isdir(where.directory):  # a run may have removed its folder
                    where = where._replace(directory=os.getcwd())
                waiting.enter_context(each.warming_up(stages, where))
        return next(filter(None, (each.refused.get(stages[-1]) for each in interpreters)), None)


def _package(module: str) -> str:
    return module.partition(":")[0].partition(".")[0]
