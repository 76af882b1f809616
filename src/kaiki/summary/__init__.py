"""From rows to a `Summary`: the Gram matrix XᵀWX of the terms and the target, with an error bound.

Read the modules in this order:

- `summary` is the type. `layout` lists its features, and `scaling` centres and scales them.
- `accumulate` reads a table, and `batch` sums one batch by the kernel that suits it.
- `chunked`, `in_place`, `sparse` and `by_key` are those kernels. `rounding` has their bounds.
- `combine` adds summaries, with the help of `rescale` and `rearrange`. `forgetting` discounts one.
- `absorbed` adds the sums of each level of the categories after a formula's bar.

Nothing here solves anything. The precision to sum in is chosen by `kaiki.solve.precision`.
"""
