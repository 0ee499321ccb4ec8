"""The training frameworks, whose own attributes may rightly differ after a resume."""

from collections.abc import Collection
from typing import Final

from .._snapshot.classes import mro
from .._text import type_name

FRAMEWORKS: Final = frozenset(
    {"lightning", "pytorch_lightning", "lightning_fabric", "transformers", "accelerate"}
    | {"keras", "torchdata", "stable_baselines3", "gymnasium"}
)
# torch has the loaders and wrappers, and the bases of all that has state.
_WITH_STATE: Final = frozenset({"torch", "torchmetrics"})
# The frameworks' progress bars, log writers and file systems.
_HELPERS: Final = frozenset({"tqdm", "rich", "tensorboard", "tensorboardX", "fsspec", "optree"})
PACKAGES: Final = FRAMEWORKS | _WITH_STATE | _HELPERS
# Single classes: LightGBM's predictor only records the model that training went on from.
CLASSES: Final = frozenset({"lightgbm.basic._InnerPredictor"})
# How the names begin that a framework's functions give to your modules and tensors.
MARKS: Final = (
    "_hf_",
    "_is_hf_",
    "_is_accelerate_",
    "_original_forward",
    "_ddp_",
    "_dynamo_",
    "_fsdp_",
    "_is_fsdp_",
)
_KERAS_VARIABLES: Final = ("keras.src.backend.common.variables.",)


def state_attributes(obj: object) -> Collection[str]:
    """Return those that hold the weights or the optimizer's state of a Keras model."""
    is_variable = any(type_name(base).startswith(_KERAS_VARIABLES) for base in mro(type(obj)))
    return ("_value",) if is_variable else ()
