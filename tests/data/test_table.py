import bz2
import gzip
import io
import lzma
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from mlcore.data import read_table
from mlcore.data.table import source

CLEAN = """name,height,income,member,joined
José Müller,1.82,52000,true,2021-03-14
Ann,,1234,false,2020-11-02
Zoë Bérénice,-0.5,48000,true,2019-01-25
Françoise,1.675,310,false,2022-07-04
"""
FRAME = pd.DataFrame(
    {
        "name": ["José Müller", "Ann", "Zoë Bérénice", "Françoise"],
        "height": [1.82, np.nan, -0.5, 1.675],
        "income": [52000, 1234, 48000, 310],
        "member": [True, False, True, False],
        "joined": np.array(["2021-03-14", "2020-11-02", "2019-01-25", "2022-07-04"], "datetime64[us]"),
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "t.csv", **options)

    return run


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return content.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()  # its first sheet stays empty
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(content)
    return content.getvalue()


SHEET = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("000;", ".000;").replace("1234", "1.234"),
    "sep line": "sep=;\n" + GERMAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "padded": CLEAN.replace(",", " ,  ").replace("José ", "José\xa0"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER + ",\n" + BODY,
    "row of dashes": f"{HEADER}\n,-,-,,\n{BODY}",
    "two files joined": CLEAN.replace("Zoë", HEADER + "\nZoë"),
    "margin": "," + CLEAN.replace("\n", "\n,"),
    "title": "Members, by height\n" + CLEAN,
    "padded title": "Members;;;;\n;;;;\n" + GERMAN,
    "export details": "Exported,2024-01-01\nRows,4\nBy,me\nFrom,db\nTo,csv\nKind,all\n\n" + CLEAN,
    "group names": "who,body,,club,\n" + CLEAN,
    "footnote": CLEAN + ",,,,\nSource: a survey,,,,\n",
    "footnote with no blank row": CLEAN + "Source: a survey,,,,\n",
    "fence": f"```csv\n{CLEAN}```\n",
    "totals": CLEAN + "Total,,101544,,\n",
    **{f"gap {gap}": CLEAN.replace("Ann,", f"Ann,{gap}") for gap in ("?", " NA ", "#DIV/0!", "-", "None")},
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped("a/t.csv", "__MACOSX/a/._t.csv"),
    "workbook": workbook(members=SHEET),
    "workbook with a title": workbook(members=[["Members"], [], *([None, *row] for row in SHEET)]),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, name):
    assert_frame_equal(read(SAME[name]), FRAME, check_exact=True)


def test_what_was_left_out_is_noted(read):
    assert read(CLEAN).attrs["notes"] == []
    assert read("Members\n" + SAME["totals"] + "\nA survey").attrs["notes"] == [
        "left out 1 row above the table, from 'Members'",
        "left out 1 row below the table, from 'A survey'",
        "left out row 7, which holds totals",
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,2\n3,4", {0: [1, 3], 1: [2, 4]}),
        ("1,2.5,a", {0: [1], 1: [2.5], 2: ["a"]}),
        ("x,y\n1,a", {"x": [1], "y": ["a"]}),
        ("1,5;2,5\n3,5;4", {0: [1.5, 3.5], 1: [2.5, 4]}),
        ("1,5 2,5\n3,5 4,5", {0: [1.5, 3.5], 1: [2.5, 4.5]}),
        ("  1   2 \n 30\t4\n", {0: [1, 30], 1: [2, 4]}),
        ("39, a b, 1\n50, c d, 2", {0: [39, 50], 1: ["a b", "c d"], 2: [1, 2]}),
        ("Readings\n\nM,0.4\nF,0.5", {0: ["M", "F"], 1: [0.4, 0.5]}),
        ("5,,,\n1,2,3,4\n1,2,3,4", {0: [5, 1, 1], 1: [None, 2, 2], 2: [None, 3, 3], 3: [None, 4, 4]}),
        ("a,x\nb,x\na,y", {0: ["a", "b", "a"], 1: ["x", "x", "y"]}),
        ("text,kind\ngood day,x\nbad day,x", {"text": ["good day", "bad day"], "kind": ["x", "x"]}),
        ("land,2019,2020\nPeru,5,7\nChad,6,1", {"land": ["Peru", "Chad"], "2019": [5, 6], "2020": [7, 1]}),
        ("y,0,1\n1,5,7\n0,6,1", {"y": [1, 0], "0": [5, 6], "1": [7, 1]}),
        ("id,2024-01-01,2024-01-02\na,1,2", {"id": ["a"], "2024-01-01": [1], "2024-01-02": [2]}),
        (",0,1\n0,5,7\n1,6,1", {"Unnamed: 0": [0, 1], "0": [5, 6], "1": [7, 1]}),
        ("My big data set\nx y\n1 2\n3 4", {"x": [1, 3], "y": [2, 4]}),
        ("Results, 2024\n1,5;2\n3,5;4", {0: [1.5, 3.5], 1: [2, 4]}),
        ("a,x\na,x", {0: ["a", "a"], 1: ["x", "x"]}),
        ("M,,\nF,1,2\nM,4,3", {0: ["M", "F", "M"], 1: [None, 1, 4], 2: [None, 2, 3]}),
        ("x,y\n1,2\n3,4\nData from the census,", {"x": [1, 3], "y": [2, 4]}),
        ("# x y\n1 2\n3 4", {0: [1, 3], 1: [2, 4]}),
        ("x y\n1 2\n3 4\n5 6\nSource: my own survey", {"x": [1, 3, 5], "y": [2, 4, 6]}),
        ("x,y\n1,a\n3,b\n5,c\n\nFrom the census, 1994", {"x": [1, 3, 5], "y": ["a", "b", "c"]}),
        ("who,x\nAnn,1\n\nBo,2\n\nCy,", {"who": ["Ann", "Bo", "Cy"], "x": [1, 2, None]}),
        ("text,y\na,1\nb,0\nRe: my last mail,", {"text": ["a", "b", "Re: my last mail"], "y": [1, 0, None]}),
        ("op,x\nmax,1\nsum,0\nsum,2", {"op": ["max", "sum", "sum"], "x": [1, 0, 2]}),
        ("k,x,y\na,1,5\nb,2,6\nTotal,3,9", {"k": ["a", "b", "Total"], "x": [1, 2, 3], "y": [5, 6, 9]}),
        ("k,x,y\na,1.2,5\nb,2.2,6\nTotal,3,5.5", {"k": ["a", "b"], "x": [1.2, 2.2], "y": [5, 6]}),
        (",x\n0,5\n1,6", {"Unnamed: 0": [0, 1], "x": [5, 6]}),
        ("x,x,x.1\n1,2,3", {"x": [1], "x.2": [2], "x.1": [3]}),
        ("Survey, 2024\n\nx,y\n1,2\n3,4\n5,6", {"x": [1, 3, 5], "y": [2, 4, 6]}),
        ("Survey, 2024\n\n1,2,3\n4,5,6", {0: [1, 4], 1: [2, 5], 2: [3, 6]}),
        ("My data\nx\ty\n1\t2\n3\t4", {"x": [1, 3], "y": [2, 4]}),
        ("1. Low,2. No\n1. Low,1. Yes", {0: ["1. Low"] * 2, 1: ["2. No", "1. Yes"]}),
        ("room,x\nHall 1,5\nHall 2,6", {"room": ["Hall 1", "Hall 2"], "x": [5, 6]}),
        ('y who\n0 "Lee, Ann"\n1 "Wu, Bo"', {"y": [0, 1], "who": ["Lee, Ann", "Wu, Bo"]}),
        ("name\nAnn Lee\nBo Wu", {"name": ["Ann Lee", "Bo Wu"]}),
        ('x,"a\nb"\n1,"c\n\nd"\n2,"e ""f"""', {"x": [1, 2], "a b": ["c\n\nd", 'e "f"']}),
        ("text,y\na,1\nb,0\nc,", {"text": ["a", "b", "c"], "y": [1, 0, None]}),
        ("firm,x\nBP,1\nEni,2\nTotal,7", {"firm": ["BP", "Eni", "Total"], "x": [1, 2, 7]}),
    ],
)
def test_the_separator_and_the_header_are_found(read, content, expected):
    frame = read(content)
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == expected


def days(*texts):
    return [pd.Timestamp(text) for text in texts]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "950", "1,000,000", "12,34,567"], [1234, 950, 1e6, 1234567]),
        (["1 234,5", "1\u202f000", "2'000,25"], [1234.5, 1000, 2000.25]),
        (["\u22121.5", "(2.5)", "3.5-", "\uff14"], [-1.5, -2.5, -3.5, 4]),
        (["$1,200.50", "-$3"], [1200.5, -3]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["2.5E-1", "+.5", "inf"], [0.25, 0.5, np.inf]),
        (["9007199254740993", "1"], [2**53 + 1, 1]),
        (["9007199254740993", "?"], ["9007199254740993", None]),
        (["1" * 30, "2"], ["1" * 30, "2"]),
        (["1e30", "?"], [1e30, None]),
        (["TRUE", "False", "?"], [True, False, None]),
        (["31/01/2024", "01/02/2024", "?"], [*days("2024-01-31", "2024-02-01"), None]),
        (["1/31/24 1:30 PM", "1/2/24"], days("2024-01-31 13:30", "2024-01-02")),
        (["01.02.2024", "3 Feb 2024", "Feb 4, 2024", "2024/02/05"], days(*(f"2024-02-0{d}" for d in "1345"))),
        (["2024-01-01T01:00+02:00", "2024-01-02"], days("2023-12-31 23:00", "2024-01-02")),
        *(
            (same, same)
            for same in (["0", "1", "2", "3+"], ["None", "Some", "-"], ["$1", "€2"], ["1-2", "3-4"])
        ),
    ],
)
def test_cells_get_their_values(read, cells, expected):
    column = read("id,x\n" + "".join(f'{i},"{cell}"\n' for i, cell in enumerate(cells)))["x"]
    assert column.astype(object).where(column.notna(), None).tolist() == expected


def test_a_blank_row_does_not_round_ids(read):
    assert read("id,x\n9007199254740993,1\n\n5,2")["id"].tolist() == [2**53 + 1, 5]


def test_rising_numbers_beside_a_word_are_names(read):
    frame = read("400.5,402,403,405,406,408,409,411,kind\n" + "3,1,4,1,5,9,2,6,a\n" * 2)
    assert frame.shape == (2, 9) and frame.columns[0] == "400.5"


def test_a_row_of_gaps_and_words_does_not_replace_the_header(read):
    assert read("who,x,\nAnn,1,\nBo,ill,sorry\nCy,3,\nDi,4,\nEd,5,")["who"].tolist()[:2] == ["Ann", "Bo"]


NUMBERS = [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("content", "option", "value", "rows"),
    [
        ("My data\n1 2\n3 4\n5 6", "skip", 1, NUMBERS),
        ("RESULTS 2024\n\n1 2\n3 4\n5 6", "skip", 1, NUMBERS),
        ("Survey 2024\nwho x\nAnn 1\nBo 2", "skip", 1, [["Ann", 1], ["Bo", 2]]),
        ("Survey, 2024\n1,2\n3,4\n5,6", "skip", 1, NUMBERS),
        ("Table 1: Results, by year\n1,2\n3,4\n5,6", "skip", 1, NUMBERS),
        ("a,b,c\n7,8,9\n\nx,y\n" + "1,2\n3,4\n5,6\n" * 2, "skip", 3, NUMBERS * 2),
        ("Results,,\nBo,1,2\nCy,4,3", "skip", 1, [["Bo", 1, 2], ["Cy", 4, 3]]),
        ("Readings\n1,2\n3,4\n5,6", "separator", ",", NUMBERS),
        ("price\n1,5\n2,5", "decimal", ",", [[1.5], [2.5]]),
        ("Ann,red\nBo,blue", "header", False, [["Ann", "red"], ["Bo", "blue"]]),
        ("Ann,?\nBo,2", "header", False, [["Ann", None], ["Bo", 2]]),
        ("Ann,1,2,3\nBo,5,2,7", "header", False, [["Ann", 1, 2, 3], ["Bo", 5, 2, 7]]),
        ("y,0,7\n1,5,7", "header", True, [[1, 5, 7]]),
    ],
)
def test_an_unclear_first_row_is_refused_with_the_option_that_settles_it(read, content, option, value, rows):
    with pytest.raises(ValueError, match=f"{option}={value!r}".replace("decimal=','", "decimal=")):
        read(content)
    frame = read(content, **{option: value})
    assert frame.astype(object).where(frame.notna(), None).to_numpy().tolist() == rows


def test_what_lies_below_the_first_rows_counts_too(read):
    frame = read("x;y;z\n" + "1;2;a\n" * 50_000 + "1.5;2,5;Müller\n")
    assert frame.iloc[-1].tolist() == [1.5, 2.5, "Müller"]


def test_options_settle_what_the_file_does_not(read):
    assert list(read("1,2\n3,4", header=True)) == ["1", "2"]
    assert read("a,x\nb,y", header=False)[0].tolist() == ["a", "b"]
    assert read("x:y\n1:2", separator=":")["y"][0] == 2
    assert read("x,y\nж,1".encode("koi8-r"), encoding="koi8-r")["x"][0] == "ж"
    assert [read("x;y\n1.234;1", decimal=mark)["x"][0] for mark in ".,"] == [1.234, 1234]
    assert [read("x,y\n01/02/2024,1", dayfirst=first)["x"][0].month for first in (True, False)] == [2, 1]
    assert read("x,y\n-999,1\n2,unknown", gaps=[-999, "unknown"]).isna().sum().tolist() == [1, 1]
    assert read("zip,y\n01234,1\n1.50,2", text=["zip"])["zip"].tolist() == ["01234", "1.50"]


def test_a_sheet_is_chosen_by_name_or_index(read):
    content = workbook(a=[["x"], [1]], b=[["y"], [2], [3]])
    assert [next(iter(read(content, sheet=sheet))) for sheet in (None, "a", 1)] == ["y", "x", "x"]
    assert "read 'b', the largest" in read(content).attrs["notes"][0]


REFUSED = [
    ("\n \n", {}, "it is empty"),
    (HEADER, {}, "no rows of data"),
    (CLEAN, {"skip": 99}, "is empty"),
    (CLEAN + "Ann Le", {}, "row 6 has 1 field"),
    ("k,x\na,1\nb,2\nTotal,3\nMean,1.5", {}, "row 4 holds totals"),
    ("k,x\na,1\nb,2\nTotal,3\nc,4\nd,5\nTotal,12", {}, "row 7 holds totals"),
    ("k,x\na,5%\nb,7", {}, "'7' has no % sign"),
    (CLEAN.replace("Ann,,", "Ann,"), {}, "row 3 has 4 fields"),
    (CLEAN.replace("José Müller", "Müller, José"), {}, "row 2 has 6 fields"),
    ("x,y\n" + "1,2\n" * 999 + "1,2,3\n", {}, "row 1001 has 3 fields"),
    ("who,x\nAnn Lee,1\nBo Wu,2\nCy Orr,3,4\nDi Fox,5", {}, "row 4 has 3 fields"),
    ("x,y\n" + "1,0\n2,1\n" * 60 + "3,l", {}, "row 122, column 'y': 'l' is not a number"),
    ("x,y\n1,5,2,5\n3,5,4,5", {}, "row 2 has 4 fields"),
    ('x,y\n1,"a\n2,b\n3,"c\n4,d', {}, "row 2 has a quote"),
    (f"{HEADER}\n,m,EUR,,\n{BODY}", {}, "row 2 has text above columns of numbers"),
    (CLEAN.replace("Ann,", "Ann,about 2"), {}, "row 3, column 'height': 'about 2' is not a number"),
    (CLEAN.replace("11-02", "11-31"), {}, "row 3, column 'joined': '2020-11-31' is not a date"),
    ("x;y\n1.234;1\n950;2", {}, "row 2, column 'x': '1.234' .* pass decimal="),
    ("x\ty\n1,234\t1", {}, "pass decimal="),
    ("x,y\n01/02/2024,1", {}, "pass dayfirst="),
    (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "can't be read as utf-8"),
    (CLEAN, {"encoding": "elvish"}, "can't be read as elvish"),
    (CLEAN, {"sheet": "a"}, "not an .xlsx workbook"),
    (CLEAN, {"text": ["age"]}, "no column 'age'"),
    (SAME["workbook"], {"sheet": "b"}, "no sheet 'b', only .*members"),
    (SAME["workbook"][:-99], {}, "truncated or corrupt"),
    (SAME["gzip"][:-9], {}, "truncated or corrupt"),
    (zipped("a.csv", "b.csv"), {}, "archive of 2 files"),
    (b"\xd0\xcf\x11\xe0", {}, "old or password-protected"),
    (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, "not text"),
    ('[{"x": 1, "y": 2}]', {}, "JSON"),
    ("1," * 100_001, {}, "the limit is 100,000"),
    ("1" * (2**24 + 1), {}, "line 1 is longer"),
    (workbook(a=[{"XFD": 1}, *[[1]] * 4000]), {}, "more than 50,000,000 cells"),
]


@pytest.mark.parametrize(("content", "options", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_refusal_names_the_file_and_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=rf"t\.csv: .*{message}"):
        read(content, **options)


@pytest.mark.parametrize("content", [CLEAN * 9, gzip.compress(CLEAN.encode() * 9), zipped("t.csv")], ids=len)
def test_the_size_limit_holds_after_unpacking(read, monkeypatch, content):
    monkeypatch.setattr(source, "MOST_BYTES", 300 if content[:1] == b"\x1f" else 100)
    with pytest.raises(ValueError, match="holds more than"):
        read(content)


def test_a_header_of_zero_is_not_taken_for_false(read):
    with pytest.raises(TypeError, match="header must be True, False or None, not 0"):
        read(CLEAN, header=0)


def test_a_function_picks_the_columns_to_keep_as_text(read):
    assert read("a,b\n01,02\n03,04\n", text=lambda names: names[1:]).to_dict("list") == {
        "a": [1, 3],
        "b": ["02", "04"],
    }


def test_rows_of_gaps_are_noted_but_blank_ones_are_not(read):
    notes = read("a,b\n1,2\n,\nNA,?\n3,4\n").attrs["notes"]
    assert notes == ["left out the rows that hold only gaps: 1, from row 4"]
