"""Runs Warp kernels on torch tensors, and the few idioms that all kernels share.

A kernel serves CUDA and the CPU from one source. Its thread `(row, chunk)` handles `span`
consecutive items of a row: one on CUDA, and the whole row on a CPU, where that inner loop is what
the compiler vectorizes. Loops are written with `while`, because Warp's `range` keeps LLVM from
vectorizing, and hot arrays are re-wrapped with `wp.array(ptr=...)`, which makes their stride a
constant; so must be what `wp.empty` gives. Scalars vectorize more surely than `vec2` or `vec4`.
In a kernel, `a = b` makes `a` another name for `b`; `a = int(b)` makes a copy.
"""

import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

import torch
import warp as wp

_log = logging.getLogger("fastbody.kernels")
_loading = threading.Lock()
_loaded: set[tuple[str, torch.device]] = set()
VARIANTS: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []  # for compiling ahead
_prepared = threading.local()  # its attributes' dictionary holds a thread's launches
_MOST_PREPARED = 256
_SLOW_LOAD = 0.7  # seconds after which loading a module must mean compiling it

if wp.config.log_level == wp.LOG_INFO:  # Warp's default prints to standard output
    wp.config.log_level = wp.LOG_WARNING


def configure(module: str, fused: bool = True) -> None:
    """Set a kernel module's compiler options.

    Without `fused` multiply-adds, `a * b - c * d` changes only its sign when the products swap, so
    two triangles always agree about which side of their shared edge a point is on.
    """
    wp.set_module_options({"enable_backward": False, "fuse_fp": fused}, module)


def variants(*used: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a function that writes a kernel around constants, such as a number of lanes.

    Each of the kernels is compiled alone, on first use. `used` lists the constants that occur.
    """
    flags = f"{wp.config.cpu_compiler_flags or '-march=native'} -ffp-contract=fast"
    options = {"enable_backward": False, "cpu_compiler_flags": flags}

    def decorate(write: Callable[..., Any]) -> Callable[..., Any]:
        @functools.cache
        def kernel(*constants: Any) -> Any:
            with _loading:
                return wp.kernel(write(*constants), module="unique", module_options=options)

        VARIANTS.extend((kernel, own if isinstance(own, tuple) else (own,)) for own in used)
        return kernel

    return decorate


def require(
    name: str, tensor: torch.Tensor, shape: tuple[int | None, ...], dtype: torch.dtype
) -> None:
    """Raise unless `tensor` has this dtype and shape; None matches any size."""
    fits = tensor.ndim == len(shape) and tensor.dtype == dtype
    for expected, size in zip(shape, tensor.shape, strict=False):
        fits &= expected is None or expected == size
    if not fits:
        wanted = ", ".join("*" if size is None else str(size) for size in shape)
        raise ValueError(
            f"{name} must be {dtype} [{wanted}], not {tensor.dtype} {list(tensor.shape)}"
        )


def launch(kernel: Any, dim: int | tuple[int, ...], *arguments: Any) -> None:
    """Launch on the tensors' device. Tensors that the kernel writes must be contiguous.

    Preparing a launch takes longer than many a kernel, and holds Python's lock. So each thread
    keeps those that it has prepared, and only points them at new memory.
    """
    tensors = [value.contiguous() for value in arguments if isinstance(value, torch.Tensor)]
    key = kernel, dim, *[(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]
    prepared: dict[Any, Any] = vars(_prepared)
    if key not in prepared:
        if len(prepared) == _MOST_PREPARED:
            prepared.clear()
        prepared[key] = _prepare(kernel, dim, arguments)
    command, arrays, scalars, device = prepared[key]
    if command is None:  # it has no threads
        return
    for (index, array), tensor in zip(arrays, tensors, strict=True):
        array.data = tensor.data_ptr()
        command.set_param_at_index_from_ctype(index, array)
    for index in scalars:
        command.set_param_at_index(index, arguments[index])
    command.launch(_warp_stream(torch.cuda.current_stream(device)) if tensors[0].is_cuda else None)


def _prepare(kernel: Any, dim: int | tuple[int, ...], arguments: tuple[Any, ...]) -> Any:
    """Warp's command, its arrays with their places, the places of the rest, and its device."""
    devices = {argument.device for argument in arguments if isinstance(argument, torch.Tensor)}
    if len(devices) != 1:
        raise ValueError(f"tensors must share one device, not {sorted(map(str, devices))}")
    device, inputs, arrays, scalars = devices.pop(), list(arguments), [], []
    if (kernel.module.name, device) not in _loaded:
        _load(kernel.module, device)
    for index, (value, parameter) in enumerate(zip(arguments, kernel.adj.args, strict=True)):
        if isinstance(value, torch.Tensor):
            layout = torch.empty(value.shape, dtype=value.dtype, device="meta")  # holds no memory
            inputs[index] = wp.from_torch(layout, parameter.type.dtype, return_ctype=True)
            arrays.append((index, inputs[index]))
        else:
            scalars.append(index)
    command = wp.launch(kernel, dim, inputs, device=str(device), record_tape=False, record_cmd=True)
    return command, arrays, scalars, device


def launch_rows(kernel: Any, rows: int, items: int, *arguments: Any) -> None:
    """Launch over `rows` x `items`. The kernel takes `span` before `arguments`."""
    span = 1 if arguments[0].is_cuda else max(items, 1)
    launch(kernel, (rows, -(-items // span)), span, *arguments)


def collect(
    run: Callable[..., None], room: int, *examples: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """Return the rows that a kernel appends, however many. Waits for the device.

    `run(count, *lists)` launches it. It takes a slot by adding one to `count[0]`, and fills that
    row of each list if there is one. The lists have the type and the row shape of `examples`.
    """
    while True:
        count = examples[0].new_zeros(1, dtype=torch.int32)
        lists = [example.new_empty((room, *example.shape[1:])) for example in examples]
        run(count, *lists)
        if (found := int(count)) <= room:
            return tuple(rows[:found] for rows in lists)
        room = found


@functools.cache
def _warp_stream(stream: torch.cuda.Stream) -> wp.Stream:
    # Kept for good: dropping a wrapper unregisters the stream under every other wrapper of it.
    return wp.stream_from_torch(stream)


def _load(module: Any, device: torch.device) -> None:
    """Compile or load a module once, however many threads want it."""
    with _loading:
        wp.init()
        notice = threading.Timer(_SLOW_LOAD, _announce_compilation)
        notice.start()
        try:
            wp.load_module(module, str(device))
        finally:
            notice.cancel()
        _loaded.add((module.name, device))


@functools.cache
def _announce_compilation() -> None:
    _log.warning("Compiling kernels. This happens once; later runs start at once.")


@wp.func
def natural(index: int) -> int:
    """Tell the compiler that an index is not negative, which spares Warp's wrap-around."""
    return index & 0x7FFFFFFF


@wp.func
def lesser(a: float, b: float) -> float:
    """One instruction, where `wp.min` takes three to pass over NaN."""
    return wp.where(a < b, a, b)


@wp.func
def greater(a: float, b: float) -> float:
    return wp.where(a > b, a, b)


@wp.func
def rank(value: float, index: int) -> wp.int64:
    """Pack a value of zero or more with an index, so that one atomic picks the least or most."""
    return (wp.int64(wp.cast(value, wp.int32)) << wp.int64(32)) | wp.int64(index)


def unrank(ranks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Split what `rank` packed into float32 values and int32 indices."""
    return (ranks >> 32).int().view(torch.float32), ranks.int()


UNRANKED = 0x7F800000_FFFFFFFF  # rank(inf, -1): where a search for the least starts
