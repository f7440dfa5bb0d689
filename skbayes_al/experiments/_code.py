"""Checksums that detect edits to a function or class between runs.

Run folders store these checksums, so what goes into them must not change.
"""

import ast
import hashlib
import inspect
import json
import sys
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from typing import Any

_SCALARS = int | float | str


class Code(str):
    """A name, then checksums of the code's text and of its syntax."""

    def matches(self, stored: Any) -> bool:
        old, new = str(stored).split(" "), self.split(" ")
        return old[0] == new[0] and old[-1] in new


def describe_code(code: Any, describe: Callable[[Any], Any]) -> Code:
    """Name a library's code. The user's own may be edited, so add checksums."""
    owner = getattr(code, "__objclass__", code)  # str.split has no module
    module = getattr(owner, "__module__", None) or ""
    package = module.partition(".")[0]
    if is_library(module):
        name = f"{package}.{code.__qualname__}"
        if "<locals>" not in name:
            return Code(name)
        # Made by a factory, such as modAL's make_query_strategy.
        return Code(f"{name} {_digest(describe(_captured(code)))}")
    source = []
    with suppress(OSError, TypeError):
        source = [inspect.getsource(code)]
    # The text's checksum counts only within that of a function that holds this one.
    text = _digest([*source, *_bound(code, _SCALARS)])
    meaning = _digest([_syntax(code), describe(_captured(code))])
    return Code(f"{code.__qualname__} {text} {meaning}")


def is_library(module: str, file: str | None = None) -> bool:
    """Return whether a module is an installed library, and not the user's own code."""
    file = file or getattr(sys.modules.get(module), "__file__", None) or ""
    package = module.partition(".")[0]
    return package in {"skbayes_al", *sys.stdlib_module_names} or "-packages" in file


def function_digest(function: FunctionType) -> str:
    """Return a checksum of a function's own syntax, and the numbers and text in it."""
    keywords = (function.__kwdefaults__ or {}).values()
    given = [value for value in keywords if isinstance(value, _SCALARS)]
    syntax = _function_syntax(function.__code__)
    return _digest([syntax, *_bound(function, _SCALARS), *given])


def class_digest(cls: type) -> str:
    """Return a checksum of a class's syntax, without its bases'."""
    return _digest([_class_syntax(cls)])


def value_digest(value: Any) -> str:
    """Return a checksum of plain data, or of syntax trees."""
    return _digest([_shape(value)])


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256("".join(map(json.dumps, parts)).encode()).hexdigest()[:16]


def _captured(code: Any) -> list[Any]:
    """List the values bound into a function, except mutable ones."""
    if inspect.isbuiltin(code) and not inspect.ismodule(code.__self__):
        return [code.__self__]
    keywords = (inspect.isfunction(code) and code.__kwdefaults__) or {}
    return [
        value
        for value in (*_bound(code, object), *keywords.values())
        if isinstance(value, _SCALARS | tuple | partial)
        or (inspect.isroutine(value) and value is not code)
    ]


def _bound(code: Any, kinds: Any) -> list[Any]:
    if not inspect.isfunction(code):
        return []
    values = []
    for cell in code.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            values.append(cell.cell_contents)
    return [v for v in (*values, *(code.__defaults__ or ())) if isinstance(v, kinds)]


def _syntax(code: Any) -> Any:
    """Return the code's structure, without its layout, comments and docstrings."""
    if inspect.isclass(code):
        own = [base for base in code.__mro__ if base.__module__ == code.__module__]
        return [_class_syntax(base) for base in own]
    compiled = getattr(inspect.unwrap(code), "__code__", None)
    return None if compiled is None else _function_syntax(compiled)


def _function_syntax(compiled: CodeType) -> Any:
    with suppress(OSError, SyntaxError):
        tree = ast.parse("".join(inspect.findsource(compiled)[0]))
        if nodes := [node for node in ast.walk(tree) if _defines(node, compiled)]:
            return _shape(nodes)
    return _bytecode(compiled)  # typed at a prompt


def _class_syntax(cls: type) -> Any:
    with suppress(OSError, TypeError, SyntaxError):
        return _shape(ast.parse(textwrap.dedent(inspect.getsource(cls))))
    # A class in a notebook has no source, though its methods have.
    parts: list[Any] = [base.__name__ for base in cls.__bases__]
    for name, item in sorted(vars(cls).items()):
        member = getattr(item, "__func__", getattr(item, "fget", item))
        if inspect.isfunction(member):
            parts.append([name, _syntax(member), _bound(member, _SCALARS)])
        elif not name.startswith("__"):
            with suppress(TypeError, ValueError):  # keep only plain constants
                parts.append([name, json.dumps(member)])
    return parts


def _defines(node: ast.AST, compiled: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        return (node.name, line) == (compiled.co_name, compiled.co_firstlineno)
    if not isinstance(node, ast.Lambda) or compiled.co_name != "<lambda>":
        return False
    # A lambda may share its line with others, and with the call that it is in.
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return node.lineno == compiled.co_firstlineno and any(
        start <= (line, column) <= end
        for line, _, column, _ in compiled.co_positions()
        if line and column
    )


def _shape(node: Any) -> Any:
    # Not ast.dump, whose text changes with Python's version.
    if isinstance(node, list):
        return [_shape(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = {key: _shape(value) for key, value in ast.iter_fields(node) if value}
        return [type(node).__name__, fields]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode(value: Any) -> Any:
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, *map(_bytecode, value.co_consts)]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
