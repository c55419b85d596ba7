"""Names that a package imports on first use. The pytest plugin loads these packages in every run."""

from collections.abc import Callable
from importlib import import_module


def exports(package: str, modules: dict[str, str]) -> tuple[list[str], Callable[[str], object]]:
    """`__all__` and `__getattr__` for a package. `modules` holds the names that each of its modules gives."""
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return sorted(homes), find
