import json

import pytest

from mlcore.cli import main
from mlcore.selftest import benchmarks, timing

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("gemm", "199x301x97 TT"),
        ("conv2d", "1x32x16x16 to 32, 3x3"),
        ("activation", "gelu 32x64"),
        ("cross-entropy", "128x10"),
        ("sgd", "6 tensors of 1300"),
    ],
)
def test_each_family_is_measured_beside_the_peak(capsys, family, name):
    assert main(["bench", family, "--filter", name, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    (result,) = report["results"]
    assert (result["family"], result["case"]) == (family, name)
    assert result["share_of_peak"] == pytest.approx(result["gflops"] / report["peak_gflops"])


def test_the_table_has_a_row_for_each_case(capsys):
    assert main(["bench", "--filter", "16x16x16"]) == 0
    out = capsys.readouterr().out
    rows = [line.split("|")[1].strip() for line in out.splitlines() if line.startswith("|")]
    assert "Measured peak" in out
    assert rows[2:] == [case.family for case in benchmarks.select(text="16x16x16")]


@pytest.mark.parametrize("family", benchmarks.FAMILIES)
def test_a_seed_decides_the_random_sizes(family):
    cases = benchmarks.select(family, seed=0)
    assert {case.family for case in cases} == {family}
    assert cases == benchmarks.select(family, seed=0)
    assert cases not in (benchmarks.select(family, seed=1), benchmarks.select(family))


def test_work_is_counted_from_the_shapes():
    gemm = benchmarks.gemm(2, 3, 5, "TN", batch=7)
    assert (gemm.shapes, gemm.flops, gemm.bytes_moved) == ([(7, 3, 2), (7, 3, 5)], 420, 868)
    conv = benchmarks.conv2d(2, 4, 6, 9, 3, stride=2, groups=2)
    assert conv.shapes == [(2, 9, 9, 4), (6, 3, 3, 2), (2, 5, 5, 6)]
    assert conv.flops == 3 * 2 * (2 * 5 * 5 * 6) * (3 * 3 * 2)


def test_shares_of_arithmetic_and_bandwidth():
    case = benchmarks.sgd(10**9)  # 4 GFLOP; 20 GB moved within 12 GB
    assert benchmarks.copy_of(case).shapes == [(15 * 10**8,)]
    assert case.share_of_peak(2.0, peak_gflops=8.0, copy_seconds=0.6) == pytest.approx((0.25, 0.5))


def test_the_timer_leaves_out_the_warm_up_and_outliers(monkeypatch):
    durations, elapsed = iter([500, 2, 2, 40, 2, 2, 300]), []
    monkeypatch.setattr(timing, "perf_counter", lambda: sum(elapsed))
    assert timing.median_seconds(lambda: elapsed.append(next(durations)), budget=90) == 2


@pytest.mark.parametrize(
    ("seconds", "text"), [(41.32e-6, "41.3 us"), (999.7e-6, "1 ms"), (0.25, "250 ms"), (12.34, "12.3 s")]
)
def test_times_are_shown_to_three_digits(seconds, text):
    assert timing.format_seconds(seconds) == text
