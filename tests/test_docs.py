"""The manual's examples print what it says, its links resolve, and its reference is complete."""

import inspect
import json
import re
import shlex
import shutil
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import kaiki
from kaiki.__main__ import main
from kaiki.cli import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])
TRANSLATION = ROOT / "docs/tutorial.ja.md"
COMMANDS = app.commands
MARKDOWN = MarkdownIt().enable("table")


def parsed(page):
    return MARKDOWN.parse(page.read_text("utf-8"))


def examples(page):
    return [
        token
        for token in parsed(page)
        if token.type == "fence" and token.info in ("python", "sh", "console")
    ]


def inline(tokens, *kinds):
    return [child for token in tokens for child in token.children or () if child.type in kinds]


def links(page):
    return [
        token.attrs.get("href") or token.attrs["src"]
        for token in inline(parsed(page), "link_open", "image")
    ]


def sections(page):
    """The tokens under each heading, by the anchor that GitHub gives it."""
    found = {}
    tokens = parsed(page)
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if token.type == "heading_open":
            section = found.setdefault(
                re.sub(r"[^\w -]", "", following.content.lower()).replace(" ", "-"), []
            )
        section.append(token)
    return found


def code(tokens):
    return [token.content for token in inline(tokens, "code_inline")]


def words(tokens):
    return set(re.findall(r"[\w-]+", " ".join(code(tokens))))


def named(value):
    return str(value.relative_to(ROOT))


def test_the_japanese_tutorial_has_the_english_ones_examples():
    english, japanese = (
        [token.content for token in parsed(page) if token.type == "fence"]
        for page in (ROOT / "docs/tutorial.md", TRANSLATION)
    )
    assert japanese == english


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page != TRANSLATION], ids=named
)
def test_examples(page, tmp_path, monkeypatch, capsys):
    """In a console block, lines may fold anywhere, and a line of three dots is any output."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)

    def output(command, fails=False):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        assert sys.argv[0] == "kaiki", "other programs' commands belong in a text block"
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert bool(ended.value.code) == fails, f"{command}\n{printed.err}"
        return " ".join((printed.err if fails else printed.out).split())

    namespace = {}
    for block in examples(page):
        if block.info == "python":
            exec(block.content, namespace)
        elif block.info == "sh":
            assert all(map(output, block.content.splitlines()))
        else:
            for session in re.split(r"^\$ ", block.content, flags=re.M)[1:]:
                command, _, shown = session.partition("\n")
                rest = output(command, fails=shown.startswith("Error:")) + " "
                for piece in re.split(r"^\.\.\.$", shown, flags=re.M):
                    piece = "".join(f"{word} " for word in piece.split())
                    assert piece in rest, command
                    rest = rest[rest.index(piece) + len(piece) :]
    if page.name == "tutorial.md":
        drawn, kept = (
            {path.name for path in folder.glob("*.svg")}
            for folder in (tmp_path, page.parent / "pictures")
        )
        assert drawn == kept == {Path(link).name for link in links(page) if link.endswith(".svg")}


def test_the_readme_shows_the_demo():
    command = examples(ROOT / "README.md")[0].content.splitlines()[0].removeprefix("$ ")
    assert f"/{command}\n" in (ROOT / "Makefile").read_text("utf-8")


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_resolve(page):
    for link in links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in sections(target), link


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_just_its_options_listed(name):
    page = sections(ROOT / "docs/cli.md")
    options = {
        option
        for parameter in COMMANDS[name].params
        for option in parameter.opts + parameter.secondary_opts
    }
    listed = words(page[f"kaiki-{name}"]) | (
        words(page["reading-options"]) if "--encoding" in options else set()
    )
    assert {word for word in listed if word[0] == "-"} == {
        option for option in options if option[0] == "-"
    }


def test_every_public_name_is_listed():
    listed = words(parsed(ROOT / "docs/api.md"))
    members = [
        name for kind in (kaiki.Model, kaiki.Groups) for name in vars(kind) if name[0] != "_"
    ]
    results = [*kaiki.fit(ROOT / "examples/points.csv").to_dict(), *kaiki.Inversion._fields]
    assert {*kaiki.__all__, *members, *results, *inspect.signature(kaiki.fit).parameters} <= listed
    assert {field.name for field in fields(kaiki.Descent)} <= words(
        parsed(ROOT / "docs/descent.md")
    )


def test_signatures_are_the_real_ones():
    calls = [re.fullmatch(r"(\w+)\((.*)\)", text) for text in code(parsed(ROOT / "docs/api.md"))]
    shown = {call[1]: re.findall(r"(?:^|, )(\w+)", call[2]) for call in calls if call}
    functions = {name: value for name, value in vars(kaiki.Model).items() if name[0] != "_"}
    del functions["cov"], functions["knots"]  # attributes
    functions |= {
        name: getattr(kaiki, name) for name in kaiki.__all__ if name.islower() and name != "fit"
    }
    functions |= {kind.__name__: kind for kind in (kaiki.File, kaiki.GradientDescent, kaiki.SGD)}
    for name, function in functions.items():
        assert shown[name] == [
            key for key in inspect.signature(function).parameters if key != "self"
        ], name


def test_every_key_of_a_saved_file_is_listed(houses, tmp_path):
    listed = words(sections(ROOT / "docs/saved-format.md")["keys"])
    for model in (kaiki.fit(houses), kaiki.fit_groups(houses, by="district")):
        model.save(tmp_path / "model.json")
        assert set(json.loads((tmp_path / "model.json").read_text("utf-8"))) <= listed
