"""The exact fit of a model that is too wide for a Gram matrix.

The rows are held as sparse `pieces`. A `system` gives the cost's gradient by a pass over them, and
the `solver` runs `conjugate` gradients with `preconditioning` until that gradient vanishes.
`columns` has what the descents share with it.
"""
