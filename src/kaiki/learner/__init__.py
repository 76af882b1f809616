"""Stochastic descent on rows as they come, for a stream that need never end.

`terms` turns rows into the form that the compiled update reads, and gives each new level its
coefficient. `stream` holds the state, and adds each batch wholly or not at all. `snapshot` turns
that state into a model, and back. `session` opens the tables, unless one of the `shortcuts` serves.
"""
