"""A finished fit: its results, and what can be done with it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldwise.api import model_file
from foldwise.errors import FoldwiseError, suggestion
from foldwise.linalg.threads import each
from foldwise.models.expansion import Expansion
from foldwise.models.uncertainty import checked_level
from foldwise.results import Result
from foldwise.search.forecaster import Forecaster
from foldwise.tables.reading.options import Reading, name_list
from foldwise.tables.reading.sources import open_table
from foldwise.tables.table import Part, Table, check_usable, verbatim_name
from foldwise.tables.writing import check_outputs, replacing

if TYPE_CHECKING:
    import altair as alt

OUTPUTS = ("prediction", "low", "high", "flags")


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """See `foldwise.results.Result` for the fields, and docs/reference.md for their meaning."""

    forecaster: Forecaster

    def predict(
        self,
        data: Any,
        level: float = 0.9,
        *,
        keep: Sequence[str] | str = (),
        interval: str = "calibrated",
        **reading: Any,
    ) -> pl.DataFrame:
        """A row for each row of `data`: the columns to `keep`, then prediction, low, high and flags.

        `interval` is "calibrated" on out-of-fold errors. For least squares and Bayes it may instead be the
        model's own, for a new "row" or for the "mean". Further keywords say how to read a file, as in `fit`.
        """
        keep = name_list(keep)
        for name in reading.keys() - Reading.__dataclass_fields__:
            known = ["level", "keep", "interval", *Reading.__dataclass_fields__]
            raise FoldwiseError(f"predict has no keyword {name!r}. {suggestion(name, known)}")
        table = self.open(data, Reading.of(**reading), keep)
        return pl.concat(self.predictions(table, level, keep, interval))

    def open(self, data: Any, reading: Reading, keep: Sequence[str]) -> Table:
        """New rows, read as the training rows were."""
        reading = replace(reading, missing=self.forecaster.missing + reading.missing)
        like = (*self.forecaster.columns, *filter(None, [self.forecaster.weights]))
        return open_table(data, reading, like=like, verbatim=keep, every_record=True)

    def predictions(self, table: Table, level: float, keep: Sequence[str], interval: str) -> Iterator[pl.DataFrame]:
        """The predictions a part at a time. Mistakes are raised at once, before any is made."""
        forecaster, names = self.forecaster, [column.name for column in self.forecaster.columns]
        checked_level(level)
        forecaster.check(interval)
        readable = {column.name for column in table.columns if not column.problem}
        if (weights := forecaster.weights) and weights.name in readable - set(names):
            names.append(weights.name)
        check_usable(table.find(names, unlike=names))
        kept = {verbatim_name(column.name): column.name for column in table.find(keep)}
        if clash := set(kept.values()) & set(OUTPUTS):
            raise FoldwiseError(f"The output has its own column {clash.pop()!r}. Rename the one to --keep.")
        step = max(600_000 // (forecaster.model.design.width + 1), 1000)

        def on_part(part: Part) -> pl.DataFrame:
            frame = part.load([*names, *kept]) if names or kept else pl.DataFrame()
            pieces = [
                forecaster.predict(frame[start : start + step], min(step, part.rows - start), level, interval)
                for start in range(0, max(part.rows, 1), step)
            ]
            copied = [frame.get_column(source).alias(name) for source, name in kept.items()]
            return pl.DataFrame([*copied, *pl.concat(pieces)])

        return each(on_part, table.parts, work=np.inf)

    @property
    def holds_training_rows(self) -> bool:
        """A kernel model predicts from training rows, or landmarks among them, so its file holds those."""
        return isinstance(self.forecaster.model.function, Expansion)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `foldwise.load` reads. An existing file is replaced only on success."""
        model_file.write(self, self._output(path))
        if self.holds_training_rows:
            import logging

            logging.getLogger("foldwise").warning("A kernel model holds training rows, so %s does too.", path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from foldwise.present.report import page

        target, text = self._output(path), page(self)
        with replacing(target) as file:
            file.write(text.encode())

    def charts(self) -> "dict[str, alt.TopLevelMixin]":
        """The report's charts, by name."""
        from foldwise.present.report import charts

        return charts(self)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "rows": self.rows,
            "target": self.target,
            "target_mean": self.target_mean,
            "columns": [asdict(column) for column in self.columns],
            "model": self.model,
            "error": asdict(self.error),
            "test": self.test and asdict(self.test),
            "leaderboard": self.leaderboard.to_dicts(),
            "coefficients": self.coefficients.to_dicts(),
            "coefficients_model": self.estimation.model,
            "statistics": self.estimation.statistics,
            "importances": self.importances.to_dicts(),
            "folds": self.folds.to_dicts(),
            "findings": [asdict(finding) for finding in self.findings],
            "notes": list(self.notes),
            "command": self.command,
            "version": self.version,
        }

    def __repr__(self) -> str:
        from foldwise.present.terminal import plain_summary

        return plain_summary(self)

    def _repr_html_(self) -> str:
        from foldwise.present.report import fragment

        return fragment(self)

    def _output(self, path: str | os.PathLike[str]) -> Path:
        check_outputs([Path(path)], vars(self).get("_inputs", ()))
        return Path(path)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a model that `Fit.save` or `foldwise fit --out` wrote."""
    return model_file.read(Fit, Path(path))
