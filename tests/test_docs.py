"""Run the code in the README, the manual and the docstrings."""

import argparse
import doctest
import json
import pkgutil
import re
import shlex
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from modAL.models import ActiveLearner
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import skbayes_al
from skbayes_al.cli import main
from skbayes_al.strategies import auto_sampling

ROOT = Path(__file__).parents[1]
PACKAGE = Path(skbayes_al.__file__).parent
MANUAL = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("docs/*/*.md")])
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
FENCE = re.compile(r"^```(\S*).*\n((?s:.*?))^```$", re.MULTILINE)
NOT_RUN = "# Not run by the tests"


def blocks(page, *languages):
    """Return the page's code, padded so that a traceback gives the page's lines."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(2)) + match[2]
        for match in FENCE.finditer(text)
        if match[1] in languages
    ]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def pages_with(*languages):
    pages = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=name_of)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache" / name)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def readers_data():
    """Return the names that a page may take for granted."""
    X, y = load_digits(return_X_y=True)
    X_pool, X_test, y_pool, y_test = train_test_split(X / 16, y, random_state=0)
    model = skbayes_al.BBVILogisticRegression(random_state=0)
    return {
        "X_seed": X_pool[:20],
        "y_seed": y_pool[:20],
        "X_pool": X_pool[20:],
        "X_test": X_test,
        "y_test": y_test,
        "oracle": y_pool[20:].__getitem__,
        "learner": ActiveLearner(model, auto_sampling, X_pool[:20], y_pool[:20]),
        "asked": [],
    }


def readers_images():
    """Make image files, and a tiny model in a folder named as the default one."""
    hf = pytest.importorskip("transformers")
    config = hf.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    hf.Dinov2Model(config).save_pretrained(folder := Path("facebook/dinov2-small"))
    settings = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    paths = [f"{i}.png" for i in range(20)]
    pixels = np.random.default_rng(0).integers(0, 256, (20, 8, 8, 3), dtype=np.uint8)
    for path, image in zip(paths, pixels, strict=True):
        Image.fromarray(image).save(path)
    return {"paths": paths, "labels": ["cat", "dog"] * 5}


@pages_with("python", "py")
def test_a_pages_python_runs(page):
    names = readers_data()
    torch.manual_seed(0)  # for the weights of a page's own module
    for block in blocks(page, "python", "py"):
        code = compile(block, str(page), "exec")
        if block.lstrip().startswith(NOT_RUN):
            continue
        if "ImageEmbedder(" in block:
            names |= readers_images()
        exec(code, names)
    if page.stem == "README":
        names |= {"X_test": names["X"][1200:], "y_test": names["y"][1200:]}
    if page.stem in ("README", "python-loop"):
        assert len(set(names["asked"])) == len(names["asked"]) > 0
        assert names["learner"].score(names["X_test"], names["y_test"]) > 0.85
    if page.stem == "own-net":
        ours, stock = names["accuracies"]
        assert min(ours, stock) > 0.7


def commands(pattern, read):
    """Give a test each match in the pages, split as a shell would."""
    found = [
        pytest.param(shlex.split(command, comments=True), id=f"{page.stem}: {command}")
        for page in PAGES
        for command in re.findall(pattern, read(page).replace("\\\n", " "))
    ]
    assert found
    return pytest.mark.parametrize("argv", found)


@commands(
    r"(?<!\w)skbayes[-_]al +([^&|>#\n]+)",
    lambda page: re.sub(r"(?<!\S)#.*", "", "".join(blocks(page, "sh", "bash"))),
)
def test_a_pages_commands_have_valid_flags(argv, monkeypatch):
    parse = argparse.ArgumentParser.parse_known_args

    def exactly(parser, *args):
        parser.allow_abbrev = False  # or a flag that has grown longer would pass
        return parse(parser, *args)

    def only_parse(parser, args):
        raise SystemExit(f"unknown: {exactly(parser, args)[1]}")

    monkeypatch.setattr(argparse.ArgumentParser, "parse_known_args", exactly)
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", only_parse)
    with pytest.raises(SystemExit, match=r"^(unknown: \[\]|0)$"):  # 0 after --help
        main(argv)


@commands(r"python -m (benchmarks\.[a-z][^`&|>#\n]+)", lambda p: p.read_text("utf-8"))
def test_a_pages_benchmarks_exist_and_have_its_flags(argv):
    code = (ROOT / f"{argv[0].replace('.', '/')}.py").read_text("utf-8")
    for helper in re.findall(r"benchmarks\.shared\.(\w+) import", code):
        code += (ROOT / f"benchmarks/shared/{helper}.py").read_text("utf-8")
    flags = {word.partition("=")[0] for word in argv if word.startswith("--")}
    assert flags <= set(re.findall(r'"(--[\w-]+)"', code))


def test_each_benchmark_is_quoted_by_its_topics_page():
    scripts = set(ROOT.glob("benchmarks/*/[!_]*.py")) - set(ROOT.glob("*/shared/*"))
    assert scripts
    for script in scripts:
        topic = script.parent.name
        page = ROOT / f"docs/measurements/{topic.replace('_', '-')}.md"
        command = rf"benchmarks\.{topic}\.{script.stem}\b"
        assert re.search(command, page.read_text("utf-8")), script


@pytest.mark.parametrize("name", ["README.md", "docs/index.md"])
def test_every_guide_has_a_way_in(name):
    linked = re.findall(r"guides/([\w-]+)\.md\)", (ROOT / name).read_text("utf-8"))
    assert set(linked) == {page.stem for page in ROOT.glob("docs/guides/*.md")}


@pytest.mark.parametrize("name", ["README.md", "benchmarks/README.md"])
def test_links_outside_the_sphinx_build_lead_to_files(name):
    links = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / name).read_text("utf-8"))
    assert links
    assert [link for link in links if not ((ROOT / name).parent / link).exists()] == []


@pytest.mark.parametrize(
    "name",
    [
        ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
        for file in sorted(PACKAGE.rglob("*.py"))
        if ">>> " in file.read_text(encoding="utf-8")
    ],
)
def test_docstring_examples_give_what_they_show(name):
    module = import_module(name)
    assert any(test.examples for test in doctest.DocTestFinder().find(module))
    assert doctest.testmod(module, verbose=False).failed == 0


def test_the_api_page_lists_every_public_name():
    listed = []
    for block in blocks(ROOT / "docs/reference/api.md", "{eval-rst}"):
        module = import_module(re.search(r"module:: (\S+)", block)[1])
        listed += [getattr(module, name) for name in re.findall(r"   (\w+)\n", block)]
    parts = [part.name for part in pkgutil.iter_modules(skbayes_al.__path__)]
    modules = [import_module(f"skbayes_al.{part}") for part in parts if part[0] != "_"]
    public = {
        getattr(module, name)
        for module in [skbayes_al, *modules]
        for name in getattr(module, "__all__", [])
    }
    assert set(listed) == public
