import gzip
import io
import zipfile
from datetime import date

import openpyxl
import pytest

from behaviour import source
from behaviour.errors import InputError
from behaviour.readers.table import read_table
from behaviour.readers.values import to_dates

TEXT = "animal,group,weight\n007,contrôle,310.5\nR2,,290\n"
ROWS = [["007", "contrôle", "310.5"], ["R2", "", "290"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(",", "\t").encode("utf-16"),
        TEXT.replace(",", ";").encode("cp1252"),
        TEXT.replace(",", " , "),
        gzip.compress(TEXT.encode()),
        "Cohort 2,,\nAnimal,,\n,,\n" + TEXT + ",,\nTotal,,600.5\n",
        "sep=,\n" + TEXT.replace("R2", "\nanimal,group,weight\nR2"),
        TEXT.replace("\n", ",\n"),
        TEXT.replace("007", "-,-,-\n007"),
        workbook(notes=[["read me"]], rats=[["Cohort 2"], [], ["animal", "group", "weight"],
                                            ["007", "contrôle", 310.5], ["R2", None, 290]]),
    ],
    ids=lambda content: "",
)  # fmt: skip
def test_the_same_table_however_it_was_saved(save, content):
    table = read_table(save(content), expected=["animal"])
    assert list(table) == ["animal", "group", "weight"]
    assert table.fillna("").to_numpy().tolist() == ROWS


def test_the_index_is_the_line_in_the_file(save):
    assert read_table(save('title\n\na,b\n1,"two\nlines"\n\n2,x\n')).index.tolist() == [4, 7]


def test_a_merged_cell_holds_for_each_of_its_rows(save):
    book = openpyxl.Workbook()
    for row in (["Cohort 2"], ["animal", "group"], ["R1", "MS"], ["R2"], ["R3"]):
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B4")
    book.save(path := save(b"", "merged.xlsx"))
    assert read_table(path)["group"].fillna("").tolist() == ["MS", "MS", ""]


def test_excel_dates_and_whole_numbers(save):
    table = read_table(save(workbook(a=[["animal", "born"], [7, date(2024, 2, 1)]])))
    assert (table["animal"].iloc[0], to_dates(table["born"]).iloc[0].month) == ("7", 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,\n,,\n", "is empty"),
        (bytes(range(256)), "not a text file"),
        (gzip.compress(TEXT.encode())[:30], "cut short or damaged"),
        (workbook(a=[["animal"]])[:200], "cut short or damaged"),
        (workbook(a=[["animal"], ["R1"]], b=[["animal"], ["R2"]]), r"several sheets .*\(a, b\)"),
        ("animal,weight\nR1,300\nR2,310,5\n", "line 3: 3 cells, but the table has 2"),
        ("animal,group,weight\nR1,a,300\nR2,a", "line 3: the file ends after 2 of 3"),
        ('animal,note\nR1,"thin\nR2,fine\n', "line 2: .*never closed"),
        ("animal,animal\n1,2\n", "two columns are named 'animal'"),
        ('animal,x\nR1,"' + "a\n" * 100_000, "line 2: .*never closed"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_files_get_a_message_with_their_name(save, content, message):
    with pytest.raises(InputError, match=f"^day.csv.*{message}"):
        read_table(save(content), expected=["animal"])


def test_the_size_limit_holds_before_and_after_unpacking(save, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 20_000)
    large = TEXT.encode() * 1000
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", large)
    for content in (large, gzip.compress(large), zipped.getvalue()):
        with pytest.raises(InputError, match=r"more than 0\.02 MB"):
            read_table(save(content))


def test_a_stray_cell_far_from_the_table_is_refused_not_loaded(save):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "animal", "x"
    book.save(path := save(b"", "far.xlsx"))
    with pytest.raises(InputError, match="column XFD and row 1000000"):
        read_table(path)
