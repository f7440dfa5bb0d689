"""The figure of the ``estimate`` command."""

import io
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: In the file's metadata, so that we never overwrite a user's own picture.
ESTIMATES_MAKER = "skbayes-al estimate"
_MAX_NAMES, _MAX_PANELS, _MAX_CHARACTERS = 40, 12, 32
_INCHES_PER_LINE = 0.22


def estimates_png(
    frame: pd.DataFrame, are_shares: bool, per: str = "", is_time: bool = False
) -> bytes:
    """Draw the table of estimates.csv, whose first part is all the rows.

    Names come in the order of their shares, and the smallest may be left out.
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    texts = {*frame["part"], *frame["name"], per}
    fonts, missing = _fonts_for({letter for text in texts for letter in _short(text)})
    frame = frame.assign(
        part=_labels(frame["part"], missing, "part", first=0),
        name=_labels(frame["name"], missing, "name", first=1),
    )
    title = "Share of rows" if are_shares else "Mean"
    if per:
        title += f" by {'part' if missing & set(per) else _short(per)}"
    settings: Any = {"font.family": fonts, "font.size": 9, "text.parse_math": False}
    with rc_context(settings | {"text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        figure = Figure(layout="constrained")
        n_names = frame["name"].nunique()
        if per:
            n_shown = _draw_parts(figure, frame, are_shares, is_time)
        else:
            n_shown = min(n_names, _MAX_NAMES)
            figure.set_size_inches(7, 1.2 + _INCHES_PER_LINE * n_shown)
            _draw(figure.subplots(), frame[:n_shown], "name", are_shares, False)
        title += ", with 95% intervals"
        if n_shown < n_names:
            title += f" (the largest {n_shown} of {n_names:,})"
        if per and frame["estimate"].notna().iloc[0]:
            title += "\nThe dashed line is for all the rows."
        if (frame["low"].isna() & frame["estimate"].notna()).any():
            title += "\nA cross has no interval, and may be far off."
        figure.suptitle(title)
        file = io.BytesIO()
        figure.savefig(
            file, format="png", dpi=130, metadata={"Software": ESTIMATES_MAKER}
        )
    return file.getvalue()


def _draw_parts(
    figure: "Figure", frame: pd.DataFrame, are_shares: bool, is_time: bool
) -> int:
    """Draw a panel for each name, and return how many."""
    n_parts, tables = frame["part"].nunique() - 1, [*frame.groupby("name", sort=False)]
    height = 2.2 if is_time else 0.7 + _INCHES_PER_LINE * n_parts
    n_columns = min(len(tables), 4 if not is_time else 1 + (len(tables) > 3))
    tables = tables[: min(_MAX_PANELS, n_columns * max(int(16 / height), 1))]
    n_lines = -(-len(tables) // n_columns)
    width = 3 + 4.5 * n_columns if is_time else 3.5 + 2.4 * n_columns
    figure.set_size_inches(width, 0.8 + height * n_lines)
    axes = figure.subplots(n_lines, n_columns, sharey=not is_time, squeeze=False).flat
    for ax, (name, table) in zip(axes, tables, strict=False):
        _draw(ax, table[1:], "part", are_shares, is_time)
        line = ax.axhline if is_time else ax.axvline
        line(table["estimate"].iloc[0], color="0.4", linestyle="--", linewidth=0.8)
        ax.set_title(str(name) if are_shares else "", fontsize="medium")
    for ax in axes[len(tables) :]:
        ax.set_axis_off()
    return len(tables)


def _draw(
    ax: "Axes", table: pd.DataFrame, key: str, are_shares: bool, vertical: bool
) -> None:
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    places, has_estimate = np.arange(len(table)), table["estimate"].notna()
    colors = np.where(has_estimate, "C0", "0.7").tolist()
    lines = ax.vlines if vertical else ax.hlines
    lines(places, table["low"], table["high"], colors=colors, linewidth=1.8)
    has_interval = table["low"].notna()
    for some, mark, color in [(has_interval, "o", "C0"), (~has_interval, "x", "0.5")]:
        points = (places, table["estimate"].where(some))[:: 1 if vertical else -1]
        ax.plot(*points, mark, color=color, markersize=4.5, clip_on=False)
    values, names = (ax.yaxis, ax.xaxis) if vertical else (ax.xaxis, ax.yaxis)
    step = -(-len(table) // 12) if vertical else 1
    names.set_ticks(places[::step], table[key][::step])
    if vertical:
        ax.tick_params(axis="x", labelrotation=45)
        ax.set_xlim(-0.6, len(table) - 0.4)
    else:
        ax.set_ylim(len(table) - 0.4, -0.6)
    values.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if are_shares:
        values.set_major_formatter(PercentFormatter(1))
        top = min(1.05 * table["high"].max(), 1) or 1
        (ax.set_ylim if vertical else ax.set_xlim)(0, top)
    values.grid(color="0.92")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)


def _short(text: str) -> str:
    """Shorten in the middle, as long names tend to differ at their ends."""
    text, half = " ".join(text.split()), _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]}…{text[1 - half :]}"


def _labels(texts: pd.Series, missing: set[str], noun: str, first: int) -> pd.Series:
    """Shorten names, and keep them distinct. One that no font can draw is numbered."""
    labels: dict[str, str] = {}
    for number, text in enumerate(texts.unique(), first):
        label = _short(text)
        if missing & set(label):
            label = f"({noun} {number} in the table)"
        labels[text] = f"{label} ({number})" if label in labels.values() else label
    return texts.map(labels)


def _fonts_for(letters: set[str]) -> tuple[list[str], set[str]]:
    """Return installed fonts that have these letters, and the letters that none has."""
    from matplotlib.font_manager import findfont, fontManager
    from matplotlib.ft2font import FT2Font

    plain = (f for f in fontManager.ttflist if f.style == "normal" and f.weight == 400)
    files: dict[str, str] = {"DejaVu Sans": findfont("DejaVu Sans")}
    files |= {f.name: f.fname for f in plain if f.name not in files}
    chosen = ["DejaVu Sans"]
    for name, file in files.items():
        if not letters or "lastresort" in name.lower().replace(" ", ""):
            continue  # that font has a box for every letter
        try:
            font = FT2Font(file)
        except (OSError, RuntimeError):
            continue
        if found := {letter for letter in letters if font.get_char_index(ord(letter))}:
            chosen, letters = [*chosen, name], letters - found
    return chosen, letters
