import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def _quick(on_cpu):
    pass


@pytest.fixture
def people(rng):
    """A table with every kind of column, and a price that follows from four of them."""
    n = 300
    frame = pd.DataFrame(
        {
            "CustomerId": rng.permutation(n) + 1000,
            "size": rng.normal(50, 10, n),
            "town": rng.choice(["Ås", "Bø", "Oslo"], n),
            "member": rng.random(n) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, n), "D"),
            "age": np.where(rng.random(n) < 0.2, np.nan, rng.uniform(20, 60, n)),
            "note": [f"called on visit {i}" for i in range(n)],
            "country": "NO",
            "fax": np.nan,
        }
    )
    days = (frame["joined"] - pd.Timestamp("2020-01-01")).dt.days
    price = frame["size"] + 20 * (frame["town"] == "Oslo") + 10 * frame["member"] + days / 50
    return frame, price.rename("price")


@pytest.fixture
def plane(rng):
    """Rows, and a linear function of them."""
    x = rng.standard_normal((200, 3))
    return x, x @ [2.0, -1.0, 0.0]
