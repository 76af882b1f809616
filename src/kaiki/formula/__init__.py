"""Formulas: from text such as "y ~ a + log(b)" to the numbers that a fit reads.

1. `parser` turns the text into the trees of `expression`.
2. `scope` and `resolver` find each name's column, and `terms` expands the right side into terms.
3. `binding` puts these together in a `Design`.
4. `prepare` adds to the table the columns that the design derives, and leaves rows out by `where`.
5. `knots` reads the rows to place the knots of any `splines`.
6. `rows` evaluates a design on a batch of rows.
"""
