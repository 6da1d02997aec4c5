import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.names import find_name
from behaviour.readers.table import read_table
from behaviour.readers.values import to_dates, to_numbers, to_sex


def column(*cells):
    return pd.Series(cells, dtype="str", name="x")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5", "−2", "1e-3", ".5"], [1.5, -2, 0.001, 0.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "2,000.5"], [1234, 2000.5]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1 234,5", "12\N{NO-BREAK SPACE}000"], [1234.5, 12000]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    assert to_numbers(column(*cells)).tolist() == numbers


def test_a_comma_that_could_be_either_is_refused_unless_the_file_uses_semicolons(save):
    with pytest.raises(InputError, match="'1,234' could mark decimals or thousands"):
        to_numbers(column("1,234", "7"))
    assert to_numbers(read_table(save("a;x\nR1;1,234\n"))["x"]).tolist() == [1.234]


def test_a_bad_cell_is_named_with_its_file_line_and_column(save):
    table = read_table(save("animal,weight\n\nR1,NA\nR2,#DIV/0!\n"))
    with pytest.raises(InputError, match=r"day.csv, line 4, column 'weight': '#DIV/0!'"):
        to_numbers(table["weight"])


@pytest.mark.parametrize(
    "text",
    ["2024-03-25", "2024/3/25", "20240325", "25/03/2024", "3/25/24", "25.3.2024", "25-Mar-24",
     "March 25, 2024", "Monday 25th March 2024", "45376", "2024-03-25T00:00:00+02:00"],
)  # fmt: skip
def test_dates_as_people_write_them(text):
    assert to_dates(column(text))[0] == pd.Timestamp("2024-03-25")


@pytest.mark.parametrize("text", ["March 2024", "25 March", "12", "31/02/2024", "soon", "10:15"])
def test_part_of_a_date_is_never_completed_from_today(text):
    with pytest.raises(InputError, match="is not a date"):
        to_dates(column(text))


def test_day_and_month_are_never_guessed():
    with pytest.raises(InputError, match="date_order"):
        to_dates(column("01/02/2024"))
    with pytest.raises(InputError, match="all dates one way"):
        to_dates(column("13/02/2024", "02/13/2024"))
    with pytest.raises(InputError, match="not a month-first date"):
        to_dates(column("13/02/2024"), "month-first")
    assert to_dates(column("01/02/2024", "13/02/2024"))[0].month == 2
    assert to_dates(column("01/02/2024 2:24 p.m."), "month-first")[0] == pd.Timestamp(
        "2024-01-02 14:24"
    )


@given(
    st.datetimes(pd.Timestamp("1990").to_pydatetime(), pd.Timestamp("2060").to_pydatetime()),
    st.sampled_from(["%d/%m/%Y %H:%M", "%d-%b-%y %H:%M", "%Y-%m-%d %I:%M %p", "%d.%m.%y %H:%M"]),
)
def test_a_written_date_reads_back(moment, spelling):
    assert to_dates(column(moment.strftime(spelling)), "day-first")[0] == pd.Timestamp(
        moment
    ).floor("min")


def test_sex_is_a_word_or_a_letter_but_never_a_number():
    assert to_sex(column("F", "Female", "m", None)).tolist()[:3] == ["female", "female", "male"]
    with pytest.raises(InputError, match="'1' is not a sex"):
        to_sex(column("1"))


def test_columns_match_whatever_their_case_and_punctuation():
    names = ["Birth Date", "a b", "A-B"]
    assert find_name(names, "birth_date") == "Birth Date"
    assert find_name(names, "litter") is None
    with pytest.raises(InputError, match="could both be"):
        find_name(names, "ab")


@pytest.mark.parametrize("convert", [to_numbers, to_dates, to_sex])
def test_a_table_with_only_a_header_has_empty_columns(save, convert):
    assert convert(read_table(save("animal,x\n"))["x"]).empty
