"""Gradient descent on a table.

`settings` go in, and a `record` comes out. Every run is followed by the one `loop`.

- `batch` is batch descent on a summary's Gram matrix, and `on_rows` is the same rule for a model
  that has no summary. Given no rate, both take it from the curvature (`tuning`).
- `sgd` is stochastic descent.
- `surface` gives the cost as a `quadratic` on some `columns`, with its exact optimum.
- `diagnosis` says how a run ended, and `advice` what to change.
- `rates` repeats a run at several rates, and picks the best.
"""
