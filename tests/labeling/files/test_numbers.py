"""Numbers as people write them."""

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from skbayes_al._tables import read_table


@pytest.fixture
def column(save):
    def column(cells, separator=";", other="x"):
        lines = [
            f'r{separator}"{cell}"{separator}"{other}"' for cell in cells.split("|")
        ]
        return read_table(save("\n".join([separator.join("anb"), *lines])))

    return column


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1.5|-2|1e3|.5|", [1.5, -2, 1000, 0.5, nan]),
        ("1,5|-2|1,5E+3", [1.5, -2, 1500]),
        ("1,234.5|1,234|7", [1234.5, 1234, 7]),
        ("1.234,5|1.234|7", [1234.5, 1234, 7]),
        ("1.234.567|1.234", [1234567, 1234]),
        ("0,125|1,234", [0.125, 1.234]),
        ("1 234,5|1\xa0000|1\u202f000", [1234.5, 1000, 1000]),
        ("1'234.5|12,34,567", [1234.5, 1234567]),
        ("1.5|2,5", [1.5, 2.5]),
        ("$1,200.50|-$3|($4.00)|5 €", [1200.5, -3, -4, 5]),
        ("12%|2.5 %", [0.12, 0.025]),
        ("\u22123|4.5-| +5 |\uff11\uff0e\uff15", [-3, -4.5, 5, 1.5]),
        ("1|NA|n/a|NaN|NULL|?|-|#DIV/0!|inf", [1] + [nan] * 8),
    ],
)
def test_spellings(column, separator, cells, expected):
    assert_allclose(column(cells, separator).numbers("n"), expected)


@pytest.mark.parametrize(
    "cells",
    [
        "1|a",
        "1|2|about 3|4|5",
        "|",
        "NA|None",
        "2024-01-31",
        "31.01.2024",
        "1,2,3",
        "1_000",
        "12e4567",
        "1;2",
    ],
)
def test_not_numbers(column, cells):
    assert column(cells).numbers("n") is None


@pytest.mark.parametrize("cells", ["7|1.234", "7|1,234", "1.5|1,234|2,5"])
def test_an_ambiguity_is_named(column, cells):
    with pytest.raises(ValueError, match=r"file\.csv, row 3: '1.234' .* 'n' could be"):
        column(cells).numbers("n")


@pytest.mark.parametrize("separator", ",;")
def test_other_columns_settle_it(column, separator):
    assert_allclose(column("7|1.234", separator, "0,5").numbers("n"), [7, 1234])
    assert_allclose(column("7|1.234", separator, "0.5").numbers("n"), [7, 1.234])


def test_a_comma_file_has_decimal_points(column):
    assert_allclose(column("7|1.234", ",").numbers("n"), [7, 1.234])
    table = column("7|1,234", ",")
    assert_allclose(table.numbers("n"), [7, 1234])
    assert table.notes == ["'1,234' in the column 'n' is read as 1234"]


def test_an_ambiguity_of_scale_alone_is_noted(column):
    table = column("1,234|5,678|0|")
    assert_allclose(table.numbers("n"), [1.234, 5.678, 0, nan])
    assert "is read as 1.234" in table.notes[-1]


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_formatted_numbers_read_back(column, marks):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=200) * 10.0 ** rng.integers(-1, 9, 200)).round(3)
    cells = "|".join(f"{v:,.3f}" for v in values).translate(str.maketrans(",.", marks))
    assert_allclose(column(cells).numbers("n"), values)
