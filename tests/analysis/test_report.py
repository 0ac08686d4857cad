import base64
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest

import mlcore

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD = ["<script>alert(1)</script>", r"$\nosuch$", "_猫\x1b[2J"]


@pytest.fixture
def awkward(told, rng):
    return mlcore.evaluate(told(AWKWARD), rng.dirichlet([1, 1, 1], 60), AWKWARD * 20)


def test_a_ladder_in_a_terminal(echo, wrong_in):
    lines = str(mlcore.diagnose(echo, wrong_in(0.01), wrong_in(0.09), human_error=0.01)).splitlines()
    assert lines[2:9] == [
        "The largest gap is variance: 8.00% from train to train-dev.",
        "",
        "Rungs",
        "  set           rows     error (95% interval)",
        "  human level                           1.00%",
        "  train        2,000   1.00% (0.61% to 1.54%)",
        "  train-dev    2,000  9.00% (7.78% to 10.34%)",
    ]


def test_users_text_stays_text_in_a_page_that_needs_nothing_else(awkward, tmp_path):
    awkward.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in page, awkward._repr_html_():
        assert "<script" not in text
        assert "&lt;script&gt;alert(1)&lt;/script&gt;" in text
    assert "\x1b" not in str(awkward)
    (source,) = re.findall(r'(?:src|href)="([^"]*)"', page)
    picture = ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
    assert {r"$\nosuch$", r"_猫\x1b[2J", "ROC", "Calibration"} <= set(picture.itertext())


def test_a_page_never_replaces_another_kind_of_file(awkward, tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.html"):
        awkward.save(tmp_path / "data.csv")


def test_without_matplotlib_the_page_has_its_tables(awkward, monkeypatch):
    for name in "matplotlib", "matplotlib.pyplot":
        monkeypatch.setitem(sys.modules, name, None)
    assert "<table>" in (page := awkward.to_html()) and "mlcore-native[plot]" in page
    with pytest.raises(ImportError, match=r"mlcore-native\[plot\]"):
        awkward.plot()


def test_every_report_plots_and_turns_into_json(awkward, echo, wrong_in, rng):
    plt.switch_backend("agg")
    y = rng.normal(size=50)
    ladder = mlcore.diagnose(echo, wrong_in(0.01), wrong_in(0.09))
    for report, panels in (awkward, 4), (mlcore.evaluate(echo, y[:, None] + 1, y), 3), (ladder, 1):
        figure = report.plot()
        assert len(figure.axes) == panels
        plt.close(figure)
        assert json.loads(json.dumps(report.to_dict(), allow_nan=False)) == report.to_dict()
    assert ladder.to_dict()["gaps"][0]["size"]["value"] == pytest.approx(0.08)
    assert [row["label"] for row in awkward.to_dict()["per_class"]] == sorted(AWKWARD)


def test_many_classes_print_briefly(echo):
    y = np.arange(400) % 100
    text = str(mlcore.evaluate(echo, np.where(y == 7, 9, y)[:, None], y))
    assert "The worst 30 of 100 classes" in text
    assert text.splitlines()[-1].split() == ["7", "9", "4"]


def test_the_analysis_loads_on_first_use():
    code = "import mlcore, sys; print({'mlcore.analysis', 'sklearn', 'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
