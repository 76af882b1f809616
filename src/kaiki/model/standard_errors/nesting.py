"""Which absorbed categories are *nested* in clusters: each of their levels lies within one."""

from threading import Lock

import numpy as np

from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk


class Nesting:
    """Is shown each chunk of a fit's rows, in any order, with the same codes for its clusters."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._lock = Lock()
        self._level_counts = list(fit.results.n_levels)
        clusters = [column.name for column in fit.design.clusters]
        self._own_clusters = {i for i, name in enumerate(fit.results.absorbed) if name in clusters}
        # For each category and clustering that may yet be nested: each level's cluster, or -1.
        self._cluster_of = {
            (category, name): np.full(count, -1)
            for category, count in enumerate(self._level_counts)
            for name in clusters
            if category not in self._own_clusters
        }

    def add(self, chunk: Chunk) -> None:
        with self._lock:
            for (category, name), cluster_of in list(self._cluster_of.items()):
                levels = chunk.levels[category]
                clusters = chunk.batch.labels[name].codes[chunk.rows.positions]
                is_new = cluster_of[levels] < 0
                cluster_of[levels[is_new]] = clusters[is_new]
                if (cluster_of[levels] != clusters).any():
                    del self._cluster_of[category, name]

    def df_resid(self) -> float:
        """Return n − K, where K leaves out the nested levels, as the R package fixest does."""
        nested = self._own_clusters | {category for category, _ in self._cluster_of}
        absorbed = self._fit.summary.absorbed_parameters
        counted = sum(count - 1 for i, count in enumerate(self._level_counts) if i not in nested)
        return self._fit.results.df_resid + absorbed - min(absorbed, counted)
