"""The covariance that allows for any correlation within clusters (Liang and Zeger, 1986).

With m the sum of q·e over a cluster's rows, the meat is Σ m·mᵀ · G/(G − 1) · (n − 1)/(n − K) for G
clusters. Two clusterings give the sum of their own Σ m·mᵀ, less that of their pairs, and G is the
smaller (Cameron, Gelbach and Miller, 2011). Memory grows with the clusters and the pairs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kaiki.data import Batch
from kaiki.data.label_coder import LabelCoder
from kaiki.errors import DataError, counted, quoted
from kaiki.model.covariance import Covariance, CovarianceKind
from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk, measure_residuals
from kaiki.model.standard_errors.nesting import Nesting
from kaiki.numerics.arrays import Floats, Ints, grown_size
from kaiki.numerics.compiling import worth_compiling

# With fewer, 95% intervals cover noticeably less (Cameron and Miller, 2015, section VI).
_FEW_CLUSTERS = 30
_NO_SCORE = 1e-20  # a squared score below this, in units of sigma², is rounding error
_CODE_BITS = 32  # a pair's key holds the first code above so many bits of the second
_LEAST_UNSORTED_PAIRS = 2**18  # fewer take too little memory to be worth sorting early


def estimate_clustered(fit: Fit, batches: Iterable[Batch]) -> tuple[Covariance, list[str]]:
    """Return the covariance by the design's clusters, and notes on how far it can be trusted."""
    names = [column.name for column in fit.design.clusters]
    nesting = Nesting(fit)
    by_column, by_pair = _sum_scores(fit, batches, names, nesting)
    counts = {name: sums.count for name, sums in zip(names, by_column, strict=True)}
    sparsest = min(names, key=counts.__getitem__)
    count = counts[sparsest]
    if count < 2:
        raise DataError(
            f"All the fitted rows have the same {quoted(sparsest)}, and one cluster gives no "
            "standard errors. Cluster by a column with many values."
        )

    meat = np.sum([sums.gram() for sums in by_column], axis=0) - by_pair.gram()
    meat *= count / (count - 1) * (fit.results.n - 1) / max(nesting.df_resid(), 1)
    covariance = Covariance(kind=CovarianceKind.CLUSTER, meat=meat, clusters=counts)

    notes: list[str] = []
    for name, sums in zip(names, by_column, strict=True):
        notes += _warn_of_few_clusters(name, sums)
    return covariance, notes


def _warn_of_few_clusters(name: str, sums: _ClusterSums) -> Iterator[str]:
    """A cluster that is fitted exactly, as a lone row with its own level is, tells nothing."""
    if sums.count < _FEW_CLUSTERS:
        few = counted(sums.count, "cluster")
    elif 0 < sums.count_with_scores() < _FEW_CLUSTERS:
        few = f"{counted(sums.count_with_scores(), 'cluster')} whose rows are not fitted exactly"
    else:
        return
    yield (
        f"{quoted(name)} has only {few}. With fewer than about {_FEW_CLUSTERS}, clustered errors "
        "and their p-values tend to be too small."
    )


def _sum_scores(
    fit: Fit, batches: Iterable[Batch], names: Sequence[str], nesting: Nesting
) -> tuple[list[_ClusterSums], _PairSums]:
    """Return the sums for each column of clusters, and for their pairs if there are two."""
    width = len(fit.solution.basis.terms)
    compiled = worth_compiling(fit.results.n, width)

    def start_sums() -> tuple[list[_ClusterSums], _PairSums]:
        return [_ClusterSums(width, compiled=compiled) for _ in names], _PairSums(width)

    # Each thread adds to sums of its own, so that the result does not depend on their timing.
    by_thread: dict[int, tuple[list[_ClusterSums], _PairSums]] = defaultdict(start_sums)

    def add_chunk(chunk: Chunk) -> int:
        nesting.add(chunk)
        by_column, by_pair = by_thread[chunk.thread]
        labels = [chunk.batch.labels[name] for name in names]
        codes = [column.codes[chunk.rows.positions] for column in labels]
        for sums, column, own_codes in zip(by_column, labels, codes, strict=True):
            sums.make_room(len(column.names))
            sums.add(own_codes, chunk.q, chunk.e)
        if len(codes) > 1:
            by_pair.add(codes[0].astype(np.int64) << _CODE_BITS | codes[1], chunk.q * chunk.e)
        return 0

    measure_residuals(fit, _number_clusters(batches, names), add_chunk)
    by_column, by_pair = by_thread.pop(min(by_thread))
    for thread in sorted(by_thread):
        more_by_column, more_by_pair = by_thread.pop(thread)
        for sums, more in zip(by_column, more_by_column, strict=True):
            sums.merge(more)
        by_pair.merge(more_by_pair)
    return by_column, by_pair


def _number_clusters(batches: Iterable[Batch], names: Sequence[str]) -> Iterator[Batch]:
    """Give each cluster the same code in every batch."""
    coders = {name: LabelCoder() for name in names}
    for batch in batches:
        recoded = {name: coder.recode(batch.labels[name]) for name, coder in coders.items()}
        yield replace(batch, labels={**batch.labels, **recoded})


class _ClusterSums:
    """The sum of the scores for each code, in a table that grows."""

    def __init__(self, width: int, *, compiled: bool) -> None:
        self._totals = np.zeros((0, width))
        self._has_rows = np.zeros(0, bool)
        self._compiled = compiled

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self._has_rows))

    def count_with_scores(self) -> int:
        squares = np.einsum("ij,ij->i", self._totals, self._totals)
        return int(np.count_nonzero(squares > _NO_SCORE))

    def make_room(self, size: int) -> None:
        more = grown_size(len(self._totals), size) - len(self._totals)
        if more:
            self._totals = np.pad(self._totals, ((0, more), (0, 0)))
            self._has_rows = np.pad(self._has_rows, (0, more))

    def add(self, codes: Ints, q: Floats, e: Floats) -> None:
        self._has_rows[codes] = True
        if self._compiled:
            from kaiki.kernels.scatter import add_by_code

            add_by_code(self._totals, codes, q, e)
        else:
            np.add.at(self._totals, codes, (q * e).T)

    def merge(self, other: _ClusterSums) -> None:
        size = len(other._totals)
        self.make_room(size)
        self._totals[:size] += other._totals
        self._has_rows[:size] |= other._has_rows

    def gram(self) -> Floats:
        return self._totals.T @ self._totals


class _PairSums:
    """The sum of the scores for each pair that occurs. Most do not, so a table would be too large.

    Rows wait until they outnumber the pairs so far, and are then sorted in among them.
    """

    def __init__(self, width: int) -> None:
        self._keys: list[Ints] = [np.empty(0, np.intp)]  # the first has each pair so far, once
        self._scores: list[Floats] = [np.empty((width, 0))]
        self._waiting = 0

    def add(self, keys: Ints, scores: Floats) -> None:
        """`scores` is (terms, keys)."""
        self._keys.append(keys)
        self._scores.append(scores)
        self._waiting += len(keys)
        if self._waiting > max(len(self._keys[0]), _LEAST_UNSORTED_PAIRS):
            self._combine_equal_keys()

    def merge(self, other: _PairSums) -> None:
        self._keys += other._keys
        self._scores += other._scores

    def gram(self) -> Floats:
        self._combine_equal_keys()
        return self._scores[0] @ self._scores[0].T

    def _combine_equal_keys(self) -> None:
        keys, codes = np.unique(np.concatenate(self._keys), return_inverse=True)
        totals = np.empty((len(self._scores[0]), len(keys)))
        for term, total in enumerate(totals):
            scores = np.concatenate([part[term] for part in self._scores])
            total[:] = np.bincount(codes, scores, len(keys))
        self._keys = [keys]
        self._scores = [totals]
        self._waiting = 0
