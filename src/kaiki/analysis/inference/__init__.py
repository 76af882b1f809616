"""Tests and comparisons within one model. All come from its summary, and use its own errors.

- `coefficients` gives them by name, their intervals at any level, and their covariance.
- `hypotheses` parses equations in the terms, and `wald` tests them. `anova` tests each term.
- `means` gives adjusted means and their pairs, with p-values from `tukey`.
- These share `estimands`, which tells what a fit can estimate, and `restrictions`, which writes
  an equation in the centred features without losing digits.
"""
