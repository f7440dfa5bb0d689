"""The user's own code that a model or a strategy uses, directly or indirectly.

Run folders store these checksums, so what goes into them must not change.
"""

import ast
import dis
import gc
import importlib
import importlib.util
import inspect
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._draws import nested_estimators
from ._code import class_digest, function_digest, is_library, value_digest
from ._describe import checksum, describe

# Bounds on the search through containers and objects, which may hold a data set.
_MAX_DEPTH, _MAX_ITEMS = 12, 1000
_CONSTANTS = int | float | str | bytes | np.generic | None
_Found = Iterator[Any]


def dependencies(root: Any) -> dict[str, str]:
    """Return checksums, by name, of the functions, classes and globals it uses."""
    search = _Search()
    queue, seen = deque([(root, 0)]), {}
    while queue:
        value, depth = queue.popleft()
        if isinstance(value, _CONSTANTS | ModuleType | FrameType) or id(value) in seen:
            continue
        seen[id(value)] = value  # held, so that its id is not used again
        if inspect.isfunction(value) and _is_own(value.__globals__):
            queue.extend((item, 0) for item in search.function(value))
        elif inspect.isclass(value):
            queue.extend((item, 0) for item in search.own_class(value))
        elif depth < _MAX_DEPTH:
            queue.extend((item, depth + 1) for item in search.container(value))
    return {
        name: " ".join(sorted(digests))
        for name, digests in sorted(search.digests.items())
        if name not in search.written
    }


def changed_dependencies(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """List the changed names. An added or removed one implies another change."""
    return [name for name in old if new.get(name, old[name]) != old[name]]


class _Search:
    """Each method records one object's checksums, and yields what it refers to."""

    def __init__(self) -> None:
        self.digests: dict[str, set[str]] = defaultdict(set)
        self.written: set[str] = set()  # globals that are state, such as counters

    def function(self, function: FunctionType) -> _Found:
        self.digests[function.__qualname__].add(function_digest(function))
        yield from self._references(function)

    def own_class(self, cls: type) -> _Found:
        if is_library(cls.__module__):
            return
        self.digests[cls.__qualname__].add(class_digest(cls))
        yield from cls.__bases__
        for name, item in list(vars(cls).items()):
            member = getattr(item, "__func__", item)
            if inspect.isfunction(member) and _is_covered(member, name, cls):
                yield from self._references(member)
            else:
                yield member

    def container(self, value: Any) -> _Found:
        if inspect.isfunction(value):  # a library's, which may wrap one of the user's
            yield from (value.__closure__, vars(value))
            return
        if isinstance(value, FrozenEstimator):
            for part in nested_estimators(value.estimator):
                self._fitted_arrays(part)
        yield type(value)
        yield from gc.get_referents(value)[:_MAX_ITEMS]

    def _fitted_arrays(self, model: Any) -> None:
        for key, value in getattr(model, "__dict__", {}).items():
            if key.endswith("_") and isinstance(value, np.ndarray):
                name = f"the frozen {type(model).__name__}"
                self.digests[name].add(checksum(value))

    def _references(self, function: FunctionType) -> _Found:
        held: list[Any] = [function.__defaults__, function.__kwdefaults__]
        held.append(vars(function))
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                held.append(cell.cell_contents)
        steps = list(_instructions(function.__code__))
        for before, step in zip([steps[0], *steps[:1], *steps], steps, strict=False):
            if step.opname == "STORE_GLOBAL":
                self.written.add(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                held += self._global(step.argval, function.__globals__)
            elif step.opname == "IMPORT_NAME":  # its level was loaded two steps before
                level = before.argval if isinstance(before.argval, int) else 0
                held += _import_own("." * level + step.argval, function.__globals__)
        # Of a module, follow only what the function names, as in helpers.score.
        names = {step.argval for step in steps if step.opcode in dis.hasname}
        modules: set[ModuleType] = set()
        for item in held:  # the loop appends to held
            if isinstance(item, ModuleType) and item not in modules:
                modules.add(item)
                for name in sorted(names) if _is_own(vars(item)) else ():
                    held += self._global(name, vars(item))
        yield from held

    def _global(self, name: str, namespace: dict[str, Any]) -> list[Any]:
        if name not in namespace or name.startswith("__"):
            return []
        value, assigned = namespace[name], _assignments(name, namespace)
        # A call's result, such as the time, may differ in each process.
        calls = any(isinstance(n, ast.Call) for x in assigned for n in ast.walk(x))
        if _is_constant(value) and not calls:
            self.digests[name].add(value_digest(describe(value)))
        elif assigned:
            self.digests[name].add(value_digest(assigned))
        return [value]


def _is_own(namespace: dict[str, Any]) -> bool:
    return not is_library(namespace.get("__name__") or "", namespace.get("__file__"))


def _is_covered(function: FunctionType, name: str, cls: type) -> bool:
    """Return whether the class's checksum or settings already cover a method."""
    made_in = cls.__qualname__, "__create_fn__"  # the second by dataclasses
    return name == "__init__" or function.__code__.co_qualname.startswith(made_in)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return isinstance(value, _CONSTANTS)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _import_own(name: str, namespace: dict[str, Any]) -> list[ModuleType]:
    """Import a module that a function imports in its body, if it is the user's."""
    with suppress(Exception):  # the function will raise it, if that line runs
        name = importlib.util.resolve_name(name, namespace.get("__package__"))
        top = name.partition(".")[0]
        if spec := importlib.util.find_spec(top):
            place = spec.origin or next(iter(spec.submodule_search_locations or ()))
            if not is_library(top, place):
                return [importlib.import_module(top), importlib.import_module(name)]
    return []


def _assignments(name: str, namespace: dict[str, Any]) -> list[ast.AST]:
    """Return the expressions that a file assigns to one of its globals."""
    with suppress(KeyError, TypeError, OSError, SyntaxError, ValueError):
        return _assigned_in(Path(namespace["__file__"]).read_bytes()).get(name, [])
    return []


@lru_cache(maxsize=16)
def _assigned_in(source: bytes) -> dict[str, list[ast.AST]]:
    found: dict[str, list[ast.AST]] = {}
    nodes: list[ast.AST] = [ast.parse(source)]
    for node in nodes:  # the loop appends to nodes
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in getattr(node, "targets", None) or [vars(node)["target"]]:
                for part in ast.walk(target):
                    if isinstance(part, ast.Name):
                        found.setdefault(part.id, []).append(node.value)
        elif not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr):
            nodes.extend(ast.iter_child_nodes(node))
    return found
