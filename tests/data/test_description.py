import numpy as np
import pandas as pd
import pytest

from mlcore.data import describe

FRAME = pd.DataFrame(
    {
        "size": [1, 2, 2, 3, 12, np.nan],
        "day": pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-03", None, "2024-01-09", "2024-01-02"]),
        "Label": ["a", "b", "b", "b", None, "b"],
    }
)


def test_the_figures():
    summary = describe(FRAME)
    assert (summary.rows, summary.duplicates) == (6, 1)
    assert summary.numbers.loc["size"].to_dict() == pytest.approx(
        {
            "gaps": 1,
            "distinct": 4,
            "min": 1,
            "max": 12,
            "mean": 4,
            "median": 2,
            "std": 20.5**0.5,
            "outliers": 1,
        }
    )
    assert summary.dates.loc["day"].tolist() == [
        1,
        4,
        *pd.to_datetime(["2024-01-01", "2024-01-09", "2024-01-03"]),
    ]
    assert summary.categories.loc["Label"].tolist() == [1, 2, "b", 0.8]
    assert summary.balance.to_dict() == {"count": {"b": 4, "a": 1}, "share": {"b": 0.8, "a": 0.2}}
    counts, edges = summary.histograms["size"]
    assert (counts.tolist(), edges[0], edges[-1]) == ([3, 1, 0, 0, 0, 0, 0, 0, 0, 1], 1, 12)
    assert "size 1 4 1 12 4 2 4.528 1 █▃ ▃" in " ".join(str(summary).split())


def test_the_target_may_be_named_and_measurements_have_no_classes():
    assert describe(np.array([[0.5, 1], [0.7, 1]]), target=1).balance["count"].tolist() == [2]
    assert describe({"target": [0.5, 0.7]}).balance is None
    with pytest.raises(ValueError, match="target 'kind' is not among the columns"):
        describe(FRAME, target="kind")


@pytest.mark.filterwarnings("error")
def test_awkward_columns():
    columns = {"none": np.nan, "same": 1e20, "inf": [1, np.inf, 3], "close": [1, 1 + 2e-16, 1], "blank": None}
    summary = describe(pd.DataFrame(columns).assign(nullable=pd.array([1, None, 2], "Int64")))
    assert summary.numbers["gaps"].tolist() == [3, 0, 0, 0, 1]
    assert summary.numbers.loc["inf", ["mean", "outliers"]].tolist() == [2, 1]
    assert [counts.sum() for counts, _ in summary.histograms.values()] == [3, 2, 3, 2]
    assert "blank" in str(summary)
    assert str(describe(FRAME[:0])).startswith("rows: 0, columns: 3, duplicate rows: 0")


def test_a_wide_table_prints_briefly():
    assert str(describe(np.eye(70))).endswith("and 10 more")


def test_text_stays_text():
    summary = describe({"<b>x</b>": [1], "label": ["<script>\x1b[2J"]})
    page = summary._repr_html_()
    assert "&lt;b&gt;x" in page and "&lt;script&gt;" in page
    assert "<b>" not in page and "<script>" not in page and "\x1b" not in str(summary)


def test_the_plot_has_a_panel_for_each_histogram_and_the_balance():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    figure = describe(FRAME.rename(columns={"size": r"$\x$"})).plot()
    figure.canvas.draw()
    assert [ax.get_title() for ax in figure.axes] == [r"$\x$", "Label"]
    assert [bar.get_width() for bar in figure.axes[1].patches] == [4, 1]
    pyplot.close(figure)
