"""The documentation's code runs, and shows what it says."""

import re
from pathlib import Path

import mlcore

DOCS = Path(__file__).parents[1] / "docs"


def test_the_tutorial_finds_a_mismatch_and_closes_it(tmp_path, monkeypatch, on_cpu):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.DOTALL):
        exec(code, names)
    before, after = names["ladder"], names["again"]
    assert before.largest_gap == "data mismatch" != after.largest_gap
    assert after.errors["dev"].value < before.errors["dev"].value / 4
    assert mlcore.load("digits.mlcore").score(*names["parts"].test) > 0.9
    assert {path.name for path in tmp_path.iterdir()} == {"errors.xlsx", "report.html", "digits.mlcore"}
