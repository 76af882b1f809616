import pytest

from kaiki.data.formats import blocks


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes exactly as given, and returns the path."""

    def write(content, name="t.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few kilobytes behave like a large one, of many blocks."""
    monkeypatch.setattr(blocks, "BLOCK", 500)
    monkeypatch.setattr(blocks, "TAIL", 100)
