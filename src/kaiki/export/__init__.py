"""A model, and its predictions, in the forms that other programs take.

- `destinations` picks the writer for a kind of export.
- `tree` turns a fit into arithmetic on a row's cells, and `inputs` says what those cells hold.
  `leaves` writes out derived columns, such as month(d), and `splines` writes out splines.
- `syntax` writes arithmetic as text, and `program` adds what computing a prediction needs.
- `python`, `excel`, `latex`, `sql` and `mysql` each say how one language spells it, and
  `dialects` picks the SQL for a database.
- `parquet` writes a table's rows with their predictions.
"""
