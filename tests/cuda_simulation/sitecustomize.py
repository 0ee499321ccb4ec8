"""Python imports this as it starts. It installs the CPU kernels once torch has been imported."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader


class TorchLoader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        import_module("cpu_kernels").install()


class TorchFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name == "torch" else None
        if spec:
            spec.loader = TorchLoader(name, spec.origin)
        return spec


sys.meta_path.insert(0, TorchFinder)
