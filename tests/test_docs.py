"""The manual's examples run, and print what it says they do."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from kaiki.__main__ import main

ROOT = Path(__file__).parents[1]
# The page on files names tables that only its reader has.
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/files.md"})]
BLOCK = re.compile(r"^```(python|sh|console)\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)

    def output(command):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        with pytest.raises(SystemExit) as ended:
            main()
        assert ended.value.code == 0, command
        return capsys.readouterr().out

    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(text, {})
        elif language == "sh":
            assert all(map(output, text.splitlines()))
        else:
            command, _, shown = text.removeprefix("$ ").partition("\n")
            assert shown.removeprefix("...\n") in output(command)
