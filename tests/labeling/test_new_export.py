"""Labels for references that the export no longer has as they were."""

from pathlib import Path

RECORD = (
    "TY  - JOUR\nTI  - {}\nAB  - We studied the subject number {} at length.\nER  - \n"
)


def test_an_edited_export_is_cured_by_appending_it(user):
    old = "".join(RECORD.format(f"Paper {i} on naps", i) for i in range(6))
    Path("a.ris").write_text(old)
    user.run("suggest a.ris")
    user.read("next.csv").assign(label=["yes", "no"] * 3).to_csv("l.csv", index=False)
    Path("b.ris").write_text(new := old.replace("3 on naps", "3 on short naps"))
    error = user.run("predict b.ris --labels l.csv", 1)
    assert "'Paper 3 on naps'" in error and "append it to the earlier export" in error
    Path("both.ris").write_text(old + new)
    user.run("predict both.ris --labels l.csv")
    assert len(user.given()) == 6
