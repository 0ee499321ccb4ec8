"""Keep imported, in the warm interpreter, the installed packages that runs need."""

import dis
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Final

from .._snapshot.classes import is_own_code, mro
from .._text import module_of
from .._worker import client, warm_imports
from .._worker.import_environment import ImportEnvironment
from .._worker.warm_imports import Imports
from .job import RunJob

_FEWEST_MODULES: Final = 20  # fewer aren't worth another process
_LONGEST_CHAIN: Final = 10

# By the fingerprint of an environment: its warm processes, and all modules that were tried.
_known: Final[dict[int, tuple[list[Imports], set[str]]]] = {}


class WarmImports:
    """A chain of warm processes that grows by what each run imports for itself."""

    def __init__(self, environment: ImportEnvironment, train: object) -> None:
        self.environment = environment
        self.fingerprint = warm_imports.fingerprint(environment._replace(directory=""))
        self.chain, self.tried = _known.setdefault(self.fingerprint, ([], set()))
        if len(self.chain) >= _LONGEST_CHAIN:
            self.chain.clear()
            self.tried.clear()
        named = [name for name in _modules_named_by(train) if not is_own_code(name)]
        packages = {name.partition(".")[0] for name in named}
        imported = (n for n in warm_imports.installed_modules() if n.partition(".")[0] in packages)
        self._add([*imported, *named, RunJob.__module__])

    def learn(self, modules: Iterable[str]) -> None:
        if len(new := set(modules) - self.tried) >= _FEWEST_MODULES:
            self._add([name for name in modules if name in new])

    def _add(self, modules: list[str]) -> None:
        if new := tuple(name for name in dict.fromkeys(modules) if name not in self.tried):
            imports = Imports(new, self.fingerprint, may_fail=True)
            self.tried.update(new)
            if client.warm_up([*self.chain, imports], self.environment):
                self.chain.append(imports)


def _modules_named_by(train: object) -> Iterator[str]:
    """Yield the modules that the function imports, and those that its module's globals are from."""
    while isinstance(train, partial):
        train = train.func
    if not isinstance(train, FunctionType):
        return
    for value in list(train.__globals__.values()):
        if issubclass(type(value), ModuleType):
            yield value.__name__
        elif issubclass(type(value), type):
            yield from map(module_of, mro(value))
        elif type(value) is FunctionType:
            yield str(value.__module__)
    pending = [train.__code__]
    while pending:
        code = pending.pop()
        yield from (i.argval for i in dis.get_instructions(code) if i.opname == "IMPORT_NAME")
        pending += (constant for constant in code.co_consts if type(constant) is CodeType)
