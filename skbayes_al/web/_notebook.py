"""Showing the page in a notebook cell's output."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from urllib.parse import urlsplit

# Jupyter on any local port, and VS Code's output pane with the window around it.
# No web site can have these origins, and they still need the token.
FRONT_ENDS = "http://localhost:* http://127.0.0.1:* vscode-webview: vscode-file:"

# Keys meant for the page are Jupyter's shortcuts until the frame has the focus.
# But code that is being typed in another cell must not become a label.
_TAKE_FOCUS = (
    "const at = document.activeElement; "
    "if (!(at.isContentEditable ? at.textContent : at.value)) "
    "{ this.focus(); this.scrollIntoView({ block: 'nearest' }) }"
)
_HTML = """\
<p>Label here, then press Finish. For a tab of its own:
<a href="{address}" target="_blank" rel="noopener">{address}</a></p>
<iframe src="{address}" title="Labelling page" onload="{take_focus}"
style="box-sizing: border-box; width: 100%; height: 640px; border: 1px solid #8886">
</iframe>
<p><small>Keys go to the page once you click on it. If the kernel is on another machine,
run <code>ssh -L {port}:127.0.0.1:{port} HOST</code> on yours, then open the
address.</small></p>"""


def in_notebook() -> bool:
    """Whether this is a Jupyter kernel. IPython in a terminal has none."""
    ipython = sys.modules.get("IPython")
    return bool(ipython and getattr(ipython.get_ipython(), "kernel", None))


def invitation(address: str) -> str:
    return f"Label here, then press Finish:\n{address}"


@contextmanager
def cell_output(labels: Path) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows an address. A plain line replaces it at the end."""
    from IPython.display import DisplayHandle

    output = DisplayHandle()

    def show(address: str) -> None:
        html = _HTML.format(
            address=escape(address), port=urlsplit(address).port, take_focus=_TAKE_FOCUS
        )
        output.display({"text/plain": invitation(address), "text/html": html}, raw=True)

    try:
        yield show
    finally:  # a saved notebook should hold neither a dead frame nor a token
        kept = f"Labels are in {labels}." if labels.exists() else "No label was saved."
        output.update({"text/plain": f"The page has stopped. {kept}"}, raw=True)
