"""Sphinx's settings. The build needs no network, and writes only to docs/generated."""

import contextlib
import io
import os
import re
import warnings
from pathlib import Path
from unittest.mock import patch

from docutils import nodes
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective
from sphinx_gallery.sorting import ExplicitOrder

import skbayes_al
from skbayes_al.cli import main

HERE = Path(__file__).parent
EXAMPLES = HERE.parent / "examples"
GALLERY = "generated/examples"

project = "skbayes-al"
release = skbayes_al.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 3
smartquotes = False  # it would turn the -- of a flag into a dash

autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = project
html_static_path = ["_static"]
html_css_files = ["layout.css"]
html_show_copyright = False
html_show_sourcelink = False
html_sidebars = {"**": ["contents.html"]}
html_theme_options = {"navbar_center": [], "secondary_sidebar_items": ["page-toc"]}

FIRST_EXAMPLES = ["cnn_loop", "pipeline_search", "text", "own_strategy", "abstaining"]
FIRST_EXAMPLES += ["cubic_bands", "noise_and_data_size", "chosen_points"]
sphinx_gallery_conf = {
    "examples_dirs": str(EXAMPLES),
    "gallery_dirs": GALLERY,
    "within_subsection_order": ExplicitOrder(
        [f"plot_{name}.py" for name in FIRST_EXAMPLES] + ["*"]
    ),
    "capture_repr": (),
    "download_all_examples": False,
    "remove_config_comments": True,
    "show_signature": False,
    "write_computation_times": False,
}

# The build is the examples' test, so it is as strict as pytest.
warnings.filterwarnings("error", category=UserWarning)
warnings.filterwarnings("error", category=RuntimeWarning)


class CommandHelp(SphinxDirective):
    """Show the output of ``skbayes-al COMMAND --help``."""

    required_arguments = 1

    def run(self):
        with (
            patch.dict(os.environ, COLUMNS="84"),
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.suppress(SystemExit),
        ):
            main([*self.arguments, "--help"])
        if not (text := out.getvalue()):
            raise self.error(f"skbayes-al has no command {self.arguments[0]}.")
        return [nodes.literal_block(text, text, language="text")]


def link_to_gallery(app, name, source):
    """Point links to the scripts, which work in a clone, at their pages."""
    text = source[0].replace("](../examples)", f"](/{GALLERY}/index.rst)")
    script = r"\]\((?:\.\./)+examples/(\w+)\.py\)"
    source[0] = re.sub(script, rf"](/{GALLERY}/\1.rst)", text)


def skip_inherited(app, what, name, member, skip, options):
    """Keep our own methods, but not our overrides of skorch's and torch's hooks."""
    from skorch import NeuralNet

    if getattr(member, "__qualname__", "") == "BNNRegressor.predict_proba":
        return True  # it exists only to hide skorch's
    kept = {"fit", "partial_fit", "predict", "predict_proba"}
    ours = str(getattr(member, "__module__", "")).startswith("skbayes_al")
    return skip or not ours or (hasattr(NeuralNet, name) and name not in kept)


def require_figures(app, error):
    if error or not app.config.sphinx_gallery_conf["plot_gallery"]:
        return
    for script in EXAMPLES.glob("plot_*.py"):
        if not (HERE / GALLERY / f"images/sphx_glr_{script.stem}_001.png").exists():
            logging.getLogger(__name__).warning(f"{script.name} drew no figure.")


def setup(app):
    app.add_directive("command-help", CommandHelp)
    app.connect("source-read", link_to_gallery)
    app.connect("autodoc-skip-member", skip_inherited)
    app.connect("build-finished", require_figures)
