"""Results as text and tables, for people to read.

- `text` prints a model, with its `equation` and any cross-`validation`. `groups` prints many.
- `descent` prints the steps of a run, and compares its rates.
- `html` shows the same in a notebook or the report.
- `table` gives results as Arrow tables, and writes a table as Markdown or, through `csv`, as CSV.
- `layout` formats numbers, aligns columns and folds prose.
"""
