"""A contact sheet: one self-contained HTML page of the images to label."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path

from ..._images import UnreadableImageError
from ..._tables import is_free, write_file
from .._source import Positions, Source

_SIDE = 320
_MARK = '<!doctype html>\n<meta name="generator" content="skbayes-al contact sheet 1">'
_STYLE = """
body { font: 15px system-ui, sans-serif; margin: 1.5em; }
main { display: grid; gap: 1.2em; grid-template-columns: repeat(auto-fill, 240px); }
figure { margin: 0; overflow-wrap: anywhere; break-inside: avoid; }
img { width: 240px; height: 200px; object-fit: contain; background: #eee; }
small { color: #666; }
"""


def check_can_write_sheet(path: Path) -> None:
    """Refuse to replace anything but an earlier sheet."""
    if not is_free(path):
        with path.open("rb") as file:
            if file.read(len(_MARK)) != _MARK.encode():
                raise FileExistsError(
                    f"{path} is not a contact sheet of this command, and would be "
                    "replaced by one. Move it, or choose another name with --out."
                )


def write_sheet(
    path: Path,
    data: Source,
    rows: Positions,
    title: str,
    remarks: Sequence[str] = (),
) -> None:
    """Show each image with its id and its row, as a spreadsheet numbers it."""
    below = [f"<br>{escape(text)}" for text in remarks] or [""] * len(rows)
    figures = [
        f'<figure><img alt="" src="{_thumbnail(data, row)}"><figcaption>'
        f"<small>row {line}</small> {escape(data.ids[row])}{remark}"
        "</figcaption></figure>"
        for line, (row, remark) in enumerate(zip(rows, below, strict=True), start=2)
    ]
    title = escape(title)
    lines = [
        _MARK,
        '<meta charset="utf-8">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1><main>",
        *figures,
        "</main>\n",
    ]
    write_file(path, "\n".join(lines).encode(errors="replace"))


def _thumbnail(data: Source, row: int) -> str:
    try:
        image = data.thumbnail(row, _SIDE)
    except UnreadableImageError:  # it has changed since its features were made
        return ""
    image.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
