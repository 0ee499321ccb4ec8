"""Every public `torch.nn` layer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Final

import torch
from torch import nn

from ._case import Case, Cases, has_any_accelerator, here, on

Use = Callable[[Any], object]
Layers = Iterator[tuple[str, tuple[Any, ...], Use | None]]  # names, arguments, use

_ROW: Final = (3, 4)
_IMAGE: Final = (2, 4, 4, 4)
_SEQUENCE: Final = (3, 2, 4)


def _by_dimension(n: int) -> Layers:
    batch = on((2, 4, *[4] * n))

    def unpool(layer: Any) -> object:
        return layer(
            *getattr(nn, f"MaxPool{n}d")(2, return_indices=True)(torch.rand(2, 4, *[4] * n))
        )

    for names, arguments, use in (
        ("AdaptiveAvgPool AdaptiveMaxPool AvgPool MaxPool", (2,), batch),
        ("LPPool", (2, 2), batch),
        ("MaxUnpool", (2,), unpool),
        ("Conv ConvTranspose", (4, 2, 2), batch),
        ("LazyConv LazyConvTranspose", (2, 2), batch),
        ("BatchNorm InstanceNorm", (4,), batch),
        ("LazyBatchNorm LazyInstanceNorm Dropout", (), batch),
        ("CircularPad ReflectionPad ReplicationPad ZeroPad", (1,), batch),
        ("ConstantPad", (1, 0.5), batch),
    ):
        yield " ".join(f"{name}{n}d" for name in names.split()), arguments, use


def _with_classes(*shape: int) -> Use:
    return lambda loss: loss(torch.rand(_ROW), torch.randint(4, shape))


def _with_signs(loss: Any) -> object:
    inputs = torch.rand(2, *_ROW) if isinstance(loss, nn.CosineEmbeddingLoss) else torch.rand(2, 3)
    return loss(*inputs, torch.tensor([1.0, -1.0, 1.0]))


def _ctc(loss: Any) -> object:
    return loss(torch.rand(5, 2, 4).log_softmax(2), torch.randint(1, 4, (2, 2)), (5, 5), (2, 2))


def _losses() -> Layers:
    yield (
        "BCELoss BCEWithLogitsLoss HingeEmbeddingLoss HuberLoss KLDivLoss L1Loss MSELoss "
        "MultiLabelSoftMarginLoss PoissonNLLLoss SmoothL1Loss SoftMarginLoss "
        "CosineSimilarity PairwiseDistance",
        (),
        on(_ROW, _ROW),
    )
    yield (
        "GaussianNLLLoss TripletMarginLoss TripletMarginWithDistanceLoss",
        (),
        on(_ROW, _ROW, _ROW),
    )
    yield "CrossEntropyLoss MultiMarginLoss NLLLoss NLLLoss2d", (), _with_classes(3)
    yield "MultiLabelMarginLoss", (), _with_classes(*_ROW)
    yield "CosineEmbeddingLoss MarginRankingLoss", (), _with_signs
    yield "CTCLoss", (), _ctc
    yield "AdaptiveLogSoftmaxWithLoss", (4, 4, [2]), _with_classes(3)
    yield "LinearCrossEntropyLoss", (4, 4), _with_classes(3)


def _others() -> Layers:
    yield (
        "AlphaDropout CELU Dropout ELU FeatureAlphaDropout Flatten GELU GLU Hardshrink Hardsigmoid "
        "Hardswish Hardtanh Identity LeakyReLU LogSigmoid Mish PReLU RReLU ReLU ReLU6 SELU SiLU "
        "Sigmoid Softmax2d Softplus Softshrink Softsign Tanh Tanhshrink",
        (),
        on(_IMAGE),
    )
    yield "LogSoftmax Softmax Softmin", (1,), on(_IMAGE)
    yield (
        "ChannelShuffle CrossMapLRN2d LazyLinear LocalResponseNorm PixelShuffle PixelUnshuffle "
        "Unfold Upsample UpsamplingBilinear2d UpsamplingNearest2d",
        (2,),
        on(_IMAGE),
    )
    yield "LayerNorm RMSNorm SyncBatchNorm", (4,), on(_IMAGE)
    yield "GroupNorm Linear Threshold", (2, 4), on((2, 4, 2))
    yield "FractionalMaxPool2d", (2, 2), on(_IMAGE)
    yield "FractionalMaxPool3d", (2, 2), on((2, *_IMAGE))
    yield "Fold", (3, 2), on((1, 4, 4))
    yield "Unflatten", (1, (2, 2)), on(_ROW)
    yield "Bilinear", (4, 4, 2), on(_ROW, _ROW)
    yield "Embedding EmbeddingBag", (5, 2), lambda layer: layer(torch.randint(5, _ROW))
    yield "GRU LSTM RNN", (4, 2, 2), on(_SEQUENCE)
    yield "GRUCell LSTMCell RNNCell", (4, 2), on(_ROW)
    yield "MultiheadAttention", (4, 2), on(_SEQUENCE, _SEQUENCE, _SEQUENCE)
    yield "TransformerEncoderLayer", (4, 2, 8), on(_SEQUENCE)
    yield "TransformerDecoderLayer", (4, 2, 8), on(_SEQUENCE, _SEQUENCE)
    yield "Transformer", (4, 2, 1, 1, 8), on(_SEQUENCE, _SEQUENCE)
    # Base classes, which can be built but not called.
    yield "Module Container", (), None
    yield "RNNBase", ("LSTM", 4, 2), None
    yield "RNNCellBase", (4, 2, True, 1), None


def _layer(name: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(nn, name)(*arguments)


def _linear() -> Any:
    return nn.Linear(4, 4)


def _weights() -> Any:
    return nn.Parameter(torch.rand(2))


_TABLE: Final = [*(row for n in (1, 2, 3) for row in _by_dimension(n)), *_losses(), *_others()]


def _where_it_would_move(device: str) -> str | None:
    return (
        "it moves its module to the accelerator"
        if device in ("cpu", "meta") and has_any_accelerator()
        else None
    )


CASES: Final[Cases] = {
    **{
        name: Case(partial(_layer, name, arguments), use, f"nn.{name}")
        for names, arguments, use in _TABLE
        for name in names.split()
    },
    "Sequential": Case(lambda: nn.Sequential(_linear(), nn.ReLU()), on(_ROW)),
    "DataParallel": Case(
        lambda: nn.DataParallel(_linear(), [here()]), on(_ROW), why_not=_where_it_would_move
    ),
    "ModuleList": Case(lambda: nn.ModuleList([_linear()]), lambda layers: on(_ROW)(layers[0])),
    "ModuleDict": Case(
        lambda: nn.ModuleDict({"a": _linear()}), lambda layers: on(_ROW)(layers["a"])
    ),
    "ParameterList": Case(lambda: nn.ParameterList([_weights()]), lambda weights: weights[0] * 2),
    "ParameterDict": Case(
        lambda: nn.ParameterDict({"a": _weights()}), lambda weights: weights["a"] * 2
    ),
    "TransformerEncoder": Case(
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2), on(_SEQUENCE)
    ),
    "TransformerDecoder": Case(
        lambda: nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 8), 2),
        on(_SEQUENCE, _SEQUENCE),
    ),
}
