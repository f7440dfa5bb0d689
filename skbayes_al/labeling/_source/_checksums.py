"""Short checksums of rows' content, which tie a record to its row.

A checksum is ``SIZE-DIGEST``, where the size counts columns or bytes. Labels files hold
them, so how they are computed must never change.
"""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from zlib import crc32

from ..._tables import Table, fold
from ._headers import match_columns

_BLOCKS, _BLOCK_BYTES = 8, 8192  # spread over a file, so a large one is not read whole
_EXAMPLES = 5


def _checksum(size: int, content: bytes) -> str:
    return f"{size}-{blake2b(content, digest_size=5).hexdigest()}"


def _size(checksum: str) -> int:
    return int(checksum.partition("-")[0])


class FileChecksums:
    """Checksums of the bytes of files, such as images."""

    def __init__(
        self, path_of: Callable[[int], os.PathLike[str] | str], n_rows: int
    ) -> None:
        self._path_of, self._n_rows = path_of, n_rows

    def of(self, row: int) -> str:
        with suppress(OSError), open(self._path_of(row), "rb") as file:
            size, blocks = os.fstat(file.fileno()).st_size, []
            for start in range(0, size, max(-(-size // _BLOCKS), _BLOCK_BYTES)):
                file.seek(start)
                blocks.append(file.read(_BLOCK_BYTES))
            return _checksum(size, b"".join(blocks))
        return _checksum(0, b"")

    def fits(self, checksum: str, row: int) -> bool:
        return self.of(row) == checksum

    def covered(self, checksum: str, row: int) -> list[str]:
        return []

    def find(self, checksum: str) -> list[int]:
        """Return the rows that have this content."""
        rows = self._by_size.get(_size(checksum), [])
        return [row for row in rows if self.fits(checksum, row)]

    def learn(self, headers: Iterable[str], misses: Sequence[tuple[str, int]]) -> None:
        """Do nothing: a file has no columns that could have changed."""

    @cached_property
    def _by_size(self) -> dict[int, list[int]]:
        rows = defaultdict(list)
        for row in range(self._n_rows):
            with suppress(OSError):
                rows[os.stat(self._path_of(row)).st_size].append(row)
        return rows


class CellChecksums:
    """Checksums of a table's cells, without their headers.

    The table may have gained or reordered columns since a checksum was made, so a row
    is tried under each *layout*: a tuple of the columns that the checksum may cover.
    """

    def __init__(
        self, table: Table, columns: Sequence[str], *others: Sequence[str]
    ) -> None:
        self._table, self._cells = table, table.frame.to_numpy()
        self._today = self._layout(columns)
        self._layouts = dict.fromkeys([self._today, *map(self._layout, others)])
        self._indexes: dict[tuple[int, ...], dict[str, list[int]]] = {}

    def of(self, row: int) -> str:
        return self._under(self._today, row)

    def fits(self, checksum: str, row: int) -> bool:
        return any(self._under(x, row) == checksum for x in self._tried(checksum))

    def covered(self, checksum: str, row: int) -> list[str]:
        """Return the columns that a row's checksum was made of, if it fits."""
        fitting = (x for x in self._tried(checksum) if self._under(x, row) == checksum)
        return [self._table.frame.columns[at] for at in next(fitting, ())]

    def find(self, checksum: str) -> list[int]:
        """Return the rows that have this content."""
        for layout in self._tried(checksum):
            if layout not in self._indexes:
                index = defaultdict(list)
                for row in range(len(self._cells)):
                    index[self._under(layout, row)].append(row)
                self._indexes[layout] = index
            if rows := self._indexes[layout].get(checksum):
                return rows
        return []

    def learn(self, headers: Iterable[str], misses: Sequence[tuple[str, int]]) -> None:
        """Add layouts, from a labels file's headers and rows that did not fit."""
        named = match_columns(headers := list(headers), self._table)
        layouts = [self._layout([named[h] for h in headers if h in named])]
        today = self._today
        for checksum, row in misses[:: 1 + len(misses) // _EXAMPLES]:
            cells = [_plain(cell) for cell in self._cells[row]]
            n_added = len(today) - _size(checksum)
            for at in range(_size(checksum) + 1 if n_added > 0 else 0):
                layout = today[:at] + today[at + n_added :]
                if _of_cells([cells[i] for i in layout]) == checksum:
                    layouts.append(layout)
        self._layouts = self._layouts | dict.fromkeys(layouts)

    def _layout(self, columns: Iterable[str]) -> tuple[int, ...]:
        return tuple(map(self._table.frame.columns.get_loc, columns))

    def _tried(self, checksum: str) -> Iterable[tuple[int, ...]]:
        size = _size(checksum)  # columns after these, or before, were added later
        wide = [layout for layout in self._layouts if len(layout) >= size]
        return dict.fromkeys(
            [*(x[:size] for x in wide), *(x[len(x) - size :] for x in wide[:1])]
        )

    def _under(self, layout: tuple[int, ...], row: int) -> str:
        cells = self._cells[row]
        return _of_cells([_plain(cells[i]) for i in layout])


def checksums_beside_vectors(
    table: Table, shown: list[str], as_cells: list[str], earlier: list[list[str]]
) -> CellChecksums:
    """Leave vectors out, so that they can be replaced, unless only they identify rows.

    Older stamps may cover ``as_cells``, which includes the vectors written as text.
    ``earlier`` lists what was shown before weak labels were hidden.
    """
    digests = {
        f"\n{name}": [f"#{crc32(vector)}" for vector in table.vectors[name]]
        for name in sorted(table.vectors)
    }
    head = table.frame.head(1000)
    is_identified = any(
        2 * head[name].nunique() > len(head) and not head[name].str.isdecimal().all()
        for name in shown
    )
    layouts = [shown, [*shown, *digests]][:: 1 if is_identified else -1]
    table = replace(table, frame=table.frame.assign(**digests))
    layouts += [as_cells, *([*x, *digests] for x in earlier)]
    return CellChecksums(table, *layouts)


def _plain(cell: str) -> str:
    """Undo what saving in another program does to a cell: 6.0 to 6, true to TRUE."""
    try:
        return f"{float(cell):.12g}"
    except ValueError:
        return fold(unicodedata.normalize("NFC", cell))


def _of_cells(cells: list[str]) -> str:
    return _checksum(len(cells), "\n".join(cells).encode(errors="replace"))


Checksums = FileChecksums | CellChecksums
