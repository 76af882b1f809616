"""From a solution to all that a user can ask of it.

`fit.Fit` holds what a fit leaves, for one model and for groups alike. The rest are functions of
it:

- `statistics`, `covariance` and `results` give standard errors, tests and the other numbers.
- `notes` says what a user must know beyond the numbers.
- `prediction` and `scoring` apply it to new rows, which `reading` opens.
- `residuals` reads its own rows again, for the errors of `sandwich` and for the diagnostics.
- `updating`, `merging` and `comparison` combine fits, and `storage` saves them.
"""
