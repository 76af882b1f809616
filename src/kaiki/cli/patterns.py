"""Wildcards and ~ in the names of files, which the shells of Windows leave to the program.

Only the arguments that name files are expanded, so `--na "*"` and `"x*y"` stay as they were typed.
"""

import glob
import os
from collections.abc import Sequence

from click import Command, Context, Parameter

_INPUT_LISTS = ("arguments", "paths")
_INPUTS = ("model_path", "other")
_OUTPUTS = ("output", "plot", "report", "resume", "save")


def expand_file_names(command: Command) -> Command:
    """Make a command expand those of its parameters that name files."""
    for parameter in command.params:
        if parameter.name in _INPUT_LISTS:
            parameter.callback = _expand_inputs
        elif parameter.name in _INPUTS:
            parameter.callback = _expand_input
        elif parameter.name in _OUTPUTS:
            parameter.callback = _expand_output
    return command


def _expand_inputs(context: Context, parameter: Parameter, names: Sequence[str]) -> list[str]:
    return [path for name in names for path in _find_matches(name)]


def _expand_input(context: Context, parameter: Parameter, name: str) -> str:
    paths = _find_matches(name)
    return paths[0] if len(paths) == 1 else name


def _expand_output(context: Context, parameter: Parameter, name: str | None) -> str | None:
    return name and os.path.expanduser(name)


def _find_matches(name: str) -> list[str]:
    """The files that a pattern matches, in order, or the name itself if it matches none."""
    if "\0" in name:
        return [name]
    for path in (name, os.path.expanduser(name)):
        if os.path.lexists(path):  # data[1].csv may be a file's own name
            return [path]
    pattern = os.path.expanduser(name)
    matches = sorted(glob.glob(pattern, recursive=True))
    if any("=" in os.path.dirname(match) for match in matches):
        return [pattern]  # the reader expands it, and makes columns of folders such as year=2024
    return matches or [name]
