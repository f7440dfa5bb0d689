"""RIS and PubMed exports give a row for each record, and other exports are refused."""

import pytest

from skbayes_al._tables import read_table, reference_columns

NAPS = """\
TY  - JOUR
AU  - Müller, Anna
AU  - Li, Wei
TI  - Naps and memory
AB  - We tested recall after a short sleep.
T2  - Sleep
PY  - 2019
DO  - 10.1000/naps
KW  - sleep
KW  - recall
ER  -\x20
"""
SOIL = """\
TY  - JOUR
TI  - Soil under beech
AB  - We measured carbon.
ER  -\x20
"""
RIS = f"{NAPS}\n{SOIL}"
PUBMED_NAPS = """\
PMID- 101
OWN - NLM
DP  - 2019 Apr 3
TI  - Naps and
      memory
LID - S0001-2 [pii]
LID - 10.1000/naps [doi]
AB  - We tested recall after
      a short sleep.
FAU - Müller, Anna
AU  - Müller A
FAU - Li, Wei
AU  - Li W
TA  - Slp
JT  - Sleep
OT  - sleep
OT  - recall
SO  - Slp. 2019.
"""
PUBMED_SOIL = (
    "PMID- 102\nOWN - NLM\nTI  - Soil under beech\nAB  - We measured carbon.\n"
)
ROWS = [
    [
        *("Naps and memory", "We tested recall after a short sleep."),
        *("Müller, Anna; Li, Wei", "2019", "Sleep", "10.1000/naps", "sleep; recall"),
    ],
    ["Soil under beech", "We measured carbon.", "", "", "", "", ""],
]
WILEY = 'Record #1 of 2\nProvider: Wiley\nContent: text/plain; charset="UTF-8"\n\n'
LINK = "\nLink to the Ovid Full Text or citation: https://example.org/?a=1\n\n"
OLD_TAGS = {"TI": "T1", "AB": "N2", "AU": "A1", "T2": "JF", "PY": "Y1"}
EXPORTS = {
    "plain": RIS,
    "windows": "\ufeff" + RIS.replace("\n", "\r\n"),
    "utf-16": RIS.encode("utf-16"),
    "old mac": RIS.replace("\n", "\r"),
    "doubled line ends": RIS.replace("\n", "\n\n"),
    "trimmed": RIS.replace("- \n", "-\n").strip(),
    "ovid": f"<1. >\n{NAPS}{LINK}2. \n{SOIL}{LINK}",
    "ovid's late tags": f"1.\n{NAPS}NL  - Slp\n{LINK}2.\n{SOIL}NL  - Soil\n{LINK}",
    "ovid's strategy": "Search Strategy:\n---\n" + "1  exp Sleep/ (512)\n" * 99 + RIS,
    "a quote in the header": f'Database: Embase "sleep\n\n{RIS}',
    "another link": RIS.replace("ER", "UR  - https://a.org/doi/10.1000/x/full\nER"),
    "cochrane": (WILEY + NAPS + WILEY + SOIL).replace("  - ", "  -  "),
    "old tags": "\n".join(
        OLD_TAGS.get(x[:2], x[:2]) + x[2:] for x in RIS.split("\n")
    ).replace("2019", "2019/04//"),
    "endnote's keywords": RIS.replace("KW  - recall", "recall"),
    "wrapped": RIS.replace("recall after", "recall\nafter").replace(" and", "\n  and"),
    "paragraphs": RIS.replace("recall after", "recall\n\nafter"),
    "abstract in parts": RIS.replace("recall after", "recall\nAB  - after"),
    "both abstracts": RIS.replace("AB  - We t", "AB  - Cited by 3\nN2  - We t"),
    "unknown tags": RIS.replace("PY", "ZZ  - odd\nUK  - odder\nC7  - \nPY"),
    "doi as a link": RIS.replace("DO  - ", "UR  - https://doi.org/"),
    "no last ER": RIS.removesuffix("ER  - \n"),
    "no ER at all": RIS.replace("ER  - \n", ""),
    "no TY": RIS.replace("TY  - JOUR\n", ""),
    "TY later": RIS.replace("TY  - JOUR\n", "").replace("AB  -", "TY  - JOUR\nAB  -"),
    "decomposed accents": RIS.replace("ü", "u\u0308"),
    "word processor": RIS.replace("AB  - ", "AB\xa0 \u2013\xa0"),
    "one space": RIS.replace("  - ", " - "),
    "pasted": f"\ufeff{NAPS.strip()}\ufeff{SOIL}",
    "pasted with no ER": NAPS.removesuffix("\nER  - \n") + SOIL,
    "pubmed in a note": RIS.replace("ER  -", "N1  - From\nPMID- 7\nER  -", 1),
    "pubmed": f"\n{PUBMED_NAPS}\n{PUBMED_SOIL}",
    "pubmed pasted": PUBMED_NAPS.strip() + PUBMED_SOIL,
    "eric": f"{PUBMED_NAPS}\n{PUBMED_SOIL}".replace("PMID- 101\n", "")
    .replace("PMID- 102\n", "")
    .replace("NLM", "ERIC"),
    "ris then pubmed": NAPS + PUBMED_SOIL,
    "pubmed then ovid": f"{PUBMED_NAPS}\n1. \n{SOIL}",
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        content = content if isinstance(content, bytes) else content.encode()
        (path := tmp_path / "export.txt").write_bytes(content)
        return read_table(path)

    return read


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_rows_and_ids(read, export):
    table = read(EXPORTS[export])
    assert table.frame.drop(columns="id").to_numpy().tolist() == ROWS
    # Labels files hold these.
    assert table.frame["id"].tolist() == ["ref-b31bd9a9a6", "ref-dffa3c414f"]
    assert len(table.notes) == 1 and table.notes[0].startswith("2 references in ")


def test_ids_survive_a_sort_and_tell_repeats_apart(read):
    naps, soil = read(RIS).frame["id"]
    assert read(SOIL + NAPS + SOIL).frame["id"].tolist() == [soil, naps, f"{soil}-2"]


def test_records_that_differ_only_in_their_pages_keep_their_ids(read):
    a, b = (SOIL.replace("ER", f"SP  - {page}\nER") for page in (1, 9))
    assert read(a + b).frame["id"].tolist() == read(b + a).frame["id"].tolist()[::-1]


def test_a_wrapped_line_that_looks_like_a_tag_is_text(read):
    table = read(SOIL.replace("carbon.", "tumours:\nER - negative,\nMRI - clear."))
    assert table.frame["abstract"].tolist() == [
        "We measured tumours: ER - negative, MRI - clear."
    ]


def test_text_outside_the_records_is_pointed_out(read):
    table = read(f"{RIS}\ntitle,abstract\nBees,They dance.\n")
    assert len(table.frame) == 2
    assert "2 lines outside the records, such as 'title,abstract'" in table.notes[0]


@pytest.mark.parametrize("export", [RIS, PUBMED_NAPS])
def test_a_table_that_was_joined_to_an_export_is_refused(read, export):
    with pytest.raises(ValueError, match=r"100 lines outside.*would be lost"):
        read(export + "title,abstract\n" + "Bees,They dance.\n" * 99)


def test_an_export_that_a_spreadsheet_saved_is_refused(read):
    with pytest.raises(ValueError, match="saved by a spreadsheet"):
        read(SOIL.replace("AB  - We measured carbon.", '"AB  - Yes, carbon."'))


def test_a_tag_after_the_end_stays_with_its_record(read):
    naps, soil = read(EXPORTS["ovid's late tags"]).references
    assert naps.endswith("KW  - recall\nNL  - Slp")
    assert soil == SOIL.replace("ER  - \n", "NL  - Soil")


def test_decisions_in_the_notes_are_a_column_of_labels(read):
    notes = {
        "Seen. ASReview_relevant.": "relevant",
        "<p>ASReview_irrelevant</p>": "irrelevant",
        "ASReview_not_seen": "",
        'RAYYAN-INCLUSION: {"A"=>"Included", "B"=>"Included"}': "relevant",
        'RAYYAN-INCLUSION: {"A"=>"Excluded"} | RAYYAN-LABELS: x': "irrelevant",
        'RAYYAN-INCLUSION: {"A"=>"Excluded", "B"=>"Included"}': "",
        'RAYYAN-INCLUSION: {"A"=>"Excluded", "B"=>"Maybe"}': "",
    }
    table = read("".join(SOIL.replace("ER", f"N1  - {note}\nER") for note in notes))
    assert table.frame["label"].tolist() == list(notes.values())
    assert table.frame["id"][0] == "ref-dffa3c414f"


def test_measurements_under_the_names_of_tags_are_no_references(read):
    assert not reference_columns(read("Ti,Ab,Di\n0.5,21.2,3.1\n0.7,19.0,2.8\n"))
    assert reference_columns(read("TI,AB\nNaps,We tested.\n1984,We read it.\n"))


@pytest.mark.parametrize(
    "text",
    [
        RIS.replace("ER  - \n\nTY  - JOUR", ""),
        f"{PUBMED_NAPS}\n{PUBMED_SOIL}".replace("PMID- 102\n", ""),
    ],
)
def test_records_that_run_together_are_refused(read, text):
    with pytest.raises(ValueError, match=r"record 1 runs into another.*Soil under"):
        read(text)


BIBTEX = "@article{li2019,\n  title = {Naps and memory},\n  year = 2019\n}\n"
OTHERS = [
    ("BibTeX", BIBTEX),
    ("BibTeX", f"% Encoding: UTF-8\n\n{BIBTEX}"),
    ("BibTeX", f"Scopus\nEXPORT DATE: 3 May 2024\n\n{BIBTEX}\n{BIBTEX}"),
    ("BibTeX", f"{RIS}\n{BIBTEX}"),
    ("BibTeX", f"{PUBMED_SOIL}\n{BIBTEX}"),
    ("EndNote's tagged", "%0 Journal Article\r\n%A Li, Wei\r\n%T Naps\r\n"),
    ("EndNote XML", '<?xml version="1.0"?><xml><records><record></record>'),
    ("EndNote XML", "<xml>\n<records>\n<record></record>"),
    ("PubMed XML", '<?xml version="1.0" ?>\n<PubmedArticleSet>'),
    ("Web of Science", "\ufeffFN Clarivate\nVR 1.0\nPT J\nAU Li, W\nTI Naps\nER\n"),
    ("RefWorks", "RT Journal Article\nSR Electronic(1)\nA1 Li,Wei\nT1 Naps\n"),
    ("Cochrane", "Record #1 of 1\nID: CN-01\nAU: Li W\nTI: Naps\n"),
    ("Embase", "RECORD 1\n\nTITLE\n  Naps\n"),
    ("Ovid", "<1>\nVN  - Ovid Technologies\nTI  - Naps\nAB  - We tested.\n"),
    ("PubMed's text", "1. Sleep. 2019.\n\nNaps.\n\nLi W.\n\nPMID: 101 [Indexed]\n"),
    ("tagged text", "TI  - Naps\nAU  - Li, Wei\nAB  - We tested.\n"),
]


@pytest.mark.parametrize(("kind", "text"), OTHERS)
def test_other_exports_are_refused_with_what_to_export(read, kind, text):
    with pytest.raises(ValueError, match=f"as {kind}.*Export them as RIS"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        f'name,record\na,"See\n{NAPS}"\nb,"See\n{SOIL}"\n',
        f'name,record\na,"{NAPS}"\nb,"{PUBMED_NAPS}"\n',
        f'name,entry\na,"See\n{BIBTEX}"\nb,"See\n{BIBTEX}"\n',
        "BBC - the headline\nCNN - Rain again\nNPR - Snow at last\n",
        "PT Eval\nBP normal\nHR steady\n",
        "tweet\nTY - thanks\nER - was full\n",
        "tweet\nRT Great news\n@anna {hugs} x=1\n",
        "TY,TI,AB\nJOUR,Naps,We tested.\nJOUR,Soil,We measured.\n",
        "PT\tAU\tTI\nJ\tLi, W\tNaps\nJ\tWu, X\tSoil\n",
    ],
)
def test_tables_that_look_a_little_like_exports_are_tables(read, text):
    table = read(text)
    assert len(table.frame) == 2 and not table.references
