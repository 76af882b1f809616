"""Charts of a descent, on a table or on any function.

- `paths` says which steps of a run are drawn, and `cost` draws the cost by step.
- A `landscape` is the cost over one or two coordinates. `table` makes one from a model's summary,
  and `function` from what `minimize` was given. It is drawn flat, or by `surface` in 3D.
- `line` shows what a step's coefficients predict.
"""
