"""`lag` and `diff`, which are derived columns that remember earlier batches.

- `calls` reads the calls in a design, and refuses them where they cannot work.
- `history` keeps a column's latest values, for the whole table or for each unit.
- `order` checks by the table's dates that its rows run from old to new.
- `frame_index` offers those dates, with any that a pandas frame has in its index.
- `shifting` puts those together for one pass over a table.
"""
