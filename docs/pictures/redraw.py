"""Redraw the pictures in this folder, by running the tutorial's own commands.

python docs/pictures/redraw.py
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

for picture in HERE.glob("*.svg"):
    picture.unlink()
tutorial = (ROOT / "docs/tutorial.md").read_text("utf-8")
for command in re.findall(r"^\$ (kaiki .* --plot .*)", tutorial, re.MULTILINE):
    words = shlex.split(command)
    place = words.index("--plot") + 1
    picture = HERE / words[place]
    words[place] = str(picture)
    # A run that diverges exits with 1, and still draws.
    done = subprocess.run([sys.executable, "-m", *words], cwd=ROOT, capture_output=True, text=True)
    if not picture.exists():
        sys.exit(f"{command}\n{done.stderr}")
    print(f"{picture.name}: {picture.stat().st_size // 1000} kB")
