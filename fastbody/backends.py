"""Imports the libraries that can stand in for fastbody's own kernels."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from fastbody.errors import UsageError

GUIDE = "docs/backends.md in fastbody's source says how to install it"


def import_backend(module: str) -> ModuleType:
    """Import a module of pytorch3d or kaolin, or say what is missing and where the cure is."""
    library = module.partition(".")[0]
    try:
        return import_module(module)
    except (ImportError, OSError, RuntimeError) as error:  # also a build for another torch
        absent = find_spec(library) is None
        problem = "is not installed" if absent else f"cannot be imported ({error})"
        raise UsageError(f"{library} {problem}; {GUIDE}") from error


@contextmanager
def running(library: str, device: object) -> Iterator[None]:
    """Explain the failure of a library that was built without CUDA."""
    try:
        yield
    except RuntimeError as error:
        if not re.search("Not compiled with GPU|built without CUDA|no kernel image", str(error)):
            raise
        raise UsageError(f"this build of {library} cannot run on {device}; {GUIDE}") from error
