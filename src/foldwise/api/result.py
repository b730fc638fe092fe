"""A finished fit: its results, and what can be done with it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, suggestion
from foldwise.linalg.threads import each
from foldwise.predict.fitted import FittedModel, Predictions
from foldwise.present.flags import flag_texts
from foldwise.results import Result
from foldwise.solvers.uncertainty import checked_level
from foldwise.storage import model_file
from foldwise.storage.schema import Saved
from foldwise.tables.forks import refuse_dead_pool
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

    fitted: FittedModel
    inputs: tuple[Path, ...] = ()  # the files that were read, which no output may replace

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
        refuse_dead_pool()
        reading = replace(reading, missing=self.fitted.missing + reading.missing)
        like = (*self.fitted.columns, *filter(None, [self.fitted.weights]))
        return open_table(data, reading, like=like, verbatim=keep, every_record=True)

    def predictions(self, table: Table, level: float, keep: Sequence[str], interval: str) -> Iterator[pl.DataFrame]:
        """The predictions a part at a time. Mistakes are raised at once, before any is made."""
        fitted, names = self.fitted, [column.name for column in self.fitted.columns]
        checked_level(level)
        fitted.check(interval)
        readable = {column.name for column in table.columns if not column.problem}
        if (weights := fitted.weights) and weights.name in readable - set(names):
            names.append(weights.name)
        check_usable(table.find(names, unlike=names))
        kept = {verbatim_name(column.name): column.name for column in table.find(keep)}
        if clash := set(kept.values()) & set(OUTPUTS):
            raise FoldwiseError(f"The output has its own column {clash.pop()!r}. Rename the one to --keep.")
        step = fitted.predictor.design.rows_in(600_000, least=1000)

        def on_part(part: Part) -> pl.DataFrame:
            # A model that reads no columns still needs to know how many rows there are.
            frame = part.load([*names, *kept]) if names or kept else pl.DataFrame({"row": np.arange(part.rows)})
            starts = range(0, max(part.rows, 1), step)
            found = pl.concat(_as_frame(fitted.predict(frame[at : at + step], level, interval)) for at in starts)
            copied = [frame.get_column(source).alias(name) for source, name in kept.items()]
            return pl.DataFrame([*copied, *found])

        return each(on_part, table.parts, work=np.inf)

    @property
    def holds_training_rows(self) -> bool:
        """A kernel model predicts from training rows, or landmarks among them, so its file holds those."""
        return self.fitted.predictor.stored_entries > 0

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `foldwise.load` reads. An existing file is replaced only on success."""
        model_file.write(Saved(self, self.fitted), self._output(path))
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
        check_outputs([Path(path)], self.inputs)
        return Path(path)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a model that `Fit.save` or `foldwise fit --out` wrote."""
    saved = model_file.read(Path(path))
    return Fit(**vars(saved.result), fitted=saved.model)


def _as_frame(found: Predictions) -> pl.DataFrame:
    columns = {"prediction": found.prediction, "low": found.low, "high": found.high}
    numbers = [pl.Series(name, values, nan_to_null=bool(np.isnan(values.sum()))) for name, values in columns.items()]
    return pl.DataFrame([*numbers, flag_texts(found.flags, len(found.low))])
