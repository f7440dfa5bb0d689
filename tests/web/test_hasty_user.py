"""A short run of the user of ``benchmarks/claims/hasty_user.py``, on the command."""

from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_file_holds_just_what_a_hasty_user_meant(page, project, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.shared.hasty_user import HastyUser
    from benchmarks.shared.page_user import Server

    project.messages(n_rows=150)
    flags = ["--classes", project.classes(), "--model", "builtin"]
    with Server("data.csv", *flags) as server:
        user = HastyUser(
            page.context, server, project.truth, "classes", seed=0, pauses=(0, 0.1)
        )
        user.work(n_answers=30)
        faults = user.faults(Path("labels.csv"))
    trail = "\n".join(user.trail)
    assert not faults, trail
    assert not user.counts["missing"] + user.counts["not_undone"], trail
