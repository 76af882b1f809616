"""The inner loops, compiled by Numba. Importing any of these modules loads Numba.

Kernels:
    gram       the Gram matrix of dense columns, summed by `float_sums` or `precise_sums`
    by_key     one Gram matrix for each of many groups
    by_cell    sums of products for each level of a category
    sparse     the Gram matrix and the column sums of a sparse matrix
    predict    the values of a linear equation
    wide       passes over a sparse matrix that is too wide for a Gram matrix

What they are made of: `simd` (with `intrinsics`), `double_double`, `buffer` and `cache`.

Two habits run through them all. An optional array is passed empty, since None would compile a
second version. An index in an inner loop is unsigned, since Numba tests a signed one for being
negative at each use.
"""
