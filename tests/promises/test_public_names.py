"""What programs rely on: every public name, argument, default and flag.

A line of public.txt may gain a keyword argument or a choice. None may go or otherwise
change. To list today's lines, run this file.
"""

import argparse
import importlib
import inspect
import pkgutil
import re
from pathlib import Path
from unittest import mock

import pytest

import skbayes_al
from skbayes_al import strategies
from skbayes_al.cli import main


def signature(function):
    found = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in found.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(parameters)))


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("skbayes_al")


def methods(kind):
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        member = getattr(member, "fn", member)  # scikit-learn's available_if
        member = getattr(member, "__func__", member)
        if not name.startswith("_") and inspect.isfunction(member) and is_ours(member):
            yield name, member


def properties(kind):
    """Fitted attributes, which end in "_", are pinned by the stored pickles."""
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        is_plain = name == name.strip("_")
        if is_plain and isinstance(member, property) and is_ours(member.fget):
            yield name


def python_names():
    inner = [found.name for found in pkgutil.iter_modules(skbayes_al.__path__)]
    for path in ["", *(f".{name}" for name in inner if not name.startswith("_"))]:
        module = importlib.import_module(f"skbayes_al{path}")
        for name in sorted(getattr(module, "__all__", ())):
            thing, full_name = getattr(module, name), f"{module.__name__}.{name}"
            if path and name in skbayes_al.__all__:
                yield full_name
                continue
            yield full_name + signature(thing)
            if inspect.isclass(thing):
                for method_name, method in methods(thing):
                    yield f"{full_name}.{method_name}{signature(method)}"
                yield from (f"{full_name}.{name}" for name in properties(thing))


def flags(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from flags(command)
        elif action.dest != "help":
            name = " ".join(action.option_strings) or action.dest.upper()
            choices = f" {{{','.join(action.choices)}}}" if action.choices else ""
            yield f"{parser.prog} {name}{choices}"


def public_lines():
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as spy:
        spy.side_effect = SystemExit
        with pytest.raises(SystemExit):
            main([])
    return [*python_names(), *flags(spy.call_args.args[0])]


def test_the_public_names_are_as_pinned():
    pinned = Path(__file__).with_name("public.txt").read_text().splitlines()
    assert public_lines() == pinned


@pytest.mark.parametrize("name", strategies.__all__)
def test_strategies_start_with_the_same_arguments(name):
    common = signature(strategies.random_sampling).removesuffix(")")
    assert signature(getattr(strategies, name)).startswith(common)


if __name__ == "__main__":
    print("\n".join(public_lines()))
