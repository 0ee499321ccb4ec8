"""Compute each CUDA operator with its CPU kernel. Simulated device memory is host memory."""

import warnings
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch.utils._pytree import tree_leaves, tree_map

# These allocate, or only describe memory, so torch's own CUDA code can run.
NOT_COMPUTING = {
    *("empty", "empty_strided", "resize_", "set_", "is_set_to", "record_stream"),
    *("is_pinned", "_pin_memory", "_efficientzerotensor", "_local_scalar_dense"),
    *("_empty_affine_quantized", "_empty_per_channel_affine_quantized"),
    *("_make_per_tensor_quantized_tensor", "_make_per_channel_quantized_tensor"),
}
LIBRARY = torch.library.Library("aten", "IMPL")  # the kernels last as long as this does


def on_host(tensor):
    """A CPU tensor over the same memory."""
    if not tensor.is_cuda or tensor.layout != torch.strided:
        return tensor
    if torch.cuda._is_in_bad_fork():
        raise RuntimeError("CUDA error: initialization error")
    view = torch.empty(0 if tensor.numel() else tensor.shape, dtype=tensor.dtype, device="cpu")
    if tensor.numel():
        memory = tensor.untyped_storage()
        storage = torch._C._construct_storage_from_data_pointer(
            memory.data_ptr(), torch.device("cpu"), memory.nbytes()
        )
        view.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        torch._C._set_conj(view, tensor.is_conj())
        torch._C._set_neg(view, tensor.is_neg())
    return view


def device_of(arguments):
    devices = (getattr(each, "device", each) for each in arguments)
    found = (each for each in devices if isinstance(each, torch.device) and each.type == "cuda")
    return next(found, torch.device("cuda"))


@contextmanager
def drawing_from(generator):
    """The CPU generator's numbers follow from the CUDA one's state, which moves on."""
    saved = torch.get_rng_state()
    offset = generator.get_offset()
    torch.default_generator.manual_seed(hash((generator.initial_seed(), offset)) % 2**63)
    generator.set_offset(offset + 4)
    try:
        yield
    finally:
        torch.set_rng_state(saved)


def compute(operator, *args, **kwargs):
    arguments = tree_leaves((args, kwargs))
    device = device_of(arguments)
    originals = {}  # by the id of each host view: the view, and the tensor that it stands for

    def to_host(value):
        if isinstance(value, torch.Tensor):
            view = on_host(value)
            originals[id(view)] = view, value
            return view
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return None if isinstance(value, torch.Generator) else value

    def to_device(value):
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in originals:
            result = torch.empty_strided(
                value.shape, value.stride(), dtype=value.dtype, device=device
            )
        else:
            result = originals[id(value)][1]
            if (result.shape, result.data_ptr()) == (value.shape, value.data_ptr()):
                return result
            result.resize_(value.shape)  # an `out=` that the kernel gave new memory
        on_host(result).copy_(value)
        return result

    randomness = nullcontext()
    if torch.Tag.nondeterministic_seeded in operator.tags:
        index = torch.cuda.current_device() if device.index is None else device.index
        given = (each for each in arguments if isinstance(each, torch.Generator))
        randomness = drawing_from(next(given, torch.cuda.default_generators[index]))
    with torch._C.DisableTorchFunction(), torch._C._AutoDispatchBelowADInplaceOrView(), randomness:
        args, kwargs = tree_map(to_host, (args, kwargs))
        return tree_map(to_device, operator(*args, **kwargs))


def copy_into(target, source, non_blocking=False):
    with torch._C.DisableTorchFunction():
        on_host(target).copy_(on_host(source))
    return target


def remainder(dividend, divisor):
    """The kernel may be given a plain number, which its operator refuses."""
    if not isinstance(divisor, torch.Tensor):
        divisor = torch.tensor(divisor, device="cpu")
    return compute(torch.ops.aten.remainder.Tensor, dividend, divisor)


def lstm_cell(input_gates, hidden_gates, cell, input_bias=None, hidden_bias=None):
    """torch has this fused only for CUDA."""
    gates = input_gates + hidden_gates
    if input_bias is not None:
        gates = gates + input_bias + hidden_bias
    enter, forget, candidate, leave = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * cell.tanh(), cell, gates


def operators_with_both_kernels():
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, full_name = qualified.partition("::")
        name, _, overload = full_name.partition(".")
        is_left = name in NOT_COMPUTING or "sparse" in name or "quantize_per" in name
        # On the CPU, an operator over lists is a loop over the plain one.
        runs_on_cpu = name.startswith("_foreach_") or has_kernel(qualified, "CPU")
        if namespace == "aten" and not is_left and runs_on_cpu and has_kernel(qualified, "CUDA"):
            operator = getattr(getattr(torch.ops.aten, name, None), overload or "default", None)
            if operator is not None and not operator.is_view:
                yield full_name, operator


def install():
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    kernels = {name: partial(compute, operator) for name, operator in operators_with_both_kernels()}
    kernels |= {
        "copy_": copy_into,
        "remainder.Tensor": remainder,
        "_thnn_fused_lstm_cell": lstm_cell,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns that a kernel is being replaced
        for name, kernel in kernels.items():
            LIBRARY.impl(name, kernel, "CUDA")
