"""Absorbed categories, as in `y ~ x | firm + year`: an effect for each level, with no columns.

By the Frisch-Waugh-Lovell theorem, the other coefficients stay the same if each feature is first
replaced by what the levels leave of it. That needs only a few sums for each level.

- `level_sums` holds those sums, and `pairs` the weight of each pair of levels that meet in a row.
- `accumulator` gathers them from the rows, with the help of `bins`.
- `projection` regresses each feature on the levels, and gives the Gram matrix of what is left.
"""
