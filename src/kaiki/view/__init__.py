"""Results as text and tables, for people to read.

- `layout` formats numbers, aligns columns and folds prose.
- `text` prints a model, with its `equation` and any `validation`. `groups` prints many.
- `html` shows the same in a notebook or the report.
- `table` gives results as Arrow tables, and writes a table as Markdown or, through `csv`, as CSV.
- `tabular` does all three for a small result: those of `inference` and `effects`.
- `comparison` and `diagnostics` add a notebook's table to results that print as prose.
- `descent` prints the steps of a run, and compares its rates.
- `side_by_side` sets several models in one table, and `latex` writes text for it and for exports.
"""
