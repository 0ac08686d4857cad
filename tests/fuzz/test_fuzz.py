import subprocess
import sys
from pathlib import Path


def test_a_short_run_finds_no_crash_or_hang():
    result = subprocess.run(
        [sys.executable, Path(__file__).parent, "--cases=1000"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "1,000 cases from seed 0, of which 0 failed\n"), (
        result.stderr
    )
