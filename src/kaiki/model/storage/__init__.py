"""A fit as a versioned JSON file. docs/saved-format.md describes it.

Loading parses numbers, names and the closed grammar of formulas, and nothing else.
"""

from kaiki.model.storage.file import load, save

__all__ = ["load", "save"]
