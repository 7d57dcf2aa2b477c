"""Stands in for `tell.common.cuda.Gpu` on a CPU, and is as strict as a CUDA graph.

It records torch's operations, and replays just those on the same tensors. No Python of the work runs again.
"""

from contextlib import nullcontext

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_COPIES = {torch.tensor, torch.from_numpy, Tensor.new_tensor, Tensor.tolist, Tensor.numpy, Tensor.cpu}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class StandIn:
    pins_memory = False
    ahead = staticmethod(nullcontext)

    def join(self):
        pass

    def new_pool(self):
        return []

    def warm_up(self, work):
        work()
        work()

    def record(self, work, pool):
        with torch.random.fork_rng(devices=[]), _NoCopies(), _Recorder() as recorder:
            result = work()
        recorder.undo()

        def replay():
            for other in pool:  # graphs that share memory overwrite each other's results
                other.spoil()
            pool[:] = [recorder]
            recorder.replay()

        return replay, result


class Rerunning(StandIn):
    """For compiled kernels, which cannot be recorded. A replay calls the work again on the same buffers."""

    def record(self, work, pool):
        result = work()
        return lambda: result.copy_(work()), result


class _NoCopies(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in _COPIES:
            raise RuntimeError(f"{function.__name__} copies between the host and the GPU")
        return function(*args, **kwargs or {})


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._operations, self._overwritten = [], []
        self._made, self._on_host = {}, set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = _tensors((args, kwargs))
        # transformers draws one number on the host for each layer, to decide on LayerDrop.
        is_on_host = operation is aten.rand.default and not args[0]
        is_on_host |= bool(inputs) and {*map(_address, inputs)} <= self._on_host
        if _waits(operation, args) and not is_on_host:
            raise RuntimeError(f"{operation} waits for the GPU")
        given = dict(zip((each.name for each in operation._schema.arguments), args, strict=False)) | kwargs
        written = [
            each.name for each in operation._schema.arguments if each.alias_info and each.alias_info.is_write
        ]
        for tensor in _tensors([given.get(name) for name in written]):
            if _address(tensor) not in self._made:
                self._overwritten.append((tensor.data, tensor.clone()))

        result = operation(*args, **kwargs)
        outputs, known = _tensors(result), {*map(_address, inputs)}
        new = {place: each.data for place, each in enumerate(outputs) if _address(each) not in known}
        self._made |= {_address(each): each for each in new.values()}
        if is_on_host:
            self._on_host |= {*map(_address, outputs)}
        if (new or written) and torch.Tag.inplace_view not in operation.tags:
            # Aliases, since a tensor's shape may yet be changed in place.
            self._operations.append(
                (operation, *tree_map_only(Tensor, lambda each: each.data, (args, kwargs)), new)
            )
        return result

    def undo(self):
        """A real capture runs no kernel."""
        while self._overwritten:
            tensor, before = self._overwritten.pop()
            tensor.copy_(before)
        self.spoil()

    def spoil(self):
        for tensor in self._made.values():
            tensor.untyped_storage().fill_(255)  # NaN, or -1

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def replay(self):
        for operation, args, kwargs, new in self._operations:
            outputs = _tensors(operation(*args, **kwargs))
            for place, fixed in new.items():
                fixed.copy_(outputs[place])


def _waits(operation, args):
    if operation.overloadpacket in _INDEXING:
        return any(each.dtype == torch.bool for each in _tensors(args[1]))
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operation.tags})


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, Tensor)]


def _address(tensor):
    return tensor.untyped_storage().data_ptr()
