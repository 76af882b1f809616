"""Print pip constraints that hold each requirement in pyproject.toml at its lower bound."""

import re
import tomllib
from pathlib import Path

settings = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
project = settings["project"]
groups = [
    project["dependencies"],
    *project["optional-dependencies"].values(),
    settings["dependency-groups"]["test"],
]
for group in groups:
    for requirement in group:
        if bound := re.match(r"([\w.-]+).*?>=\s*([\w.]+)", requirement):
            print(f"{bound[1]}=={bound[2]}")
