"""Gradient descent on any function, as `kaiki.minimize` runs it.

`minimizing` makes the runs. `function` makes the objective, with the help of `starts` and `kinks`.
`steps` moves from point to point, `downhill` judges how a run ended, and `diagnosis` says why.
"""
