"""Imports the libraries that can stand in for fastbody's own kernels."""

from importlib import import_module
from types import ModuleType

from fastbody.errors import UsageError

GUIDE = "docs/backends.md in fastbody's source says how to install it"


def import_backend(module: str) -> ModuleType:
    """Import a module of pytorch3d or kaolin, or say what is missing and where the cure is."""
    library = module.partition(".")[0]
    try:
        return import_module(module)
    except (ImportError, OSError, RuntimeError) as error:  # also a build for another torch
        absent = isinstance(error, ModuleNotFoundError) and error.name == library
        problem = "is not installed" if absent else f"cannot be imported ({error})"
        raise UsageError(f"{library} {problem}; {GUIDE}") from error
