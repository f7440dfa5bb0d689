"""A device that keeps a GPU's rules and computes on the CPU.

Like CUDA it refuses calls that mix devices, and like MPS it has no float64. It says
nothing of a real GPU's kernels, rounding or speed. Importing this file registers it
for good, so do that in a process of its own.
"""

from collections import Counter
from functools import partial

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "pretend"
_setup_privateuseone_for_python_backend(NAME)

aten = torch.ops.aten
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_MAY_MIX = {aten.copy_, aten.fill_}
_INDEXING = {aten.index, aten.index_put_, aten._index_put_impl_}
_WAITING = {aten._local_scalar_dense, aten.nonzero, aten.equal}
#: The calls so far at which a host and a real GPU would wait for each other.
trips = Counter()
_VIEWS = {"as_strided", "view", "_reshape_alias", "unfold"}


def _point_at(alias, x):
    """Make ``alias`` a view of the memory of ``x``, which is on the other device."""
    memory = x.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), alias.device, memory.nbytes()
    )
    storage.owner = memory
    return aten.set_.source_Storage_storage_offset.redispatch(
        _CPU, alias, storage, x.storage_offset(), x.shape, x.stride()
    )


def _check_devices(op, args, kwargs):
    if op.overloadpacket in _INDEXING and not args[0].is_cpu:
        args = (args[0], *args[2:])  # indices may stay on the host
    tensors = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
    if op.overloadpacket not in _MAY_MIX and any(x.is_cpu and x.ndim for x in tensors):
        raise RuntimeError(f"{op} expected all tensors to be on the same device.")


def _run(op, *args, **kwargs):
    _check_devices(op, args, kwargs)
    if op.overloadpacket in _WAITING or (
        op.overloadpacket is aten.copy_ and args[0].is_cpu != args[1].is_cpu
    ):
        trips[op] += 1
    given = {}

    def to_host(x):
        if x.is_cpu:
            alias = x
        elif x.numel():
            alias = _point_at(torch.empty(0, dtype=x.dtype), x)
        else:  # the call may resize it
            alias = torch.empty(x.shape, dtype=x.dtype)
        given[alias] = x
        return alias

    def to_device(y):
        if y in given:
            return given[y] if given[y].shape == y.shape else _point_at(given[y], y)
        if y.dtype == torch.float64:
            raise TypeError(f"{op} gives float64, which this device lacks.")
        return _point_at(torch._C._acc.create_empty_tensor((0,), y.dtype), y)

    args, kwargs = tree_map_only(torch.Tensor, to_host, (args, kwargs))
    if "device" in kwargs:
        kwargs["device"] = "cpu"
    return tree_map_only(torch.Tensor, to_device, op(*args, **kwargs))


def _register():
    kernels = torch.library.Library("aten", "IMPL")
    names = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
    names += ["aten::copy_", "aten::convolution", "aten::convolution_backward"]
    for name in set(names):
        space, _, rest = name.partition("::")
        if space != "aten" or torch._C._dispatch_has_kernel_for_dispatch_key(
            name, "CompositeImplicitAutograd"
        ):
            continue
        packet, _, overload = rest.partition(".")
        op = getattr(getattr(aten, packet), overload or "default")
        kernel = partial(op.redispatch, _CPU) if rest in _VIEWS else partial(_run, op)
        kernels.impl(rest, kernel, "PrivateUse1")
    return kernels


_KERNELS = _register()  # they last as long as this does
