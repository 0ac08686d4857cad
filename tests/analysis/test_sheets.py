import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor

import mlcore
from mlcore.data import Photos

pytestmark = pytest.mark.filterwarnings("error")

# Four mistakes of 20 in 100 rows, and one right answer.
FILLED = """\
row,label,prediction,confidence,result,dog,blurry,other tags,corrected label,comments,input: x,drawn from
0,cat,dog,0.9,wrong,x,,,,"dark, too",1,20 mistakes in 100 rows
1,cat,dog,0.8,wrong,x,x,Café,,,1,20 mistakes in 100 rows
4,dog,dog,0.7,right,x,,,cat,,1,20 mistakes in 100 rows
2,cat,dog,0.6,wrong,x,,café; night,dog,,1,20 mistakes in 100 rows
3,cat,dog,0.5,wrong,,,,,,1,20 mistakes in 100 rows
"""
COUNTS = {"dog": 3, "Café": 2, "blurry": 1, "night": 1, "corrected label": 1}
LABELS = ["cat", "cat", "cat", "cat", "dog"]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "filled.csv").write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def sheet_of(tmp_path):
    """Writes a workbook in which every row but the first is a mistake, and opens it."""

    def write(x, rows, **options):
        y, path = np.arange(rows).clip(0, 1), tmp_path / "errors.xlsx"
        model = DummyClassifier(strategy="constant", constant=0).fit(np.zeros(rows), y)
        table = mlcore.error_sheet(model, x, y, path, overwrite=True, **options)
        return table, openpyxl.load_workbook(path).active

    return write


def fill(path, changes):
    """Sets cells by the line's place and the column's name, which may be new."""
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        lines = [list(line) for line in book.active.values]
    else:
        lines = list(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))
    for (place, name), value in changes.items():
        if name not in lines[0]:
            lines = [[*line, "" if i else name] for i, line in enumerate(lines)]
        lines[place + 1][lines[0].index(name)] = value
    if path.suffix == ".xlsx":
        for (i, j), value in np.ndenumerate(np.array(lines, object)):
            book.active.cell(i + 1, j + 1, value).data_type = "s" if isinstance(value, str) else "n"
        book.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(lines)


@pytest.mark.parametrize("name", ["errors.xlsx", "errors.csv"])
def test_there_and_back(name, tmp_path, echo, wrong_in):
    (x, y), path = wrong_in(0.1, 200), tmp_path / name
    table = mlcore.error_sheet(echo, x, y, path, tags=["dog", "=odd"], n=8, correct=3)
    wrong, right = (np.flatnonzero(table["result"] == result) for result in ("wrong", "right"))
    assert (len(wrong), len(right)) == (8, 3)
    assert ((table["row"] < 20) == (table["result"] == "wrong")).all()
    assert table["input: 1"].tolist() == x[table["row"], 1].tolist()
    row = table["row"][right[0]]
    marks = {(i, "dog"): "x" for i in [*wrong[:4], right[0]]} | {(wrong[-1], "mine"): 1}
    fill(path, marks | {(right[0], "corrected label"): int(1 - y[row])})
    tally = mlcore.tally_errors(path)
    assert tally["count"].to_dict() == {"dog": 4, "mine": 1, "=odd": 0}
    assert tally.loc["dog"].tolist() == pytest.approx([4, 0.5, 0.05, 0.157013, 0.842987], abs=1e-6)
    assert tally.attrs == {"error": 0.1, "mistakes": 8, "untagged": 3}
    assert np.flatnonzero(mlcore.apply_corrections(path, y) != y).tolist() == [row]


def test_the_sample_is_random_and_repeatable(tmp_path, echo, wrong_in):
    def rows(**options):
        table = mlcore.error_sheet(echo, *wrong_in(0.5), tmp_path / "e.csv", overwrite=True, **options)
        return table["row"].tolist()

    assert rows() == rows() != rows(random_state=1)
    assert abs(np.mean(rows()) - 500) < 3 * 1000 / 12**0.5 / 10


def test_a_sheet_is_not_overwritten(saved, echo, wrong_in):
    with pytest.raises(FileExistsError, match="overwrite=True"):
        mlcore.error_sheet(echo, *wrong_in(0.1), path := saved(FILLED))
    assert path.read_text("utf-8") == FILLED


def test_confidence_is_the_predictions_probability(told, tmp_path):
    table = mlcore.error_sheet(told(["b", "a"]), [[0.7, 0.3], [0.1, 0.9]], ["a", "a"], tmp_path / "e.csv")
    assert table.iloc[0, :4].tolist() == [0, "a", "b", 0.7]


def test_a_model_without_mistakes(echo, wrong_in, tmp_path):
    assert mlcore.error_sheet(echo, *wrong_in(0), tmp_path / "e.xlsx").empty
    with pytest.raises(ValueError, match="lists no mistakes"):
        mlcore.tally_errors(tmp_path / "e.xlsx")


def test_text_stays_text(sheet_of, tmp_path, echo):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "#N/A", "<b>a</b>"]
    _, page = sheet_of(pd.DataFrame({"=name": ["", *texts, "bell\a"]}), 9)
    (column,) = (cells for cells in page.columns if cells[0].value == "input: =name")
    assert {(cell.value, cell.data_type) for cell in column[1:]} == {
        (text, "s") for text in [*texts, "bell\ufffd"]
    }
    mlcore.error_sheet(echo, np.array(texts[:5], object)[:, None], ["a"] * 5, tmp_path / "e.csv")
    assert set(pd.read_csv(tmp_path / "e.csv")["prediction"]) == {"'" + text for text in texts[:5]}


@pytest.mark.parametrize("shape", [(8, 4), (1, 8, 4), (3, 8, 4), (8, 4, 3)])
def test_each_line_gets_its_own_thumbnail(shape, sheet_of):
    table, page = sheet_of(np.stack([np.full(shape, i / 5) for i in range(5)]), 5)
    pictures = {one.anchor._from.row: Image.open(one.ref).convert("L") for one in page._images}
    assert [pictures[i + 1].getpixel((0, 0)) for i in range(4)] == (51 * table["row"]).tolist()
    assert pictures[1].size == (56, 112)


def test_other_kinds_of_input(sheet_of, tmp_path):
    for name in "ab":
        Image.new("RGB", (300, 150), "red").save(tmp_path / f"{name}.png")
    table, page = sheet_of(Photos(["a.png", "b.png"], tmp_path), 2)
    assert (table["input: file"][0], Image.open(page._images[0].ref).size) == ("b.png", (112, 56))
    matrix = sparse.csr_array([[0, 0, 0], [0.5, 0, -2]])
    assert sheet_of(matrix, 2)[0]["input: largest values"][0] == "[2] -2  [0] 0.5"
    assert sheet_of(matrix, 2, show=["hi", "win cash"])[0]["input: 0"][0] == "win cash"
    frame = pd.DataFrame({"label": pd.to_datetime(["2020-01-01", "2021-02-03"], utc=True)}, ["p", "q"])
    assert sheet_of(frame, 2)[0].filter(like="input").iloc[0].tolist() == ["q", frame["label"]["q"]]


def test_a_regressor_needs_a_margin(tmp_path):
    x, y, path = np.zeros((3, 1)), np.array([10, 11, 30]), tmp_path / "e.csv"
    model = DummyRegressor(strategy="median").fit(x, y)
    with pytest.raises(ValueError, match="needs margin"):
        mlcore.error_sheet(model, x, y, path)
    assert mlcore.error_sheet(model, x, y, path, margin=5)["residual"].tolist() == [19]
    fill(path, {(0, "corrected label"): "3,5"})
    assert mlcore.apply_corrections(path, y).tolist() == [10, 11, 3.5]


def test_bad_arguments_write_nothing(tmp_path, echo, wrong_in):
    for name, options, message in [
        ("e.ods", {}, r"end in \.xlsx or \.csv"),
        ("e.csv", {"tags": ["Label"]}, "sheet's own columns"),
        ("e.csv", {"tags": ["dog", "Dog"]}, "given twice"),
        ("e.csv", {"n": 0}, "n must be from 1"),
        ("e.csv", {"show": [1]}, "show must have a row"),
        ("e.csv", {"target": "age"}, "target must be one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            mlcore.error_sheet(echo, *wrong_in(0.1), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FILLED, "utf-8"),
        (FILLED.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (
            FILLED.replace("café; ", '"café; ')
            .replace("night", 'night"')
            .replace(",", ";")
            .replace(".", ","),
            "utf-8",
        ),
        ("My review, March\n\n" + FILLED + "\nTotal,,,,,75%,25%\n", "utf-8-sig"),
        (FILLED.replace("row,label", " Row ,LABEL").replace("wrong,x", "Wrong. , ✔\ufe0f"), "utf-8"),
        (
            FILLED.replace(",x,,", ",WAHR,FALSCH,").replace(",x,x,", ",1.0,Yes,").replace("\n4,", "\n4.0,"),
            "utf-8",
        ),
    ],
)
def test_sheets_as_people_save_them(saved, text, encoding):
    tally = mlcore.tally_errors(path := saved(text, encoding))
    assert tally["count"].to_dict() == COUNTS
    assert tally.loc["dog", "error_left"] == pytest.approx(0.05)
    assert mlcore.apply_corrections(path, LABELS).tolist() == ["cat", "cat", "dog", "cat", "cat"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.8,wrong,x", "0.8,wrong,maybe", r"filled.csv: line 3, column 'dog': 'maybe' is not a mark"),
        ("\n3,", "\n1,", "is also in line 3"),
        ("\n3,", "\n,", "line 6, column 'row'"),
        ("0.5,wrong", "0.5,", "line 6, column 'result'"),
        ("blurry", "Dog", "two columns are named 'dog'"),
        ("blurry", "", "column 7, which has no name"),
        ("result", "outcome", "no header"),
        ("drawn from", "input: y", "pass error="),
        ('too"', "too", "quote isn't closed"),
    ],
)
def test_an_unclear_sheet_is_an_error(saved, old, new, message):
    with pytest.raises(ValueError, match=message):
        mlcore.tally_errors(saved(FILLED.replace(old, new)))


def test_a_column_can_be_ignored_and_the_error_given(saved):
    tally = mlcore.tally_errors(saved(FILLED.replace("comments", "Notes")), ignore=["notes"], error=0.4)
    assert tally.loc["dog", "error_left"] == pytest.approx(0.1)


def test_an_added_column_of_remarks_is_left_out(saved):
    with pytest.warns(UserWarning, match=r"left out a column\. In line 2, column 'notes'"):
        assert mlcore.tally_errors(saved(FILLED.replace("comments", "Notes")))["count"].to_dict() == COUNTS


def test_a_legacy_encoding_is_guessed_aloud_or_given(saved):
    with pytest.warns(UserWarning, match="guessed the encoding"):
        mlcore.tally_errors(path := saved(FILLED, "cp1252"))
    assert mlcore.tally_errors(path, encoding="cp1252")["count"].to_dict() == COUNTS


def test_an_unfinished_sheet_gives_a_warning(tmp_path, echo, wrong_in):
    mlcore.error_sheet(echo, *wrong_in(0.1), path := tmp_path / "e.csv", tags="dog")
    fill(path, {(39, "dog"): "x"})
    with pytest.warns(UserWarning, match="last 60 mistakes, from line 42"):
        mlcore.tally_errors(path)


@pytest.mark.parametrize(
    ("labels", "typed", "expected"),
    [
        (["EU", "NA"], "NA", "NA"),
        (["a", "007"], "7", "007"),
        (["a", "-b"], "'-b", "-b"),
        (["a", "Long name"], " long NAME", "Long name"),
        (["a", "A"], "A", "A"),
        ([False, True], "TRUE", True),
        ([False, True], "1", True),
        ([0.0, 2.0], "2", 2.0),
    ],
)
def test_a_corrected_label_is_matched_to_a_class(saved, labels, typed, expected):
    path = saved(f"row,label,result,corrected label\n0,{labels[0]},wrong,{typed}\n")
    for y in np.array(labels), pd.Series(labels, [5, 3], "category", "kind"):
        fixed = mlcore.apply_corrections(path, y)
        assert (type(fixed), fixed.dtype, fixed.tolist()) == (type(y), y.dtype, [expected, labels[1]])
        assert y.tolist() == labels
        assert mlcore.apply_corrections(path, fixed).tolist() == fixed.tolist()


def test_corrections_are_checked(saved):
    for y, message in (LABELS[::-1], "differs from y's 'dog' in row 0"), (["cat"], "beyond y's 1 rows"):
        with pytest.raises(ValueError, match=message):
            mlcore.apply_corrections(saved(FILLED), y)
    path = saved(FILLED.replace(",,cat,", ",,tiger,"))
    with pytest.raises(ValueError, match="line 4, column 'corrected label': 'tiger' is none of"):
        mlcore.apply_corrections(path, LABELS)
    assert mlcore.apply_corrections(path, np.array(LABELS), new_labels=["tiger"])[4] == "tiger"
