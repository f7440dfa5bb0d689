"""The manual's build runs the examples, and fails on a warning or a missing figure."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


def test_the_build_runs_every_script():
    assert len(SCRIPTS) >= 10
    # sphinx-gallery would show a script of another name without running it.
    assert [script.name for script in SCRIPTS if script.name[:5] != "plot_"] == []


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_script_uses_only_public_names(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("skbayes_al"):
            public = import_module(node.module).__all__
            assert "._" not in node.module
            assert {alias.name for alias in node.names} <= set(public)
        elif isinstance(node, ast.Attribute):
            assert node.attr.startswith("__") or not node.attr.startswith("_")
