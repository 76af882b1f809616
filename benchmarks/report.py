"""What `--report` adds to `kaiki fit` on synthetic files.

It is shown beside `--diagnose`, which is one more pass and no page.
"""

import sys
import tempfile
from pathlib import Path

from files import written
from timing import heading, process, row

if __name__ == "__main__":
    heading("Reports on CSV files of 11 columns, whole process", "pyarrow", "vl-convert-python")
    row("Rows", "Solver", "Fit", "With `--diagnose`", "With `--report`", "Page", header=True)
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.csv")
        page = Path(folder, "page.html")
        for rows in (500_000, 5_000_000):
            written(table, rows)
            for solver in sys.argv[1:] or ("exact", "gd"):
                fit = ("-m", "kaiki", "fit", table, "--solver", solver)
                cells = [process(*fit, *more) for more in ([], ["--diagnose"], ["--report", page])]
                row(f"{rows:,}", solver, *cells, f"{page.stat().st_size / 1e6:.1f} MB")
