"""The case table on every instruction set and thread count, and proof that the checker notices faults."""

from collections import Counter

import numpy as np
import pytest

import mlcore
import mlcore.nn.functional as F
from mlcore.selftest import check
from mlcore.selftest.cases import CASES
from mlcore.selftest.cases.calls import SUMMED, Family
from mlcore.selftest.cases.case import Case, Expected, Problem
from mlcore.selftest.cases.inputs import normal, whole

case = Family("test")


def errors(case):
    return [result.error for result in check.check(case, {"cpu": [1]})]


@pytest.mark.parametrize("device", dict.fromkeys(["cpu", mlcore.get_default_device()]))
@pytest.mark.parametrize("family", sorted({case.family for case in CASES}))
def test_kernels_match_the_reference(family, device):
    widths = {device: [1, 2, 3, 7] if device == "cpu" else [1, 132]}
    results = [result for case in CASES if case.family == family for result in check.check(case, widths)]
    failures = [f"{r.case} on {r.kernels}, width {r.width}: {r.error}" for r in results if r.error]
    assert not failures, f"{len(failures)} of {len(results)} failed:\n" + "\n".join(failures[:30])


def test_names_are_unique():
    assert [name for name, count in Counter(case.name for case in CASES).items() if count > 1] == []


def test_a_case_has_the_same_data_every_time():
    relu = case("relu", normal(9))
    np.testing.assert_array_equal(relu.build().expected[0].value, relu.build().expected[0].value)


def test_run_covers_each_instruction_set_and_reports_progress(monkeypatch):
    monkeypatch.setattr(check, "CASES", CASES[:3])
    ticks = []
    results = check.run(lambda: ticks.append(None), "cpu")
    assert len(ticks) == 3
    assert [(r.case, r.kernels, r.error) for r in results] == [
        (case.name, isa, None) for case in CASES[:3] for isa in mlcore.device.instruction_sets()
    ]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda y: y * 1.0001, "the result is wrong"),
        (lambda y: y * float("nan"), "nan at (0, 0)"),
        (lambda y: y + (y - y.detach()) * 0.001, "the gradient of"),
        (lambda y: y.reshape(7, 7), "Error"),
    ],
    ids=["value", "unwritten", "gradient", "exception"],
)
@pytest.mark.parametrize(
    "linear",
    [case("linear", whole(5, 9), whole(4, 9)), case("linear", normal(5, 9), normal(4, 9), within=SUMMED)],
    ids=["exact", "random"],
)
def test_a_faulty_function_is_reported(monkeypatch, linear, fault, message):
    assert not any(errors(linear))
    sound = F.linear
    monkeypatch.setattr(F, "linear", lambda x, weight: fault(sound(x, weight)))
    assert all(message in error for error in errors(linear))


@pytest.mark.parametrize(
    ("result", "expected", "message"),
    [
        (np.float32([[1, 1]]), [1.0, 1.0], "is float32 (1, 2), not float32 (2,)"),
        (np.int64([1, 1]), [1.0, 1.0], "is int64 (2,), not float32 (2,)"),
        (np.float32([1, 1.75]), [1.0, 1.0], "1 of 2 elements: 1.75 at (1,) should be 1 ± 0.5"),
        (np.float32([0]), [np.nan], "should be nan"),
        (np.float32([-np.inf]), [np.inf], "should be inf"),
        (np.int64([2**60]), [2**60 + 1], "1 of 1 elements"),
    ],
)
def test_a_mismatch_is_described(result, expected, message):
    problem = Problem(lambda: [result], [Expected("y", np.array(expected), 0.5)])
    assert all(message in error for error in errors(Case("test", "mismatch", lambda rng: problem)))
