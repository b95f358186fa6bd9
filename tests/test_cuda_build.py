import importlib
import pkgutil
import sys

import pytest
import warp as wp

import fastbody_kernels
from fastbody_kernels.lanes import LANES
from fastbody_kernels.launch import VARIANTS

FOUND = pkgutil.iter_modules(fastbody_kernels.__path__, "fastbody_kernels.")
MODULES = [
    module
    for module in (importlib.import_module(found.name) for found in FOUND)
    if any(isinstance(value, wp.Kernel) for value in vars(module).values())
]


@pytest.mark.skipif(sys.platform == "darwin", reason="Warp has no CUDA compiler on macOS")
@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_kernel_compiles_for_sm_90(module, tmp_path):
    (binary,) = wp.compile_aot_module(module, arch=90, module_dir=tmp_path, use_ptx=False)
    code = binary.read_bytes()
    assert code.startswith(b"\x7fELF")
    for kernel in vars(module).values():
        assert not isinstance(kernel, wp.Kernel) or kernel.key.encode() in code


@pytest.mark.skipif(sys.platform == "darwin", reason="Warp has no CUDA compiler on macOS")
@pytest.mark.parametrize(
    ("write", "constants"), [(write, own) for write, own in VARIANTS if own[0] == LANES["cuda"]]
)
def test_every_variant_for_cuda_compiles_for_sm_90(write, constants, tmp_path):
    kernel = write(*constants)
    (binary,) = wp.compile_aot_module(kernel.module, arch=90, module_dir=tmp_path, use_ptx=False)
    assert kernel.key.encode() in binary.read_bytes()
