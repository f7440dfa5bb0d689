"""The one owner of the records and the class list, for the commands and the page."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..._tables import Table
from ..._utils import count
from .._job import Job, same_file
from .._notes import Notes
from .._source import Positions, Source, cut_short
from .._task import MAX_CLASSES, TASKS
from . import _class_edits
from ._answers import Answers
from ._class_list import ClassList, Rename
from ._class_list_file import read_class_lists
from ._classes_file import read_classes
from ._colleagues import Colleagues, edits_by_others, joined, warn_of_overlooked
from ._hidden_columns import check_still_hidden, hidden_marks
from ._matching import RowMatcher
from ._page_file import OURS, PageFile
from ._people import check_team, person
from ._reading import apply_missed_renames, backup_path, read_sheet
from ._records import Record, Sheet
from ._shown_cells import check_shares_a_column
from ._spelling import same_class, spell_labels, typed_description, typed_label
from ._stamps import BY, CHECKED, PICKED, RECORD, RULED, UNRULED, Stamp, digest
from ._state import Lines, State, by_row, flat, visible_to
from ._team_files import by_name, owner_of

Undo = Callable[[], None]


class Store:
    """Reads a job's labels, and takes new ones. Any thread may call any method.

    If it ``writes``, changes go to the last of the job's labels files, and ``news``
    reports outside edits to that file. Otherwise they stay in memory. ``fixed`` classes
    are named in a user's code, and ``admit`` spells a name as that code does, or
    raises.

    With ``--team`` it also reads the team's files that it finds, ``without`` one that
    is about to be replaced. Conflicting anonymous answers are refused, unless
    ``may_conflict`` or ``--team`` is set.
    """

    def __init__(
        self,
        job: Job,
        source: Source,
        notes: Notes,
        *,
        writes: bool = False,
        fixed: Iterable[str] = (),
        admit: Callable[[str], str] = str,
        may_conflict: bool = False,
        without: Path | None = None,
    ) -> None:
        check_team(job)
        if not TASKS[job.task].noun and job.classes:
            raise ValueError("--task number has no classes for --classes.")
        self.job, self.source, self.task = job, source, TASKS[job.task]
        self.file = PageFile(job.labels[-1], source) if writes else None
        self.news: list[str] = []
        self._fixed, self._admit = tuple(fixed), admit
        self._lock, self._is_saving = threading.RLock(), False
        self._refused: tuple[bytes, str] | None = None
        self.by, self._may_conflict = job.by or "", may_conflict or bool(job.team)
        self._following = threading.Lock()

        own = self.file.path if self.file else None
        self._colleagues = Colleagues(job, own, without)
        once = {path.resolve(): path for path in job.labels}.values()
        paths = [p for p in sorted(once, key=by_name) if not same_file(p, job.data)]
        present = [p for p in paths if p != own or (self.file and self.file.content)]
        if missing := [path for path in present if not path.exists()]:
            raise FileNotFoundError(
                f"There is no labels file {missing[0]}. Check its name or, if there "
                "are no labels yet, run suggest without --labels. For labels in a "
                "column of the data, use --label."
            )
        classes = read_class_lists(present, source, notes)
        if self.task.noun:  # they may have been kept for another task
            classes = replace(classes, names=tuple(self.task.counts(classes.names)))
        classes, folders = classes.including(self._fixed), list[str]()
        if job.classes is not None:
            classes = classes.with_file(read_classes(job.classes, job.encoding))
            folders = [*classes.from_file, *filter(None, classes.from_file.values())]
        given = source.given_labels(job, folders, notes)
        files: list[Path | Table] = [*given, *present]
        matcher = RowMatcher(source)
        declared = replace(
            classes, listed=dict.fromkeys([*classes.listed, *self._fixed], "")
        )
        sheets = [read_sheet(file, job, matcher, declared) for file in files]
        if own and own not in present:
            sheets.insert(len(given) + paths.index(own), Sheet(own, [], []))
        if job.team:
            found = self._colleagues.read(
                self._colleagues.changed(), matcher, declared, notes
            )
            self._check_own_files(notes)
            warn_of_overlooked(job, notes)
            classes = joined(classes, found.values())
            theirs = [one.sheet for one in found.values()]
            rest = sorted(theirs + sheets[len(given) :], key=lambda x: by_name(x.path))
            sheets[len(given) :] = rest
        self._places = {x.path: at for at, x in enumerate(sheets) if at >= len(given)}
        self._own_at = self._places[own] if own else len(sheets)
        self._n_files = len(sheets) + 1
        self._state = self._build_state(
            dict(enumerate(sheets)), matcher, {}, classes, notes
        )
        for sheet in sheets:
            self._note_lost(sheet, notes)

    def _check_own_files(self, notes: Notes) -> None:
        """Go on without a colleague's unreadable file, but not without one's own."""
        for path, why in self.unread.items():
            owner = owner_of(path, self.job, list(self.job.team))
            if owner is not None and person(owner) == person(self.by):
                raise ValueError(why)
            if self.file is None:  # the page shows its own banner
                notes.warn(f"{path} can't be read just now, so it is not used. {why}")

    def _note_lost(self, sheet: Sheet, notes: Notes) -> None:
        """Warn of answers that the page saved, and that the file has since lost."""
        label, skipped = self.answers.label, self.answers.skipped
        lost = [
            r
            for r in sheet.backed_up
            if r.row is not None and r.has_response
            if (r.answer, r.status == "skip") != (label[r.row], skipped[r.row])
            if (r.person, r.answer)
            not in ((x.person, x.label) for x in self.answers.votes[r.row])
        ]
        if lost:
            copy = backup_path(sheet.path)
            if self.file is not None and sheet.path == self.file.path:
                copy = self.file.keep_copy("removed", lost)
            notes.warn(
                f"{sheet.path} lacks {count(len(lost), 'answer')} that the page saved "
                f"there, as when an older copy is saved over it. See {copy}."
            )

    def _build_state(
        self,
        sheets: dict[int, Sheet],
        matcher: RowMatcher,
        others: Lines,
        classes: ClassList,
        notes: Notes,
    ) -> State:
        """Return the state with these newly read files, keyed by their indexes."""
        check_still_hidden(sheets.values(), self.source, self.job)
        rounds = [classes.round, self.file.saved.round if self.file else 0]
        for at, sheet in sheets.items():
            apply_missed_renames(sheet, classes, self.source)
            for record in sheet.records:
                record.file = at
            for note in sheet.notes:
                notes.add(f"{sheet.path}: {note}")
            for warning in sheet.warnings:
                notes.warn(f"{sheet.path}: {warning}")
            rounds.append(sheet.saved.round if sheet.saved else 0)
        new = [record for sheet in sheets.values() for record in sheet.records]
        spell_labels(new, self.task, classes, self._admit, notes)
        records = sorted([*flat(others), *new], key=lambda record: record.file)
        problems = list(matcher.problems)
        try:
            # Notes name rows with their labels, so they must only cover this person's
            # own.
            shared_notes = Notes() if self.by else notes
            answers = self._answers_of(records, shared_notes, self._may_conflict)
        except ValueError as error:
            problems.append(str(error))
        if problems:
            raise ValueError("\n".join(problems))
        self._check_size(answers)
        if self.file is not None and self._own_at in sheets:
            self.file.take_layout(sheets[self._own_at])
        used = answers.label[answers.oldest_first(np.flatnonzero(answers.label != ""))]
        voted = (vote.label for row in answers.voted for vote in answers.votes[row])
        classes = classes.including(self.task.counts(dict.fromkeys([*used, *voted])))
        round = max(*rounds, *(r.stamp.latest for r in records if r.stamp))
        own = by_row([record for record in records if record.file == self._own_at])
        others = by_row([record for record in records if record.file != self._own_at])
        blind = None
        if self.by:
            blind = self._answers_of(visible_to(self.by, records), notes, True)
        return State(
            self.task, others, own, classes, round, answers, self.by, blind
        ).with_reuse_marked()

    def _answers_of(
        self, records: list[Record], notes: Notes, may_conflict: bool
    ) -> Answers:
        are_numbers = not self.task.noun
        return Answers.of(records, self.source.ids, notes, are_numbers, may_conflict)

    def _check_size(self, answers: Answers) -> None:
        n_classes = len(self.task.counts(set(answers.label[answers.training])))
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"The labels name {n_classes:,} classes, and the limit is "
                f"{MAX_CLASSES:,}. For amounts, add --task number, and for several "
                "tags a row, --task tags."
            )

    def check_is_for_data(self) -> None:
        """Refuse a default file that matches the data only by its row numbers."""
        records = [*flat(self._state.others), *flat(self._state.own)]
        check_shares_a_column(records, self.job.labels[-1], self.source)

    def check_is_whole(self) -> None:
        """Raise on unreadable team files and conflicts, before labels become final."""
        for path, why in self.unread.items():
            raise ValueError(
                f"{path} can't be read, so its answers would be missing. Wait for it "
                f"to sync, have it corrected, or move it away. {why}"
            )
        if self._may_conflict and (state := self._state).answers.disputed.any():
            rows = np.flatnonzero(state.answers.disputed).tolist()
            records = [record for row in rows for record in state.records(row)]
            self._answers_of(records, Notes(), may_conflict=False)

    # What it holds

    @property
    def mine(self) -> Answers:
        """The answers without other people's and without rulings, given ``--by``."""
        return self._state.mine

    @property
    def unread(self) -> dict[Path, str]:
        """The team's files that can't be read just now, and why."""
        return self._colleagues.unread

    @property
    def files(self) -> list[Path]:
        """The labels files that have been read."""
        return list(self._places)

    @property
    def removed_classes(self) -> set[str]:
        """The names of the classes that were merged or deleted."""
        return {name for _, name in self._state.classes.removed}

    @property
    def answers(self) -> Answers:
        return self._state.answers

    @property
    def round(self) -> int:
        """The highest round in the records."""
        return self._state.round

    @property
    def classes(self) -> list[str]:
        """The classes or tags, in the order of their keys."""
        return list(self._state.classes.names)

    @property
    def listed_classes(self) -> dict[str, str]:
        """With ``--classes``, the description of each class that was declared."""
        return self._state.classes.listed if self.job.classes else {}

    @property
    def descriptions(self) -> dict[str, str]:
        """Each class's description, or "", from ``--classes`` or the page."""
        classes = self._state.classes
        return {name: classes.listed.get(name, "") for name in classes.names}

    @property
    def renames(self) -> tuple[Rename, ...]:
        """The steps, oldest first, that lead from an earlier round's names to today's.

        A class that an undo brought back gets there through a temporary name with tabs
        in it.
        """
        return self._state.classes.renames

    @property
    def is_arranged(self) -> bool:
        """Whether a person has set the order of the classes."""
        return self._state.classes.is_arranged

    @property
    def is_listed(self) -> bool:
        """Whether the classes come from ``--classes`` or a user's code."""
        return self.job.classes is not None or bool(self._fixed)

    def today(self, label: str, round: int) -> str:
        """Translate a label that was written in some round to today's class names."""
        classes = self._state.classes
        return self.task.renamed(label, lambda name: classes.current(name, round))

    def class_named(self, name: str) -> str:
        """Return the class that a name means, in any spelling and after renames."""
        classes = self._state.classes
        name = same_class(name, classes)
        return name if name in classes.names else classes.current(name)

    def questions(self, rows: Positions, reasons: Sequence[str]) -> pd.DataFrame:
        """Return the next round's file, for a person to fill in."""
        checksum, n_rows = self.source.checksums.of, len(self.source.ids)
        stamps = [
            Stamp(
                self.round + 1,
                turn,
                reason or PICKED,
                checksum(row),
                n_rows=n_rows * (reason == "audit"),
            )
            for turn, (row, reason) in enumerate(zip(rows, reasons, strict=True), 1)
        ]
        if self.by:
            is_second, ids = self._state.is_second_opinion, self.source.ids
            stamps = [
                stamp.asked(is_second(row, ids[row]))
                for row, stamp in zip(rows, stamps, strict=True)
            ]
        return self._frame(rows, pd.DataFrame({"label": "", "status": reasons}), stamps)

    def corrections(self, rows: Positions, columns: pd.DataFrame) -> pd.DataFrame:
        """Return a file of labels to check, which will replace those given so far.

        Where they are disputed or are other people's, it takes rulings to do that.
        """
        state, source, stamps = self._state, self.source, []
        for row in rows:
            people = {vote.person for vote in state.answers.votes[row]}
            is_ruling = state.answers.disputed[row] or people - {"", person(self.by)}
            change = RULED if is_ruling else CHECKED
            stamps.append(
                state.stamp(row, source.ids[row], source.checksums.of(row), change)
            )
        return self._frame(rows, columns, stamps)

    def _frame(
        self, rows: Positions, columns: pd.DataFrame, stamps: list[Stamp]
    ) -> pd.DataFrame:
        frame = self.source.with_content(rows, columns, beside=[BY, RECORD])
        weak = hidden_marks(self.source)
        texts = [str(stamp._replace(weak=weak)) for stamp in stamps]
        return frame.assign(**{BY: self.by, RECORD: texts})

    # Changes

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Write the changes made inside all at once, or raise and undo them all."""
        with self._lock:
            if self._is_saving:
                yield
                return
            self._follow()
            before, self._is_saving = self._state, True
            try:
                yield
                if self._state is not before:
                    self._write()
            except BaseException:
                self._state = before
                raise
            finally:
                self._is_saving = False

    def _write(self) -> None:
        if self.file is not None:
            self.file.save(self._state.own, self._state.classes, self.round)

    def tidy(self, text: str) -> str:
        """Spell a typed label as it is kept, or raise if it can't be one."""
        return typed_label(text, self.task, self._state.classes, self._admit)

    def label(self, row: int, label: str, reason: str = "") -> str:
        """Give, change or confirm a row's label, and return it as it is kept.

        ``reason`` is "audit" or "random" for a drawn row, which keeps it permanently.
        """
        with self.saving():
            if not (label := self.tidy(label)):
                raise ValueError("A label can't be empty. Skip the row, or forget it.")
            self._answer(row, label, False, reason)
        return label

    def skip(self, row: int, reason: str = "") -> None:
        """Leave a row out: it is neither learnt from nor asked for."""
        with self.saving():
            self._answer(row, "", True, reason)

    def forget(self, row: int) -> None:
        """Withdraw a row's label or skip, so that it may be asked for again."""
        with self.saving():
            if not self.mine.unanswered[row]:
                self._answer(row, "", False, "")

    def rule(self, row: int, label: str) -> str:
        """Override everyone's answers to a row with a label or, given "", a skip."""
        with self.saving():
            if self.answers.unanswered[row]:
                raise ValueError(
                    "That row has no answers any more, so there is nothing to settle."
                )
            label = self.tidy(label)
            self._answer(row, label, not label, "", RULED)
        return label

    def unrule(self, row: int) -> None:
        """Take back this person's ruling."""
        with self.saving():
            if not self._state.rulings(row):
                raise ValueError("You have no ruling on that row to take back.")
            self._answer(row, "", False, "", UNRULED)

    def _answer(
        self, row: int, label: str, is_skip: bool, reason: str, change: str = ""
    ) -> None:
        state, source = self._state, self.source
        change = change or state.change_to(row, label, is_skip)
        stamp = state.stamp(
            row, source.ids[row], source.checksums.of(row), change, reason
        )._replace(weak=hidden_marks(source))
        status = "skip" if is_skip else stamp.reason.removeprefix(PICKED)
        content = source.content([row], beside=OURS).map(cut_short)
        shown = dict(zip(content, content.to_numpy()[0], strict=True)) | {BY: self.by}
        new = Record(
            source.ids[row], label, status, "", shown, stamp, row, self._own_at
        )
        new.where = str(self.file.path) if self.file else "this session"
        new.by, new.origin = self.by, digest(self.file.saved.file) if self.file else ""
        state = state.with_answer(row, new)
        if len(state.classes.names) > MAX_CLASSES:
            self._check_size(state.answers)
        self._state = state

    def offer(self, names: Iterable[str]) -> None:
        """Give keys to classes that the program proposes. Nothing is written yet."""
        with self._lock:
            classes = self._state.classes.including(map(self.class_named, names))
            self._state = replace(self._state, classes=classes)

    # Edits of the classes. Each returns a function that undoes just that edit and
    # saves, or raises a ValueError that says which later work is in the way.

    def add_class(self, name: str) -> Undo:
        """List a class or a tag that no row need have yet."""
        with self.saving():
            name = self._one_name(self.tidy(name))
            return self._edit(_class_edits.add(self._state, name))

    def rename_class(self, old: str, new: str) -> Undo:
        """Rename a class or a tag or, if ``new`` is one already, merge the two."""
        with self.saving():
            self._check_class(old, "rename")
            rest = ClassList(tuple(name for name in self.classes if name != old))
            new = self._one_name(typed_label(new, self.task, rest, self._admit))
            return self._edit(_class_edits.rename(self._state, old, new))

    def describe_class(self, name: str, text: str) -> Undo:
        """Set a description, which holds until its line in ``--classes`` changes."""
        with self.saving():
            self._check_class(name)
            text = typed_description(text)
            return self._edit(_class_edits.describe(self._state, name, text))

    def order_classes(self, names: Sequence[str]) -> Undo:
        """Put all the classes, and so their keys, in another order."""
        with self.saving():
            return self._edit(_class_edits.order(self._state, names))

    def delete_class(self, name: str) -> Undo:
        """Remove a class or a tag that no row has."""
        with self.saving():
            self._check_class(name, "delete")
            return self._edit(_class_edits.delete(self._state, name))

    def _edit(self, edit: _class_edits.Edit) -> Undo:
        self._state, undone = edit

        def undo() -> None:
            with self.saving():
                self._state = undone(self._state)

        return undo

    def _check_class(self, name: str, verb: str = "") -> None:
        """Raise unless this is a class and, given a verb, one that is not fixed."""
        if name not in self._state.classes.names:
            raise ValueError(f"There is no class {name[:200]!r} any more.")
        if verb and name in self._fixed:
            raise ValueError(f"{name!r} is named in your code, so {verb} it there.")

    def _one_name(self, label: str) -> str:
        if len(names := self.task.split(label)) != 1 or not names[0]:
            raise ValueError(f"{label[:40]!r} is not the name of one class or tag.")
        return names[0]

    # Edits from outside

    def follow(self) -> bool:
        """Reload colleagues' files that have changed, and return whether any had."""
        if not (self.by or self.job.team):
            return False
        with self._following:
            colleagues, matcher = self._colleagues, RowMatcher(self.source)
            classes = self._state.classes
            found = colleagues.read(colleagues.changed(), matcher, classes, Notes())
            if not found:
                return False
            for path in found.keys() - self._places.keys():
                self._places[path], self._n_files = self._n_files, self._n_files + 1
            sheets = {self._places[path]: one.sheet for path, one in found.items()}
            with self._lock:
                old = self._state
                classes = joined(old.classes, found.values())
                kept = [r for r in flat(old.others) if r.file not in sheets]
                lines = by_row([*kept, *flat(old.own)])
                lines = old.renamed(lines, old.classes.missing_edits(classes))
                if is_undone := bool(classes.undone - old.classes.undone):
                    lines = old.retraced(lines, classes)
                try:
                    new = self._build_state(sheets, matcher, lines, classes, Notes())
                except ValueError as error:
                    colleagues.unread |= dict.fromkeys(found, str(error))
                    return False
                self._state = replace(new, round=max(new.round, old.round))
                self.news += edits_by_others(old.classes, classes)
                if is_undone and old.own:  # the file may hold the merged labels
                    with suppress(OSError):  # the next answer saves them too
                        self._write()
            return True

    def _follow(self) -> None:
        """Reload the page's file if it was edited, or raise if it can't be used."""
        if (file := self.file) is None:
            return
        if (content := file.edited()) == b"":
            self._write()
            self.news.append(
                f"{file.path} was removed or emptied, so it has been written again."
            )
        elif content is not None:
            self._reread(file, content)
        if (older := file.older) is not None:
            if older.has_replaced:
                copy, older.has_replaced = file.keep_copy("older", file.content), False
                self.news.append(
                    f"That copy of {file.path} differs from answers that you gave "
                    "later, so the page's answers are used. The copy is kept as "
                    f"{copy}."
                )
            self._write()

    def _reread(self, file: PageFile, content: bytes) -> None:
        if self._refused is not None and self._refused[0] == content:
            raise ValueError(self._refused[1])
        old, notes, matcher = self._state, Notes(), RowMatcher(self.source)
        last = file.saved
        try:
            sheet = read_sheet(file.path, self.job, matcher, old.classes)
            new = self._build_state(
                {self._own_at: sheet}, matcher, old.others, old.classes, notes
            )
        except ValueError as error:
            message = (
                f"{file.path} was changed outside the page, and can't be used as it "
                f"is. Correct it, and saving will resume. {error}"
            )
            self._refused = content, message
            raise ValueError(message) from error
        was, now = old.mine, new.mine
        lost = (was.label != now.label) | (was.skipped != now.skipped)
        if sheet.saved == last:  # the latest copy, so a new answer in it is meant
            lost &= now.unanswered
        records = [
            r
            for row in np.flatnonzero(lost).tolist()
            for r in old.own.get(row, [])
            if r.has_response
        ]
        news = f"{file.path} was changed outside the page, and has been reloaded."
        if records:
            copy = file.keep_copy("removed", records)
            n_lost = count(len(records), "answer")
            news += f" That removed or replaced {n_lost}; a copy is in {copy}."
        self._state = replace(new, round=max(new.round, old.round))
        file.content = content
        self.news += [news, *(note.text for note in notes if note.is_warning)]
