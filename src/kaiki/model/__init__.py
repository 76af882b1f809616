"""From a solution to all that a user can ask of it.

`fit.Fit` holds what a fit leaves, for one model and for groups alike, and `building` makes one. The
rest are functions of it:

- `statistics`, `covariance` and `results` give standard errors and the other numbers.
  `combinations` does so for any linear combination of the coefficients.
- `notes` and `aliasing` say what a user must know beyond the numbers. `date_levels` refuses a day
  that has become two levels.
- `reading` opens new rows, and `prediction` applies the `equations` to them, with any `absorbed`
  effects and `intervals`. Its `tally` counts the rows that get no prediction.
- `scale` gives predictions in a transformed target's own units, by its `inverse`.
- `scoring`, `fitted_values` and `held_out` compare predictions with known targets.
- `residuals` reads the fit's own rows again, for `standard_errors` and for the diagnostics.
- `updating`, `merging` and `comparison` combine fits. `groups` finds one among many.
- `storage` saves a fit, with any `learner_state`.
"""
