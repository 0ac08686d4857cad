import os
import subprocess
import sys

import pytest

# On whole numbers direct convolution is exact, and Winograd's fractions round.
IS_EXACT = """
import numpy as np, mlcore
rng = np.random.default_rng(0)
x, w = (rng.integers(-8, 9, shape).astype("f") for shape in [(8, 32, 16, 16), (32, 32, 3, 3)])
y = mlcore.nn.functional.conv2d(x, w, padding=1).numpy()
print((y == y.round()).all())
"""


@pytest.mark.parametrize(("setting", "is_exact"), [("0", "True"), ("1", "False")])
def test_the_environment_turns_winograd_off(setting, is_exact):
    environment = os.environ | {"MLCORE_WINOGRAD": setting}
    assert (
        subprocess.check_output([sys.executable, "-c", IS_EXACT], env=environment, text=True).strip()
        == is_exact
    )
