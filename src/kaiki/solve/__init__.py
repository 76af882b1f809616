"""From a `Summary` to a `Solution` that keeps the accuracy promise.

Read the modules in this order:

- `table` is the whole job: read a table, choose a model, and solve it.
- `precision` decides how finely each batch is summed.
- `solver` solves a summary, by `least_squares` or `penalised`.
- `basis` picks the features to solve in, and `equations` gives their normal equations.
- `factor` factors those, and `accuracy` judges the result by its error bounds.
- `disjoint_levels` factors a model that is mostly one category, in fewer steps.
- `selection` cross-validates. `iterative` solves models that are too wide for a Gram matrix.
"""
