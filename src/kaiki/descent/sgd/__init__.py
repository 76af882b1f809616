"""Stochastic gradient descent on a whole table, for dense, sparse and categorical rows.

The rows are encoded once (`encoding`) into a shuffle buffer (`shuffle`), and one update
(`kaiki.kernels.sgd_rule`) runs on them: at a given rate (`fixed`), or at its own (`untuned`). The
exact `optimum` is found only where that is cheap, and serves only for the `diagnosis`. `fitting`
has these steps in order.
"""
