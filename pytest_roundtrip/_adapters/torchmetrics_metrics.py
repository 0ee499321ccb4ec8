"""torchmetrics' metrics, which keep their last results as caches."""

from typing import Final

from .._snapshot.parts import Adapter, Label
from .torch.modules import LABELS, module_parts

_CACHES: Final = {name: Label(name, "cache") for name in ("_computed", "_forward_cache")}

ADAPTERS = {"torchmetrics.metric.Metric": Adapter(module_parts, LABELS | _CACHES, complete=True)}
