import numpy as np
import openpyxl
import pytest
from PIL import Image

import mlcore


@pytest.mark.parametrize("as_photos", [False, True])
def test_the_whole_analysis_on_images(as_photos, rng, tmp_path):
    y = np.array(["dark", "light"] * 30)
    x = (rng.integers(50, size=(60, 1, 6, 6)) + 200 * (y == "light")[:, None, None, None]).astype(np.uint8)
    if as_photos:
        for i, image in enumerate(x):
            Image.fromarray(image[0]).save(tmp_path / f"{i:02}.png")
        x = mlcore.data.find_photos(tmp_path)
    parts = mlcore.data.split(x, y)
    model = mlcore.Classifier("linear", l2=0.1, random_state=0).fit(*parts.train)
    ladder = mlcore.diagnose(model, *parts)
    assert [error.value for error in ladder.errors.values()] == [0] * 4
    assert not any("also has" in note for note in ladder.notes)

    y[3] = "dark"
    report = mlcore.evaluate(model, x, y, train=parts.train)
    assert report.accuracy.value == 59 / 60
    assert "also has 38 of the 60" in report.notes[-1]
    assert mlcore.suspect_labels(model, x, y, folds=2)["row"][0] == 3
    assert mlcore.error_sheet(model, x, y, tmp_path / "errors.xlsx")["row"].tolist() == [3]
    assert len(openpyxl.load_workbook(tmp_path / "errors.xlsx").active._images) == 1
