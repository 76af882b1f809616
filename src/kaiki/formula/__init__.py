"""Formulas: from text such as "y ~ a + log(b)" to the numbers that a fit reads.

Read the modules in this order. Those in brackets serve the one before them.

1. `expression` has the trees, and `evaluation` their values. `parser` makes them from text
   (`functions`).
2. `resolver` and `scope` find each name's column. `terms` expands the right side into terms.
3. `design` is what a model computes from a row (`levels`). `binding` makes one for a table
   (`booleans`, `recall`), and `matrix` for a matrix that is read as a whole.
4. `prepare` wraps the table for a design. `derived` adds the columns that arithmetic cannot give,
   and `derivation` works them out (`calendar`, `texts`, `lags`). `where` leaves rows out.
5. `knots` reads the rows to place the knots of any `splines`.
6. `rows` evaluates a design on a batch of rows.
"""
