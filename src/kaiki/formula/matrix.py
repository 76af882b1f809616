"""Designs whose terms are just the columns of a matrix, which can then be read a row at a time."""

from dataclasses import replace
from functools import partial

from kaiki.data import Source
from kaiki.data.matrix import Matrix
from kaiki.data.passes import Table
from kaiki.formula.design import Design, Term
from kaiki.formula.expression import Name, names


def is_whole_matrix(design: Design, source: Source) -> bool:
    """Whether the terms are just the columns of a `Matrix`, and the target is not one of them."""
    if not isinstance(source, Matrix):
        return False
    if design.matrix_width:
        return True
    *variables, target = design.variables
    if design.labels or design.derived or design.where or not isinstance(target, Name):
        return False
    slopes = design.terms[int(design.intercept) :]
    if slopes != tuple(Term(((i, 1),)) for i in range(source.width)):
        return False
    columns = source.names[: source.width]
    is_apart = target.name not in columns and design.weights not in columns
    return is_apart and variables == [Name(name) for name in columns]


def offer_sparse(table: Table, design: Design, source: Source) -> Table:
    """Return the table with its `sparse` form, if the design can use one."""
    if not (isinstance(source, Matrix) and source.is_sparse):
        return table
    beside = {*names(design.variables[-1]), design.weights} - {None}
    if beside <= {*source.extra} and is_whole_matrix(design, source):
        return replace(table, sparse=source)
    return table


def as_matrix_design(design: Design, width: int) -> Design:
    """Return the design with the same target and weights, whose slopes are a matrix's columns."""
    if design.matrix_width:
        return design
    target = design.variables[-1]
    read = {*names(target), design.weights}
    return Design(
        variables=(target,),
        categories=(),
        terms=design.terms[: int(design.intercept)],
        weights=design.weights,
        numbers={name: kind for name, kind in design.numbers.items() if name in read},
        input_order=(),
        na=(),
        matrix_width=width,
    )


def read_as_matrix(design: Design, table: Table) -> Table:
    """Return a sparse table with batches that hold `Batch.matrix`. Any other stays as it is."""
    if table.sparse is None:
        return table
    columns = as_matrix_design(design, table.sparse.width).columns
    return replace(table, batches=partial(table.sparse.batches, columns, fitting=True))
