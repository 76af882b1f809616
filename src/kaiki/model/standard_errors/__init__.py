"""The standard errors that need a second pass over the rows, to sum the meat of a `Covariance`.

`sandwich` chooses among `robust` (HC0 to HC3), `newey_west` and `clustered`. For the last,
`nesting` finds the absorbed levels that take no degrees of freedom.
"""
