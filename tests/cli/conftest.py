import shutil
import sys

import pytest

import kaiki
from kaiki.__main__ import main


@pytest.fixture
def run(houses, tmp_path, monkeypatch, capsys):
    """Runs the program beside copies of the examples. Gives its exit code, output and errors."""
    shutil.copytree(houses.parent, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    kaiki.fit("houses.csv", "price ~ size + age + district").save("m.json")

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["kaiki", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return call
