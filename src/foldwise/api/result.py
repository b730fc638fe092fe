"""A finished fit: its results, and what can be done with it."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from foldwise.api.predicting import open_new_rows, predictions
from foldwise.errors import FoldwiseError, suggestion
from foldwise.predict.fitted import FittedModel
from foldwise.results import Result
from foldwise.storage import model_file
from foldwise.storage.schema import Saved
from foldwise.tables.reading.options import Reading, name_list
from foldwise.tables.writing import check_outputs, replacing

if TYPE_CHECKING:
    import altair as alt


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A finished fit: the model, its error, and everything else that was found. `fit` and `load` make one.

    Tables are polars frames. [Commands and results](reference.md#results) lists their columns.

    Attributes
    ----------
    target : str
        The name of the target.
    target_mean : float
        Its mean over the training rows.
    rows : int
        The rows with a target and some weight, test rows included.
    model : str
        The chosen model, in words.
    error : ErrorEstimate
        How wrong it will be on new rows: `rmse` with the interval `low` to `high`, `mae`, `r2`, and baselines.
    test : ErrorEstimate or None
        The same on the test rows, if there were any.
    new_groups : ErrorEstimate or None
        The same for rows of new subjects, if the rows repeat subjects and that is clearly worse.
    leaderboard : DataFrame of shape (candidates, 12)
        Each candidate's scores.
    estimation : Estimation
        Whose coefficients are shown, and how their standard errors were found.
    coefficients : DataFrame of shape (terms, 9)
        Those of the chosen model, or of the best straight line if that has none.
    statistics : dict
        That model's R2, noise variance and other figures, as keys or as attributes.
    spectrum : DataFrame of shape (terms, 2)
        The eigenvalues of the terms' correlations.
    ridge_path : DataFrame
        Each coefficient along the penalties, for a penalised model.
    influence : DataFrame of shape (rows, 5)
        Each row's leverage and Cook's distance, for least squares, ridge and Bayes.
    held_out : DataFrame
        Each row's fold, and its prediction and interval when it was held out.
    folds : DataFrame of shape (folds, 7)
        Each outer fold's error and chosen model.
    importances : DataFrame of shape (inputs, 3)
        How far each input moves the prediction.
    effects : DataFrame
        The mean prediction as each input runs through its values.
    points : DataFrame
        The data, if there is one numeric feature.
    findings : tuple of Finding
        Likely mistakes, each with a `code` and a `message`.
    columns : tuple of ColumnUse
        What each column was used for, and how it was read.
    notes : tuple of str
        What was left out, merged, converted or sampled.
    command : str
        The command line that repeats the run.
    seed : int
        The seed of the folds and samples.
    version : str
        The version of foldwise that made the fit.
    holds_training_rows : bool
        Whether the model predicts from training rows, as a kernel does, so that its file holds them.
    fitted : FittedModel
        What `predict` works from. It is internal, and may change in any release.
    inputs : tuple of Path
        The files that were read, which `save` and `report` refuse to replace.

    Examples
    --------
    >>> import foldwise as fw
    >>> fit = fw.fit("examples/penguins.csv", "body_mass_g", model="ols", features="species,sex")
    >>> fit.rows, fit.coefficients["term"][:3].to_list()
    (342, ['intercept', 'species=Chinstrap', 'species=Gentoo'])
    """

    fitted: FittedModel
    inputs: tuple[Path, ...] = ()

    def predict(
        self,
        data: Any,
        level: float = 0.9,
        *,
        keep: Sequence[str] | str = (),
        interval: str = "calibrated",
        **reading: Any,
    ) -> pl.DataFrame:
        """Predict each row of a table, with an interval and any reasons to doubt it.

        Parameters
        ----------
        data : path, glob, list of paths, or table of shape (rows, columns)
            New rows, in any form that `fit` takes. They need only the columns that the model uses.
        level : float, default=0.9
            The share of new rows that the intervals are to cover.
        keep : list of str, default=()
            Columns to copy to the output, as they were written.
        interval : {"calibrated", "row", "mean"}, default="calibrated"
            Intervals calibrated on held-out errors or, for least squares and Bayes, the model's own for a new row or
            for the mean.
        **reading
            How to read a file, with the keywords of `fit`.

        Returns
        -------
        DataFrame of shape (rows, kept columns + 4)
            The kept columns, then `prediction`, `low`, `high` and `flags`.

        Examples
        --------
        >>> import foldwise as fw
        >>> fit = fw.fit("examples/penguins.csv", "body_mass_g", model="ols", features="species,sex")
        >>> found = fit.predict({"species": ["Gentoo", "Emperor"], "sex": ["male", "male"]})
        >>> round(found["prediction"][0], -2), found["flags"].to_list()
        (5400.0, ['', 'species is an unseen category'])
        """
        keep = name_list(keep)
        for name in reading.keys() - Reading.__dataclass_fields__:
            known = ["level", "keep", "interval", *Reading.__dataclass_fields__]
            raise FoldwiseError(f"predict has no keyword {name!r}. {suggestion(name, known)}")
        table = open_new_rows(self.fitted, data, Reading.of(**reading), keep)
        return pl.concat(predictions(self.fitted, table, level, keep, interval))

    @property
    def holds_training_rows(self) -> bool:
        """A kernel model predicts from training rows, or landmarks among them, so its file holds those."""
        return self.fitted.stored_entries > 0

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `load` reads.

        Parameters
        ----------
        path : path
            The file to write. An existing one is replaced only on success.

        Examples
        --------
        >>> import foldwise as fw
        >>> fit = fw.fit("examples/penguins.csv", "body_mass_g", model="ols", features="species,sex")
        >>> fit.save("penguins.fw")
        """
        model_file.write(Saved(self, self.fitted), self._output(path))
        if self.holds_training_rows:
            import logging

            logging.getLogger("foldwise").warning("A kernel model holds training rows, so %s does too.", path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the report, which is one self-contained HTML page.

        Parameters
        ----------
        path : path
            The file to write.

        Examples
        --------
        >>> import foldwise as fw
        >>> fit = fw.fit("examples/penguins.csv", "body_mass_g", model="ols", features="species,sex")
        >>> fit.report("penguins.html")
        """
        from foldwise.present.report import page

        target, text = self._output(path), page(self)
        with replacing(target) as file:
            file.write(text.encode())

    def charts(self) -> "dict[str, alt.TopLevelMixin]":
        """Make the report's charts.

        Returns
        -------
        dict
            An altair chart for each name.

        Examples
        --------
        >>> import foldwise as fw
        >>> fit = fw.fit("examples/penguins.csv", "body_mass_g", model="ols", features="species,sex")
        >>> fit.charts()["error"].title
        'Error on new rows'
        """
        from foldwise.present.report import charts

        return charts(self)

    def to_dict(self) -> dict[str, Any]:
        """Give the results as plain data, which is what `--json` prints.

        Returns
        -------
        dict
            The attributes, without the tables of rows and curves.

        Examples
        --------
        >>> import foldwise as fw
        >>> fit = fw.fit("examples/penguins.csv", "body_mass_g", model="ols", features="species,sex")
        >>> fit.to_dict()["model"]
        'least squares'
        """
        return {
            "rows": self.rows,
            "target": self.target,
            "target_mean": self.target_mean,
            "columns": [asdict(column) for column in self.columns],
            "model": self.model,
            "error": asdict(self.error),
            "test": self.test and asdict(self.test),
            "new_groups": self.new_groups and asdict(self.new_groups),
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
    """Read a model that `Fit.save` or `foldwise fit --out` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : path
        The model file. It holds data only, so opening it runs no code.

    Returns
    -------
    Fit
        The fit, with all its results.

    Examples
    --------
    >>> import foldwise as fw
    >>> fit = fw.fit("examples/penguins.csv", "body_mass_g", model="ols", features="species,sex")
    >>> fit.save("penguins.fw")
    >>> fw.load("penguins.fw").error == fit.error
    True
    """
    saved = model_file.read(Path(path))
    return Fit(**vars(saved.result), fitted=saved.model)
