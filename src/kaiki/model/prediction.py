"""Predictions for new rows, with their intervals."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from kaiki.data import Batch, Source
from kaiki.errors import UsageError, counted, quoted
from kaiki.formula.expression import Name, names
from kaiki.formula.rows import Mask, bad_value, gaps, places, variables
from kaiki.model.fitted import Fitted
from kaiki.summary.direct import in_place, worth_compiling
from kaiki.summary.extended import Floats, Ints
from kaiki.summary.threads import chunks, share

_EXAMPLES = 3


@dataclass(frozen=True)
class Interval:
    """For the mean at a row ("confidence"), or for one new observation of weight 1 there ("prediction")."""

    kind: str
    level: float

    def __post_init__(self) -> None:
        if self.kind not in ("prediction", "confidence"):
            raise UsageError(f'The interval is "prediction" or "confidence", not {quoted(str(self.kind))}.')
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise UsageError(f"The level lies between 0 and 1, such as 0.95; {quoted(str(self.level))} does not.")

    def reach(self, model: Fitted, leverage: Floats, gap: Floats | float) -> Floats:
        """Half the width: t·sigma·sqrt(h), or sqrt(h + 1) for a new observation, with any descent's gap."""
        from scipy import special

        sigma = model.sigma if model.solution.optimal else np.nan
        quantile = -special.stdtrit(model.df_resid, (1 - self.level) / 2)
        half: Floats = quantile * np.hypot(sigma * np.sqrt(leverage + (self.kind == "prediction")), gap)
        return half


class Predicted(NamedTuple):
    """One entry for each row of a batch. A row with no prediction has NaN."""

    mean: Floats
    reach: Floats  # half the width of the interval; empty if none was asked for
    outside: Mask  # empty if the fitted range was not asked about


class Predictor:
    """Predicts batch after batch, and counts the rows that a user should hear about."""

    def __init__(self, model: Fitted, interval: Interval | None = None, *, check_range: bool = False) -> None:
        self.model, self.design, self.interval, self.check_range = model, model.design, interval, check_range
        if interval and (model.ridge or model.lasso):
            raise UsageError("Intervals cannot be given for a penalised fit: ridge and lasso have no standard errors.")
        self.missing: Counter[str] = Counter()
        self.unseen: Counter[str] = Counter()
        self.outside: Counter[str] = Counter()
        self.unseen_labels: defaultdict[str, dict[str, None]] = defaultdict(dict)
        # For each interaction of categories, which combinations of their levels the fit saw.
        filled, blocks = model.summary.products.hi[0].diagonal() > 0, model.summary.layout.blocks
        self._cells = {block.categories: filled[block.positions()[0]] for block in blocks if len(block.categories) > 1}

    def batches(self, source: Source, *, keep_cells: bool = False) -> Iterator[tuple[Batch, Predicted]]:
        for batch in source.batches(self.design.inputs, keep_cells=keep_cells):
            yield batch, self.predict(batch, compiled=not source.files)

    def predict(self, batch: Batch, *, compiled: bool) -> Predicted:
        recode = places(self.design, self.model.summary.layout.levels, batch)
        mean, reach = self._predict(batch, recode, compiled=compiled)
        if not np.isfinite(mean).all():
            self._explain(batch, np.flatnonzero(~np.isfinite(mean)), recode)
        return Predicted(mean, reach, self._outside(batch, mean) if self.check_range else np.empty(0, bool))

    def unseen_notes(self) -> Iterator[str]:
        for name, count in (+self.unseen).items():
            labels = list(self.unseen_labels[name])
            examples = ", ".join(map(quoted, labels[:_EXAMPLES])) + " and more" * (len(labels) > _EXAMPLES)
            yield f"No prediction for {counted(count, 'row')} with an unseen level of {quoted(name)}: {examples}."

    def notes(self) -> Iterator[str]:
        for name, count in (+self.missing).items():
            yield f"No prediction for {counted(count, 'row')} with no value in {quoted(name)}."
        yield from self.unseen_notes()
        for name, count in (+self.outside).items():
            yield f"Extrapolated for {counted(count, 'row')} with {quoted(name)} outside the fitted range."

    def _predict(self, batch: Batch, recode: list[Ints], *, compiled: bool) -> tuple[Floats, Floats]:
        design, solution, basis = self.design, self.model.solution, self.model.solution.basis
        terms = design.variables[:-1]
        nodes = [*terms, *map(Name, names(*(node for node in terms if not isinstance(node, Name))))]
        labels = [batch.labels[name].codes for name, _ in design.categories]
        mean, reach = np.empty(batch.size), np.empty(batch.size if self.interval else 0)
        width = len(solution.coef if self.interval else design.terms)

        if compiled and self.interval is None and self._predict_in_place(batch, mean):
            return mean, reach

        @np.errstate(all="ignore")
        def predict_range(whole: slice) -> None:
            for span in chunks(whole, width):
                values = variables(nodes, {name: x[span] for name, x in batch.numbers.items()}, span.stop - span.start)
                codes = [place[column[span]] for place, column in zip(recode, labels, strict=True)]
                sound = np.isfinite(values).all(axis=0)
                for column in codes:
                    sound &= column >= 0
                codes = [np.maximum(column, 0) for column in codes]
                for categories, seen in self._cells.items():
                    sound &= seen[basis.layout.cell_codes(categories, codes)]
                rows = basis.rows(values, codes)
                fitted = rows.dot(solution.working) / basis.frame.scale[-1] + basis.target_centre
                mean[span] = np.where(sound, fitted, np.nan)
                if self.interval:
                    whitened = rows.dot(solution.whitening.T * 2.0**-basis.frame.weight_exponent)
                    gap = 0.0 if solution.gap is None else rows.dot(solution.gap) / basis.frame.scale[-1]
                    reach[span] = self.interval.reach(self.model, np.einsum("ij,ij->i", whitened, whitened), gap)

        share(predict_range, batch.size, 2**16)
        return mean, reach

    def _predict_in_place(self, batch: Batch, mean: Floats) -> bool:
        """By the compiled loop, if the terms are plain columns and so many that loading it pays."""
        solution, basis, constant = self.model.solution, self.model.solution.basis, self.design.intercept
        count = len(self.design.variables) - 1
        if not (basis.is_linear and worth_compiling(batch.size, count)):
            return False
        if (columns := in_place(self.design.variables[:-1], batch)) is None:
            return False
        from kaiki.summary.buffer import combine

        coefficients = np.concatenate([np.zeros(1 - constant), solution.working]) / basis.frame.scale[-1]
        coefficients[0] += basis.target_centre
        share(lambda s: combine(columns, s.start, s.stop, basis.linear_shift, coefficients, mean), batch.size, 2**14)
        return True

    def _explain(self, batch: Batch, blank: Ints, recode: list[Ints]) -> None:
        """Count each blank row under its first cause. One with no cause has a value that cannot be used."""
        counts, blank = gaps(batch, blank)
        self.missing += counts
        for (name, _), place in zip(self.design.categories, recode, strict=True):
            codes = batch.labels[name].codes[blank]
            new = place[codes] < 0
            self.unseen[name] += int(new.sum())
            if len(self.unseen_labels[name]) <= _EXAMPLES:
                examples = np.unique(codes[new])[: _EXAMPLES + 1].tolist()
                self.unseen_labels[name] |= dict.fromkeys(batch.labels[name].names[code] for code in examples)
            blank = blank[~new]
        for categories, seen in self._cells.items():
            found = [batch.labels[name] for name, _ in self.design.categories]
            codes_now = [place[labels.codes[blank]] for place, labels in zip(recode, found, strict=True)]
            new = ~seen[self.model.summary.layout.cell_codes(categories, codes_now)]
            name = ":".join(self.design.categories[i].name for i in categories)
            self.unseen[name] += int(new.sum())
            for row in blank[new][:_EXAMPLES]:
                self.unseen_labels[name][":".join(found[i].names[found[i].codes[row]] for i in categories)] = None
            blank = blank[~new]
        if len(blank):
            raise bad_value(self.design.variables[:-1], None, batch, int(blank[0]))

    def _outside(self, batch: Batch, mean: Floats) -> Mask:
        outside, predicted, summary = np.zeros(batch.size, dtype=bool), ~np.isnan(mean), self.model.summary
        for node, (low, high) in dict(
            zip(self.design.tracked, np.c_[summary.low[0], summary.high[0]], strict=True)
        ).items():
            if isinstance(node, Name) and node.name in self.design.input_order:
                beyond = predicted & ((batch.numbers[node.name] < low) | (batch.numbers[node.name] > high))
                self.outside[node.name] += int(beyond.sum())
                outside |= beyond
        return outside
