"""The two scipy types whose raw state differs between healthy copies."""

from typing import Any, Final

from .._snapshot.classes import attributes
from .._snapshot.parts import Adapter, Label, Parts

_TREE_STATE: Final = ("data", "leafsize", "boxsize", "indices", "size", "mins", "maxes")


def _tree(tree: Any) -> Parts:
    """Its pickled nodes hold pointers."""
    return attributes(tree) | {Label(name): getattr(tree, name) for name in _TREE_STATE}


def _dictionary_of_keys(matrix: Any) -> Parts:
    """It inherits from dict but keeps its items in `_dict`; a load fills in both."""
    return attributes(matrix) | {"_dict": matrix._dict}


ADAPTERS = {
    "scipy.spatial._ckdtree.cKDTree": Adapter(_tree),
    "scipy.sparse._dok._dok_base": Adapter(_dictionary_of_keys, complete=True),
}
