import gzip
import io
import zipfile
from datetime import date

import openpyxl
import pytest

from behaviour import source
from behaviour.errors import InputError
from behaviour.readers import sheet
from behaviour.readers.table import read_table
from behaviour.readers.values import to_dates

TEXT = "animal,group,weight\n007,contrôle,310.5\nR2,,290\n"
ROWS = [["007", "contrôle", "310.5"], ["R2", "", "290"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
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
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", large)
    for content in (large, gzip.compress(large), packed.getvalue()):
        with pytest.raises(InputError, match=r"more than 0\.02 MB"):
            read_table(save(content))


def test_a_stray_cell_far_from_the_table_is_refused_not_loaded(save):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "animal", "x"
    book.save(path := save(b"", "far.xlsx"))
    with pytest.raises(InputError, match="column XFD and row 1000000"):
        read_table(path)


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def open_document(rows):
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    manifest = "<manifest:manifest></manifest:manifest>"
    content = f'<office:document-content><table:table table:name="a">{rows}</table:table>'
    members = {"META-INF/manifest.xml": manifest}
    members["content.xml"] = content + "</office:document-content>"
    return zipped(mimetype=kind, **members)


def ods_row(*texts, skip=0, repeat=1):
    gap = f'<table:table-cell table:number-columns-repeated="{skip}"/>' if skip else ""
    cells = "".join(
        f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'
        for text in texts
    )
    return f'<table:table-row table:number-rows-repeated="{repeat}">{gap}{cells}</table:table-row>'


def test_the_empty_rest_of_an_opendocument_sheet_does_not_count(save):
    rows = ods_row("animal", "x") + ods_row("R1", "1") + ods_row(skip=16384, repeat=1_048_000)
    assert read_table(save(open_document(rows))).to_numpy().tolist() == [["R1", "1"]]


@pytest.mark.parametrize(
    "content",
    [
        open_document(ods_row("a") + ods_row(skip=1, repeat=90_000) + ods_row("x", skip=1000)),
        open_document(ods_row(*"x" * 100, repeat=1_000_000)),
        zipped(**{f"xl/worksheets/{n}.xml": '<c r="Z400000"><v>1</v></c>' for n in "ab"}),
        zipped(**{"xl/worksheets/a.xml": f"<row>{'<c></c>' * 99}</row><row r='999999'><c></c>"}),
        zipped(**{"xl/worksheets/a.bin": b"\0\4\0\0\x0f\0" + b"\5\4\0\1\0\0"}),
    ],
    ids=["stray ods", "repeated ods", "two sheets", "unplaced xlsx", "xlsb"],
)
def test_every_kind_of_workbook_is_measured_before_it_is_loaded(save, content):
    with pytest.raises(InputError, match="past the limit of 20,000,000 cells"):
        read_table(save(content))


@pytest.mark.parametrize(
    ("rest", "limit"),
    [
        ("," * 30_000, "20,000 columns"),
        ("," * 200_000, "100,000 cells"),
        (",,,,\n" * 40_000, "100,000 cells"),
        ("\n" * 200_000, "100,000 lines"),
    ],
    ids=["wide", "very wide", "many cells", "many lines"],
)
def test_text_past_a_limit_is_refused_by_name(save, monkeypatch, rest, limit):
    monkeypatch.setattr(sheet, "MAX_CELLS", 100_000)
    monkeypatch.setattr(source, "MAX_LINES", 100_000)
    with pytest.raises(InputError, match=f"^day.csv.*over {limit}"):
        read_table(save(gzip.compress(f"animal,x\n{rest}".encode())))


@pytest.mark.parametrize("second", ["animal,weight,group", "Animal,group,weight,sex"])
def test_tables_with_different_headers_are_not_run_together(save, second):
    with pytest.raises(InputError, match="line 4: this header differs from the one on line 1"):
        read_table(save(f"{TEXT}{second}\nR3,1,2\n"), expected=["animal", "sex"])


def test_a_header_repeated_in_another_case_is_no_row(save):
    assert len(read_table(save(TEXT + "Animal,Group,Weight\nR3,a,1\n"))) == 3


@pytest.mark.parametrize("cell", ["Animal", "animal"])
def test_a_value_like_its_only_heading_is_kept(save, cell):
    assert read_table(save(f"animal\n{cell}\n"))["animal"].tolist() == [cell]
