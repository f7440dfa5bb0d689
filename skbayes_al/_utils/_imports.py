"""Post-import hooks: running code when another library is imported."""

import copy
import sys
import threading
from collections.abc import Callable
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def when_imported(name: str, act: Callable[[], object]) -> None:
    """Call ``act`` now if the module is loaded, or else as its import ends."""
    if name in sys.modules:
        act()
    else:
        sys.meta_path.insert(0, _Watcher(name, act))


class _Watcher(MetaPathFinder):
    def __init__(self, name: str, act: Callable[[], object]) -> None:
        self._name, self._act = name, act
        self._asking: set[int] = set()  # threads; another finder may ask this in turn

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self._name or (thread := threading.get_ident()) in self._asking:
            return None
        self._asking.add(thread)
        try:
            spec = find_spec(name) if target is None else None  # None on a reload
        finally:
            self._asking.discard(thread)
        if spec is None or (loader := spec.loader) is None:
            return spec

        def load(module: ModuleType) -> None:
            module.__loader__ = spec.loader = loader
            loader.exec_module(module)
            self._act()

        spec.loader = copy.copy(loader)  # it may serve other modules too
        vars(spec.loader)["exec_module"] = load
        return spec
