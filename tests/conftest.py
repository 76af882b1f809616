import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "kaiki", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("kaiki")

ROOT = Path(__file__).parents[1]


@pytest.fixture
def points():
    return {"x": [1, 2, 3, 4, 5], "y": [4.2, 7.1, 7.3, 8.3, 8.2]}


@pytest.fixture
def houses():
    return ROOT / "examples/houses.csv"


@pytest.fixture
def reference():
    """Reads a JSON file of public answers, and gives its folder too."""

    def read(name):
        path = ROOT.parent / "shared/reference" / name
        if not path.exists():
            pytest.skip("../shared/reference is absent")
        return json.loads(path.read_text(encoding="utf-8")), path.parent

    return read
