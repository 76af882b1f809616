import numpy as np
import pytest


@pytest.fixture
def trial():
    """Synthetic and unbalanced. No row has a = "q" with e = "t", or a = "p" with h = "s"."""
    i = np.arange(120)
    x = 5 + 3 * np.sin(1.7 * i)
    z = 2 + np.cos(0.37 * i * i)
    a = np.array(["p", "q", "r"])[i * i // 7 % 3]
    b = np.array(["s", "t", "u"])[i * i * i // 11 % 3]
    return {
        "x": x,
        "z": z,
        "both": 2 * x + z,
        "a": a,
        "b": b,
        "c": np.array(["m", "n"])[i // 3 % 2],
        "e": np.where((a == "q") & (b == "t"), "u", b),
        "h": np.where((a == "p") & (b == "s"), "u", b),
        "firm": np.array([f"f{k}" for k in i % 17]),
        "w": 1.0 + i % 4,
        "y": x + 0.3 * x * (a == "q") + (b == "t") + z * np.sin(2.9 * i * i + 1) + i % 17 / 10,
    }
