"""Tables that are read where they lie, by Dask's workers.

`collection` and `files` cut a table into partitions. `source` reads them side by side, and
`agreement` sees to it that they are read as they would be in order. `scheduler` runs the graph.
"""
