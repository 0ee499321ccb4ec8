"""Lightning's modules, which leave their trainer behind by design."""

from .._snapshot.parts import Adapter, Label
from .torch.modules import LABELS, module_parts

_MODULE = Adapter(module_parts, LABELS | {"_trainer": Label("_trainer", "dropped")}, complete=True)

ADAPTERS = {
    f"{package}.core.module.LightningModule": _MODULE
    for package in ("lightning.pytorch", "pytorch_lightning")
}
