"""From an export of references, through its duplicates, to a file of those found."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rispy

from skbayes_al.labeling import Job, Session

TITLE = "Effects of β-blockers on sleep behaviour in Zürich nurses"
ABSTRACT = (
    "We gave a beta blocker or a placebo to 120 nurses who worked at night, and "
    "recorded their sleep for six weeks. Those on the drug woke more often, and slept "
    "twenty minutes less. The effect was gone two weeks after the last dose."
)
OTHER = (
    "Shift work is common in hospitals. This survey asks how ward staff cope with it, "
    "and finds that most rely on coffee, naps and the help of their families."
)
PAPER = {"TI": TITLE, "AB": ABSTRACT, "AU": "Müller, Anna", "PY": "2019"}
PAPER |= {"DO": "10.1000/Abc.1", "VL": "12", "SP": "101"}
HEADERS = {"TI": "Title", "AB": "Abstract Note", "AU": "Author", "DO": "DOI"}
HEADERS |= {"PY": "Publication Year", "VL": "Volume", "SP": "Pages"}
BARE = {"AB": "", "DO": ""}
EDITORIAL = {"TI": "Editorial", "AU": "", **BARE}


def write(records, path="refs.ris"):
    if path.endswith(".ris"):
        lines = ([f"{t}  - {v}\n" for t, v in r.items() if v] for r in records)
        text = "".join(f"TY  - JOUR\n{''.join(x)}ER  - \n\n" for x in lines)
        Path(path).write_text(text, encoding="utf-8")
    else:
        pd.DataFrame(records).rename(columns=HEADERS).to_csv(path, index=False)
    return Path(path)


def copies(records, path="refs.ris", **flags):
    job = Job(write(records, path), **flags)
    return Session(job).encoding.copies.tolist()


SAME = {
    "case and markup": {"TI": f"<i>{TITLE.upper()}</i>.", **BARE},
    "spelling": {
        "TI": "The effects of beta blockers on sleep behavior in Zurich nurses"
    }
    | BARE,
    "ovid's remarks": {"TI": f"{TITLE}. [Review] [45 refs]", **BARE},
    "initials": {"AU": "Muller A.", "SP": "101-109", **BARE},
    "doi's prefix": {"DO": "https://dx.doi.org/10.1000/ABC.1", "AB": "", "AU": ""},
    "truncated": {"AB": f"{ABSTRACT[:120]}...", "DO": "", "AU": "", "PY": ""},
    "no abstract": {"AB": "[No abstract available]", "DO": ""},
    "online first": {"PY": "2018", "DO": "", "VL": "", "SP": ""},
    "translated title": {"TI": "Betablocker und Schlaf", "AB": ABSTRACT[:-1]},
}
DIFFERENT = {
    "another doi": ({}, {"DO": "10.1000/abc.2"}),
    "another abstract": ({}, {"AB": OTHER, "DO": ""}),
    "erratum": ({}, {"TI": f"Erratum: {TITLE}", "AB": ABSTRACT[:-1]}),
    "parts": ({"TI": f"{TITLE}. Part I"}, {"TI": f"{TITLE}. Part II"}),
    "parts with no doi": ({"TI": f"{TITLE} A"}, {"TI": f"{TITLE} B", "DO": ""}),
    "supplement": ({}, {"TI": "Coffee on the night shift", "AB": OTHER}),
    "letter about it": ({}, {"AU": "Rossi, Eva", "VL": "", "SP": "", **BARE}),
    "reply in one doi": ({"AB": ""}, {"AU": "Rossi, Eva", "AB": ""}),
    "title alone": ({}, {"AU": "", "PY": "", "VL": "", "SP": "", **BARE}),
    "meeting abstract": ({}, {"SP": "S33", "DO": ""}),
    "years later": ({}, {"PY": "2023", "DO": "", "VL": "", "SP": ""}),
    "editorials": (EDITORIAL, EDITORIAL | {"SP": "201"}),
    "editorials of one doi": (
        EDITORIAL | {"DO": "10.1000/s1", "SP": ""},
        EDITORIAL | {"DO": "10.1000/s1"},
    ),
}
FILLER = [{"TI": f"Soil {i} under beech", "AB": OTHER[i:]} for i in range(3)]


@pytest.mark.parametrize("path", ["refs.ris", "refs.csv"])
@pytest.mark.parametrize("case", SAME)
def test_one_paper_from_two_databases_is_its_fullest_record(user, case, path):
    assert copies([PAPER | SAME[case], PAPER, *FILLER], path) == [1, 1, 2, 3, 4]


@pytest.mark.parametrize("path", ["refs.ris", "refs.csv"])
@pytest.mark.parametrize("case", DIFFERENT)
def test_different_papers_stay_apart(user, case, path):
    pair = [PAPER | change for change in DIFFERENT[case]]
    assert copies([*pair, *FILLER], path) == [0, 1, 2, 3, 4]


def test_a_record_that_fits_two_papers_joins_neither(user):
    records = [PAPER, PAPER | BARE, PAPER | {"DO": "10.1000/abc.2"}]
    assert copies(records) == copies(records[::-1]) == [0, 1, 2]


def test_a_paper_under_two_queries_is_two_questions(user):
    records = [PAPER | {"query": q, "Database": q} for q in ("sleep", "diet") * 2]
    records += [other | {"query": "diet", "Database": "diet"} for other in FILLER]
    assert copies(records, "refs.csv")[:4] == [0, 1, 0, 1]
    assert copies(records, "refs.csv", ignore=["query"])[:4] == [0, 0, 0, 0]


def library(user):
    """Write 30 papers, of which the first 6 are relevant and the first comes twice."""
    rng, words = np.random.default_rng(0), f"{ABSTRACT} {OTHER}".split()
    records = [
        {
            "TI": f"Study {i} of {'sleep' if i < 6 else 'soil'} in a small Swiss town",
            "AB": " ".join(rng.choice(words, 60)),
            "AU": "Zzyzx, Anna",
            "PY": str(1990 + i),
            "DO": f"10.1000/{i}",
            "ZZ": "kept",
        }
        for i in range(30)
    ]
    records.append(records[0] | {"AB": "", "TI": records[0]["TI"].upper()})
    ids = Session(Job(write(records))).source.ids
    user.truth = {n: "yes" if i % 30 < 6 else "no" for i, n in enumerate(ids)}
    return records, ids


EXPORT = "predict refs.ris --labels labels.csv --find yes --out included.ris"


def test_a_search_ends_in_a_file_of_the_papers_found(user):
    records, ids = library(user)
    output = user.run("suggest refs.ris --find yes -n 40")
    assert "Duplicates of another reference: 1." in output
    assert "included.ris" not in output
    assert list(user.read("next.csv"))[3:9] == [
        *("title", "abstract", "authors", "year", "journal", "doi")
    ]
    assert sorted(user.fill("next.csv")) == sorted(ids[:30])
    output = user.run("suggest refs.ris --find yes --labels next.csv")
    (line,) = (x.strip() for x in output.split("\n") if "included.ris" in x)
    output = user.run(line)
    assert "Wrote 6 references that you labelled 'yes'" in output
    assert "leaving out 1 duplicate" in output
    found, wanted = Path("included.ris"), write(records[:6], "wanted.ris")
    assert rispy.load(found, encoding="utf-8") == rispy.load(wanted, encoding="utf-8")
    assert "outside the records" not in user.run("suggest included.ris --out n.csv")


def test_the_model_reads_only_the_title_and_the_abstract(user):
    library(user)
    assert list(Session(Job(Path("refs.ris"))).encoding.frame) == ["title", "abstract"]


def test_the_file_has_no_guesses_and_the_fullest_duplicate(user):
    records, ids = library(user)
    user.label([ids[30], ids[1], *ids[10:20]])
    assert "leaves out 18 rows with no label" in user.run(EXPORT)
    found = rispy.load(Path("included.ris"), encoding="utf-8")
    assert [r["abstract"] for r in found] == [r["AB"] for r in records[:2]]


def test_only_our_own_unchanged_file_is_replaced(user):
    records, ids = library(user)
    user.label(ids[4:8])
    user.run(EXPORT)
    user.run(EXPORT)
    edited = Path("included.ris").read_bytes().replace(b"kept", b"my note", 1)
    Path("included.ris").write_bytes(edited)
    assert "has changed" in user.run(EXPORT, status=1)
    write(records[4:6], "included.ris")
    assert "was not written by predict" in user.run(EXPORT, status=1)
    assert "is the data" in user.run(EXPORT.replace("included", "refs"), status=1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (EXPORT.replace("--find yes", ""), "Name it with --find"),
        (EXPORT.replace("yes", "maybe"), "No reference is labelled 'maybe'"),
        (f"{EXPORT} --save-model m.pkl", "--save-model is for a model's answers"),
        ("apply m.pkl refs.ris --out included.ris", "writes only a model's guesses"),
        (
            "predict data.csv --label message --find card --out included.ris",
            "holds no references",
        ),
    ],
)
def test_a_file_that_would_mislead_is_not_written(user, line, cause):
    user.messages(9)
    user.label(library(user)[1][4:8])
    assert cause in user.run(line, status=1)
    assert not Path("included.ris").exists()


def test_labels_of_the_lines_of_an_export_attach_to_no_record(user):
    library(user)
    Path("labels.csv").write_text("id,label,status,TY  - JOUR\n1,yes,,\n2,no,,\n")
    user.run(EXPORT, status=1)


def only_record(user, data):
    Path("labels.csv").write_text(
        f"id,label\n{Session(Job(Path(data))).source.ids[0]},yes\n"
    )
    user.run(EXPORT.replace("refs.ris", data))
    (found,) = rispy.load(Path("included.ris"), encoding="utf-8")
    return found


def test_a_pubmed_record_keeps_its_fields_in_ris(user):
    Path("pubmed.txt").write_text(
        f"PMID- 7\nOWN - NLM\nIS  - 1234-5678\nIP  - 4\nDP  - 2019 Apr\nTI  - Naps\n"
        f"PG  - 5-9\nAB  - {ABSTRACT}\nFAU - Li, Wei\nAU  - Li W\nCN  - Nap Group\n"
        "GR  - R01\nJT  - Sleep\nMH  - Humans\nAID - 10.1000/n [doi]\n"
    )
    assert only_record(user, "pubmed.txt") == {
        "type_of_reference": "JOUR",
        **{"title": "Naps", "abstract": ABSTRACT, "secondary_title": "Sleep"},
        **{"year": "2019", "doi": "10.1000/n", "start_page": "5", "end_page": "9"},
        **{"authors": ["Li, Wei", "Nap Group"], "keywords": ["Humans"]},
        **{"accession_number": "7", "number": "4", "issn": "1234-5678"},
        "urls": ["https://pubmed.ncbi.nlm.nih.gov/7/"],
        "notes": ["OWN: NLM; DP: 2019 Apr; GR: R01; AID: 10.1000/n [doi]"],
    }


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("Li, Wei; Rossi, Eva", ["Li, Wei", "Rossi, Eva"]),
        ("Li, W. and Rossi, E.", ["Li, W.", "Rossi, E."]),
        ("Li W, Rossi EM.", ["Li W", "Rossi EM."]),
        ("['Li, Wei', \"O'Day, Eva\"]", ["Li, Wei", "O'Day, Eva"]),
    ],
)
def test_a_row_of_a_table_keeps_its_cells_in_ris(user, cell, names):
    row = {"TI": "Naps\nER  - ", "AB": ABSTRACT, "AU": cell, "Cited by": "3"}
    assert only_record(user, str(write([row, *FILLER], "refs.csv"))) == {
        "type_of_reference": "JOUR",
        **{"title": "Naps ER -", "abstract": ABSTRACT, "authors": names},
        "notes": ["Cited by: 3"],
    }


def test_a_table_s_last_page_and_publisher_have_their_own_tags(user):
    row = {"TI": "Naps", "AB": ABSTRACT, "Page start": "5", "Page end": "9"}
    found = only_record(
        user, str(write([row | {"Publisher": "Elm"}, *FILLER], "refs.csv"))
    )
    assert [found[k] for k in ("start_page", "end_page", "publisher")] == [*"59", "Elm"]


def test_a_new_export_after_the_old_one_takes_its_labels(user):
    records, ids = library(user)
    user.label(ids[4:8])
    write([*records, *(r | {"AU": "Zzyzx A"} for r in records[::-1])])
    assert "Wrote 2 references" in (output := user.run(EXPORT))
    assert "in 8 read of 62" in output and "That is 2, with copies counted" in output


def test_a_search_in_a_table_reads_only_the_title_and_the_abstract(user):
    path = write(library(user)[0], "refs.csv")
    session = Session(Job(path, find="yes"))
    assert list(session.encoding.frame) == ["Title", "Abstract Note"]
    assert "Publication Year" in session.for_predictions().encoding.frame
    kept = Session(Job(path, find="yes", keep=["Publication Year"]))
    assert "Publication Year" in kept.encoding.frame
