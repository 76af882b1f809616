import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "kaiki", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("kaiki")

ROOT = Path(__file__).parents[1]


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="run one case of each test, and leave out those marked slow",
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--quick"):
        return
    first_cases = {}
    for item in items:
        if not item.get_closest_marker("slow"):
            function = item.nodeid.partition("[")[0]
            first_cases.setdefault(function, item)
    kept = set(first_cases.values())
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = first_cases.values()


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
