"""A pretend GPU: CPU tensors that report another device, and that obey its rules.

It catches mixed devices, counts operations and host syncs, and can run out of memory. It has its own random generator,
which torch starts and seeds as it would a real one. It says nothing of kernels, rounding or speed, and
only the thread that enters it is held to its rules.

    with pretend_cuda(count=True, free=2**30) as stats:
        select(table, key, device="cuda")
    print(stats.operations.total(), stats.syncs.most_common(5), stats.peak)
"""

import re
import sys
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device
from torch.utils._python_dispatch import TorchDispatchMode

CPU, CUDA, MPS = torch.device("cpu"), torch.device("cuda", 0), torch.device("mps", 0)
RANDOM = re.compile(r"rand.*|(normal|uniform|exponential|bernoulli|multinomial|poisson)_?|dropout|gumbel_softmax")
# Calls that only look at a tensor, or at the shape of a second one.
INSPECTING = {"__set__", "__repr__", "untyped_storage", "device", "_parse_to", "_has_compatible_shallow_copy_type"}
INSPECTING |= {"view_as", "expand_as"}
FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
# Operators whose result, or its size, the host must wait for.
WAITING = {"_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount", "_unique2"}
WAITING |= {"unique_dim", "unique_consecutive", "_linalg_eigh", "_linalg_svd", "_linalg_check_errors"}
NO_KERNEL = ("empty", "new_empty", "lift", "detach", "_unsafe_view")
NOT_THE_CALLER = (str(Path(torch.__file__).parent), __file__)

RealGenerator = torch.Generator


@dataclass
class Stats:
    """What the device has done, by source line, and its memory in bytes."""

    operations: Counter = field(default_factory=Counter)  # kernels launched; only with count=True
    syncs: Counter = field(default_factory=Counter)  # waits for a result; complete only with count=True
    uploads: Counter = field(default_factory=Counter)  # copies from the host
    free: int = 0  # may be set at any time. A larger allocation raises torch.OutOfMemoryError
    allocated: int = 0  # in live tensors; an operator's own scratch space is not seen
    peak: int = 0
    _allocations_to_failure: int | None = None

    def fail_allocation(self, after=0):
        """Lets so many allocations succeed, and makes the next one fail, however much is free."""
        self._allocations_to_failure = after + 1

    def allocate(self, size):
        if self._allocations_to_failure is not None:
            self._allocations_to_failure -= 1
        if size > self.free or self._allocations_to_failure == 0:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes; {self.free} are free.")
        self.free, self.allocated = self.free - size, self.allocated + size
        self.peak = max(self.peak, self.allocated)

    def release(self, size):
        self.free, self.allocated = self.free + size, self.allocated - size


@contextmanager
def pretend_cuda(count=False, free=16 * 2**30):
    """One CUDA device, not yet started. Only what torch's C++ would do is replaced, so its own Python code runs."""
    import_module("torch._dynamo")  # torch imports it late, and it would take this for a build with CUDA
    gpu = Rules(CUDA, Stats(free=free))
    stats = gpu.stats
    driver = {"_cuda_init": lambda: None, "_cuda_getDeviceCount": lambda: 1, "_cuda_getDevice": lambda: 0}
    module = {
        "_initialized": False,
        "_queued_calls": [],
        "_lazy_seed_tracker": type(torch.cuda._lazy_seed_tracker)(),
        "_cudart": object(),
        "_cached_device_count": 1,
        "default_generators": (gpu.generator,),
        "mem_get_info": lambda device=None: (stats.free, stats.free + stats.allocated),
        "memory_allocated": lambda device=None: stats.allocated,
        "memory_reserved": lambda device=None: stats.allocated,
        "max_memory_allocated": lambda device=None: stats.peak,
        "reset_peak_memory_stats": lambda device=None: setattr(stats, "peak", stats.allocated),
        "synchronize": lambda device=None: stats.syncs.update([_source_line()]),
        "empty_cache": lambda: None,
        "device": lambda device: nullcontext(),
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: False,
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch._C, create=True, **driver))
        stack.enter_context(mock.patch.multiple(torch.cuda, **module))
        stack.enter_context(mock.patch.object(torch, "Generator", Generator))
        # In a build with CUDA, optimisers would go on to ask the real driver about graph capture.
        stack.enter_context(mock.patch.object(torch.accelerator, "current_accelerator", return_value=None))
        stack.enter_context(gpu)
        if count:
            stack.enter_context(Counting(gpu))
        yield stats


@contextmanager
def pretend_mps():
    """Apple's GPU, which has no float64, not even on the way to the CPU."""
    gpu = Rules(MPS, Stats(free=16 * 2**30))
    driver = {"_has_mps": True, "_mps_get_default_generator": lambda: gpu.generator}
    with (
        mock.patch.multiple(torch._C, create=True, **driver),
        mock.patch.object(torch.backends.mps, "is_available", return_value=True),
        mock.patch.multiple(torch.mps, _default_mps_generator=None, is_available=lambda: True),
        mock.patch.object(torch, "Generator", Generator),
        gpu,
    ):
        yield gpu.stats


class AnyGenerator(type(RealGenerator)):
    def __instancecheck__(cls, value):
        return issubclass(type(value), RealGenerator)


class Generator(RealGenerator, metaclass=AnyGenerator):
    """Stands in for torch.Generator. One for the CPU is the real thing."""

    device = None

    def __new__(cls, device="cpu"):
        return RealGenerator() if torch.device(device) == CPU else super().__new__(cls)

    def __init__(self, device):
        self.device = torch.device(torch.device(device).type, 0)


class Rules(TorchFunctionMode):
    """Runs each torch call on the CPU, refuses it where the device would, and labels the storage of its results."""

    def __init__(self, device, stats):
        super().__init__()
        self.device, self.stats = device, stats
        self.generator = Generator(device)
        self.generator.seed()  # as on a real GPU, an unseeded run does not repeat
        self.running = False  # whether the present call is one on the device

    def __torch_function__(self, function, types, args=(), options=None):
        options, name = dict(options or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in INSPECTING:
            return function(*args, **options)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, args, options)
        if function in default_device._device_constructors() and options.get("device") is None:
            options["device"] = default_device.CURRENT_DEVICE
        if name in FROM_DATA:
            return self._from_data(function, name, args, options)
        if name in ("numpy", "__array__", "tolist") and _on_gpu(args[0]):
            if name != "tolist" and not options.get("force"):
                raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")
            return function(self._copy(args[0], to_gpu=False), *args[1:], **options)
        on_gpu = self._where(name, args, options)
        if options.get("device") is not None:
            options["device"] = CPU
        if (source := options.get("generator")) is not None and (source.device != CPU) != on_gpu:
            raise RuntimeError(f"{name}: the generator is on {source.device}, and the tensor is not")
        if not on_gpu:
            return function(*args, **options)
        weighted = name == "bincount" and len(_tensors((args, options))) > 1
        if (weighted or name == "kthvalue") and torch.are_deterministic_algorithms_enabled():  # as in torch 2.6
            raise RuntimeError(f"{name} on CUDA does not have a deterministic implementation")
        with self._own_generator() if source is None and RANDOM.fullmatch(name) else nullcontext():
            return self._run(function, *args, **options)

    def _attribute(self, getter, tensor):
        if not _on_gpu(tensor):
            return getter(tensor)
        pretended = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
        name = getattr(getter.__self__, "__name__", None)
        return pretended[name] if name in pretended else self._label(getter(tensor))

    def _is_gpu(self, device):
        device = CUDA if isinstance(device, int) else torch.device(device)
        if device.type != "cpu" and (device.type != self.device.type or device.index):
            raise RuntimeError(f"There is no device {device}.")
        return device.type != "cpu"

    def _where(self, name, args, options):
        """Whether a call runs on the device. Raises if its tensors may not be mixed."""
        if options.get("device") is not None:
            return self._is_gpu(options["device"])
        tensors = _tensors((args, options))
        if not any(map(_on_gpu, tensors)):
            return False
        indices = _tensors(args[1]) if name in ("__getitem__", "__setitem__") else []
        if not _on_gpu(tensors[0]) and any(_on_gpu(index) and index.ndim for index in indices):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        if name in ("__getitem__", "copy_") or (name == "__setitem__" and not any(index.ndim for index in indices)):
            if len(set(map(_on_gpu, tensors))) > 1:
                (self.stats.uploads if _on_gpu(args[0]) else self.stats.syncs)[_source_line()] += 1
            return _on_gpu(args[0])
        operands = _tensors((args[0], args[2])) if name == "__setitem__" else tensors
        in_place = name.endswith("_") and not name.endswith("__")
        if any(each.ndim and not _on_gpu(each) for each in operands) or (in_place and not _on_gpu(tensors[0])):
            raise RuntimeError(f"{name}: Expected all tensors to be on the same device, but found {self.device}, cpu")
        return True

    def _move(self, name, args, options):
        tensor, *rest = args
        copy = options.pop("copy", False)
        if name in ("cpu", "cuda"):
            to_gpu, dtype = self._is_gpu(name), None
        elif rest and isinstance(rest[0], Tensor):
            to_gpu, dtype = _on_gpu(rest[0]), rest[0].dtype
        else:
            device, dtype = torch._C._nn._parse_to(*rest, **options)[:2]
            to_gpu = _on_gpu(tensor) if device is None else self._is_gpu(device)
        return self._copy(tensor, to_gpu, dtype, copy)

    def _from_data(self, function, name, args, options):
        like = args[0] if name != "tensor" and args and isinstance(args[0], Tensor) else None
        device = options.get("device")
        to_gpu = like is not None and _on_gpu(like) if device is None else self._is_gpu(device)
        if like is not None and name != "new_tensor":
            return self._copy(like, to_gpu, options.get("dtype", (*args, None)[1]))
        for each in _tensors(args[name == "new_tensor" :]):
            if _on_gpu(each):
                self.stats.syncs[_source_line()] += 1
        return self._copy(function(*args, **options | {"device": CPU}), to_gpu)

    def _copy(self, tensor, to_gpu, dtype=None, always=False):
        crosses = to_gpu != _on_gpu(tensor)
        if crosses:
            self._refuse_float64(dtype or tensor.dtype)
            (self.stats.uploads if to_gpu else self.stats.syncs)[_source_line()] += 1
        arguments = {"dtype": dtype or tensor.dtype, "copy": always or crosses}
        return self._run(tensor.to, **arguments) if to_gpu else tensor.to(**arguments)

    def _run(self, function, /, *args, **options):
        if self.device == CUDA:
            torch.cuda.init()
        lowered = torch.is_autocast_enabled(self.device.type)
        self.running = True
        try:
            if lowered or torch.is_autocast_enabled("cpu"):
                with torch.autocast("cpu", torch.get_autocast_dtype(self.device.type), enabled=lowered):
                    return self._label(function(*args, **options))
            return self._label(function(*args, **options))
        finally:
            self.running = False

    def _label(self, result):
        for tensor in _tensors(result):
            self._refuse_float64(tensor.dtype)
            if not _on_gpu(tensor):
                storage = tensor.untyped_storage()
                self.stats.allocate(storage.nbytes())
                weakref.finalize(storage, self.stats.release, storage.nbytes())
                storage.on_pretend_gpu = True
        return result

    def _refuse_float64(self, dtype):
        if self.device == MPS and dtype == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64")

    @contextmanager
    def _own_generator(self):
        if self.device == CUDA:
            torch.cuda.init()  # which applies a seed that was given before
        theirs = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(theirs)


class Counting(TorchDispatchMode):
    """Counts the operators under each call on the device."""

    def __init__(self, rules):
        super().__init__()
        self.rules = rules

    def __torch_dispatch__(self, operator, types, args=(), options=None):
        options, name = options or {}, operator.overloadpacket.__name__
        if self.rules.running and not operator.is_view and not name.startswith(NO_KERNEL):
            line = _source_line()
            self.rules.stats.operations[line] += 1
            if _waits(name, args, options):
                self.rules.stats.syncs[line] += 1
        return operator(*args, **options)


def _waits(name, args, options):
    if name in ("index", "index_put", "index_put_"):
        return any(index.dtype == torch.bool for index in _tensors(args[1]))
    return name in WAITING or (name == "repeat_interleave" and options.get("output_size") is None)


def _on_gpu(tensor):
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "on_pretend_gpu")


def _tensors(value):
    """The tensors in nested tuples, lists and dicts."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def _source_line():
    """The line that called torch, as in "methods/balance.py:40"."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(NOT_THE_CALLER):
        frame = frame.f_back
    return f"{'/'.join(Path(frame.f_code.co_filename).parts[-2:])}:{frame.f_lineno}"
