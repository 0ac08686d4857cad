import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import mlcore
from mlcore.analysis import leaks, scoring
from mlcore.analysis.outcomes import Outcome

pytestmark = pytest.mark.filterwarnings("error")


def test_the_interval_of_r2(rng):
    # With unit signal and unit noise, R² is 1/2 and has a standard error of 1 / sqrt(2 n).
    signal, noise = rng.standard_normal((2, 5000))
    one = Outcome("y", np.arange(5000), 1e9 + signal + noise, 1e9 + signal)
    for fit in scoring.score(one), scoring.mean_score([one, one]):
        assert fit.value == pytest.approx(metrics.r2_score(one.truth, one.predicted))
        assert (fit.low, fit.high) == pytest.approx((fit.value - 0.0196, fit.value + 0.0196), abs=0.003)


def test_the_mean_leaves_out_a_target_without_a_score():
    rows = np.arange(4)
    varied, level = Outcome("a", rows, 1.0 * rows, rows + 0.5), Outcome("b", rows, np.ones(4), np.ones(4))
    assert (
        scoring.mean_score([varied, level]).value == scoring.mean_value([varied, level]) == pytest.approx(0.8)
    )


def test_several_targets_without_mistakes_are_still_uncertain():
    y = np.arange(10) % 2
    found = scoring.mean_score([Outcome(name, np.arange(10), y, y, np.arange(2)) for name in "ab"])
    assert (found.value, found.low, found.high) == pytest.approx((1, 0.025 ** (1 / 20), 1))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_report_does_not_depend_on_the_units(echo, rng, unit):
    signal, noise = rng.standard_normal((2, 100))
    plain, scaled = (
        mlcore.evaluate(echo, size * signal[:, None], size * (signal + noise)) for size in (1, unit)
    )
    assert (scaled.r2.low, scaled.rmse.high / unit) == pytest.approx((plain.r2.low, plain.rmse.high))
    assert scaled.notes == plain.notes


def test_an_id_neither_hides_copies_nor_gives_the_target_away(rng):
    y = np.arange(200) // 100
    x = pd.DataFrame({"id": np.arange(200), "size": y + rng.normal(size=200)})
    model = mlcore.Classifier("linear", l2=0.1, random_state=0).fit(x, y)
    again = x.assign(id=x["id"] + 1000)
    (note,) = mlcore.evaluate(model, again, y, train=(x, y)).notes
    assert note.startswith("The training set also has 200 of the 200")
    assert "also has 200 of the 200 dev rows" in mlcore.diagnose(model, (x, y), dev=(again, y)).notes[-1]


def test_copies_need_equal_numbers_but_not_equal_types():
    train = np.array([[1, 2], [2**40, 0]], np.float32)
    same = leaks.fingerprints([[1, 2], [2**40, 0], [2**40 + 1, 0]])
    assert np.isin(same, leaks.fingerprints(train)).tolist() == [True, True, False]


def test_a_copy_has_the_same_target_and_the_score_without_is_on_new_inputs(echo):
    x, train = [[0, 1], [0, 2], [0, 3], [1, 4]], ([[0, 1], [0, 2]], [0, 0])
    note = mlcore.evaluate(echo, x, [0, 1, 0, 1], train=train).notes[-1]
    assert "also has 1 of the 4" in note and note.endswith("On new inputs, the accuracy is 1.000.")
