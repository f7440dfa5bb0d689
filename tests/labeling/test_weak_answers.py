"""Reading a language model's answers: classes, tags, numbers and confidences."""

from collections import Counter

import numpy as np
import pytest

from skbayes_al.labeling._source import (
    NameMatcher,
    find_classes,
    weak_confidences,
    weak_numbers,
)

NAN = np.nan


def matcher(*names):
    return NameMatcher({name: name for name in names})


@pytest.mark.parametrize(
    ("classes", "answers"),
    [
        (
            ["billing", "shipping", "card_arrival", "other"],
            {
                "billing": [
                    *("Billing.", '"billing"', "I think: billing", "**BILLING**"),
                    *("The category is billing.", "billing (not shipping)"),
                    '```json\n{"label": "billing", "reason": "no shipping"}\n```',
                    *("['billing']", "It is about billing, and no other."),
                    "<think>shipping?</think>billing",
                    "Billing\n\nIt mentions shipping in passing.",
                    '{"confidence": 0.9, "reason": "shipping", "team": "billing"}',
                ],
                "card_arrival": ["Card arrival", "card-arrival", "CardArrival"],
                "other": ["Other.", "Answer: other"],
                "": [
                    *("billing or shipping", "Billing. Or maybe shipping.", "N/A", "?"),
                    *("not billing", "It isn't about billing", "rebilling"),
                    *("I cannot tell if it is billing", "late_card_arrival", "[]"),
                    *("some other thing", "billing\nshipping"),
                    "Billing. Or shipping.\nIt is unclear.",
                ],
            },
        ),
        (
            ["agrees", "disagrees"],
            {"disagrees": ["It disagrees."], "agrees": ["He agrees"], "": ["agree"]},
        ),
        (
            ["spam", "not spam"],
            {
                "not spam": ["Not spam.", "This is not spam", "not_spam"],
                "spam": ["Spam!", "this looks like spam"],
                "": ["not really spam", "spam or not spam", "non-spam"],
            },
        ),
        (
            ["card not working", "virtual card not working"],
            {
                "virtual card not working": ["I say a virtual card not working"],
                "card not working": ["Surely card not working"],
            },
        ),
        (
            ["yes", "no"],
            {
                "yes": ["Yes, there is no doubt."],
                "no": ["No.", "Answer: no"],
                "": ["no idea", "There is no way to know"],
            },
        ),
        (
            ["-1", "0", "1", "10"],
            {"1": ["1.0", "+1", "Label: 1."], "-1": ["-1.0"], "": ["0 or 1", "1.5"]},
        ),
        (
            ["C", "C++", "C#", "<=50K", ">50K", "A", "A-"],
            {"C++": ["c++."], "C": ["c"], ">50K": [">50k."], "A-": ["a-"], "": ["a b"]},
        ),
        (["N/A", "None", "St. Louis"], {"N/A": ["n/a"], "St. Louis": ["st louis."]}),
        (["账单", "物流"], {"账单": ["我认为是账单。"], "": ["不是账单"]}),
    ],
)
def test_an_answer_is_the_one_class_that_fits(classes, answers):
    wanted = {answer: name for name, some in answers.items() for answer in some}
    assert {answer: matcher(*classes).one(answer) for answer in wanted} == wanted


def test_a_deleted_class_is_not_taken_for_one_that_its_name_holds():
    names = NameMatcher({"very good": "", "good": "good", "bad": "poor"})
    assert [names.one(x) for x in ("Very good", "It's good", "Bad.")] == [
        *("", "good", "poor")
    ]


def test_tags_in_any_list():
    tags = matcher("a", "drug", "sleep", "salt, sugar")
    both = [
        *("drug; sleep", "Sleep, drug.", '["drug","sleep"]', "drug and sleep"),
        *("Tags: drug|sleep", "- drug\n- sleep", "drug;sleep;made up"),
        '{"tags": ["sleep", "drug"]}',
    ]
    wanted = {
        **{answer: ["drug", "sleep"] for answer in both},
        "a, drug": ["a", "drug"],
        "drug, not sleep": ["drug"],
        "salt, sugar; drug": ["drug", "salt, sugar"],
        **{answer: [] for answer in ("[]", "None.", ";")},
        **dict.fromkeys(["N/A", "made up", "I can't tell if drug"]),
    }
    assert {answer: tags.several(answer) for answer in wanted} == wanted


def test_classes_come_from_the_answers_without_refusals_or_variants():
    answers = Counter(
        {
            **{"positive": 300, "Positive.": 40, "I think: negative": 90},
            **{"very positive": 80, "not positive": 60, "It is neutral.": 30},
            **{"N/A": 70, "I cannot tell": 70, "unknown": 20, "Error: 429": 9},
            **{"positive or negative": 40, "positive tone": 3, "postive": 1},
            "Sorry, I can't help with that.": 50,
        }
    )
    assert find_classes(answers, {}, are_tags=False) == [
        *("positive", "negative", "very positive", "not positive", "neutral")
    ]
    known = {"POSITIVE": "POSITIVE", "neutral": "", "negative": "bad"}
    assert find_classes(answers, known, False) == ["very positive", "not positive"]
    assert "none" in find_classes({"none": 70, "insult": 30}, {}, False)
    lists = {"a, b": 30, '["b", "c d"]': 20, "none": 50, "N/A": 9}
    assert find_classes(lists, {}, are_tags=True) == ["b", "a", "c d"]


@pytest.mark.parametrize(
    "form", ["{} (0.9)", "{} (high confidence)", "Label: {} | Confidence: 90%"]
)
def test_a_confidence_in_the_answer_makes_no_class(form):
    answers = {"a": 50, form.format("a"): 20, form.format("tax (10%)"): 20}
    assert find_classes(answers, {}, False) == ["a", "tax (10%)"]


@pytest.mark.parametrize("form", ["1. {}", "{} (90%)", "{}</s>"])
def test_labels_unwrap_a_source_that_wraps_every_name(form):
    known = {"billing": "billing", "loan": "loan"}
    assert not find_classes({form.format(name): 50 for name in known}, known, False)
    plain = {"billing": 50, "late loan": 50}
    assert find_classes(plain, known, False) == ["late loan"]


@pytest.mark.parametrize(
    "wanted",
    [
        {"7": 7, "7/10": 7, "Score: 6.5.": 6.5, "8 out of 10": 8, "GPT-4 says 3": 3},
        {"0.2": 0.2, "7/10": 0.7, "90%": 0.9, '{"score": -0.5}': -0.5, "": NAN},
        {"7\n\nIt has 2 good points.": 7, "7\n8": NAN, "1. Good\n2. Bad": NAN},
        {"0,5": 0.5, "1,25": 1.25, "1.250": 1250, "about 2,5": 2.5},
        {"$1,200": 1200, "It costs 1,300.50": 1300.5, "1e3": 1000},
        dict.fromkeys(["3-4", "3 or 4", "N/A", "over 5", "Error: 429", "5k"], NAN),
    ],
)
def test_one_clear_number_or_a_gap(wanted):
    np.testing.assert_allclose(weak_numbers(list(wanted)), list(wanted.values()))


@pytest.mark.parametrize(
    "rising",
    [
        ["0.2", "50%", "0.9"],
        ["20", "50%", "90"],
        ["-3.2", "-0.5", "-1e-05"],
        ["Low", "medium.", "High confidence", "very high"],
    ],
)
def test_confidences_keep_their_order_on_any_scale(rising):
    values = weak_confidences([*rising, "", "N/A"])
    assert (np.diff(values[:-2]) > 0).all() and np.isnan(values[-2:]).all()
