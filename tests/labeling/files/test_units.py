"""Numbers with units in their cells."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from skbayes_al._tables import column_unit, read_table, without_unit
from skbayes_al.labeling._source._steps import NumberColumns


@pytest.fixture
def column(save):
    def column(cells):
        return read_table(save("a;n\n" + "".join(f"r;{x}\n" for x in cells.split("|"))))

    return column


@pytest.mark.parametrize(
    ("cells", "unit", "expected"),
    [
        ("40.9 mm|41mm|NA||-2\xa0mm|7", "mm", [40.9, 41, nan, nan, -2, 7]),
        ("1,5 kg|2 KG|500 g|3 kgs", "kg", [1.5, 2, 0.5, 3]),
        ("1 bedroom|3 bedrooms|2 Bedrooms", "bedroom", [1, 3, 2]),
        ("18 months|2 years|1 year", "year", [1.5, 2, 1]),
        ("20°C|21.5 °C", "°C", [20, 21.5]),
        ("80 m²|95 m²", "m²", [80, 95]),
        ("$5|6 USD|7", "$", [5, 6, 7]),
        ("2 million|" * 10 + "800000", "million", [2] * 10 + [nan]),
        ("1 kg|" * 10 + "2 ml", "kg", [1] * 10 + [nan]),
    ],
)
def test_a_column_is_read_in_its_commonest_unit(column, cells, unit, expected):
    table = column(cells)
    assert column_unit(table, "n") == unit
    table.frame["n"], factors = without_unit(table.frame["n"], unit, [], [])
    assert_allclose(table.numbers("n") * factors, expected)


@pytest.mark.parametrize(
    "cells",
    ["12A|13A|14A", "4G|5G", "3 bedrooms near park|2 bedrooms", "5 ft 11 in", "1|2e3"],
)
def test_codes_and_phrases_have_no_unit(column, cells):
    assert column_unit(column(cells), "n") == ""


@pytest.mark.parametrize(
    "cells", ["5 mg|5 ml", "$5|€5", "20 °C|70 °F", "5 g|2 kg|70", "2 million|800000"]
)
def test_units_that_clash_are_not_mixed(column, cells):
    assert column_unit(table := column(cells), "n") is None
    assert "'n' mixes the units" in table.notes[-1]


def test_new_cells_come_to_a_models_unit_or_are_refused():
    cells, notes = pd.Series(["4 cm", "5", nan], name="n"), []
    assert_allclose(without_unit(cells, "mm", notes, [])[1][:2], [10, 10])
    assert notes == ["in 'n', converted cm to mm"]
    with pytest.raises(ValueError, match="'n', such as '4 cm', can't be converted"):
        without_unit(cells, "kg", [], [])


def test_a_pipeline_warns_of_a_stray_unit_and_not_of_a_conversion():
    step = NumberColumns(["n"], [], {"n": "mm"})
    with pytest.warns(UserWarning) as caught:
        found = step.transform(pd.DataFrame({"n": ["4 cm"] * 9 + ["2 kg"]}))
    assert_allclose(found[:, 0], [40] * 9 + [nan])
    assert [str(warning.message) for warning in caught] == [
        "Some cells of 'n', such as '2 kg', can't be converted to mm, and are taken as "
        "empty."
    ]


def test_a_saved_model_keeps_its_unit(user):
    def write(path, spell):
        cells = {"length": map(spell, sizes), "label": [*labels[:40], *[""] * 20]}
        pd.DataFrame(cells).to_csv(path, index=False)

    sizes = np.random.default_rng(0).uniform(10, 20, 60) + 30 * (np.arange(60) % 2)
    labels = ["short", "long"] * 30
    write("mm.csv", lambda x: f"{x:.1f} mm")
    said = user.run("predict mm.csv --label label --save-model m.pkl")
    assert "Numbers: length" in said
    write("cm.csv", lambda x: f"{x / 10:.2f}cm")
    assert "unlike" not in user.run("apply m.pkl cm.csv")
    assert user.read("predictions.csv")["label"].tolist() == labels
    write("kg.csv", lambda x: f"{x:.1f} kg")
    assert "can't be converted to mm" in user.run("apply m.pkl kg.csv", status=1)
