"""A finished fit: its results, and what can be done with it."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from foldwise.api.predicting import predict_table, unclashing
from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats
from foldwise.predict.fitted import FittedModel
from foldwise.results import Result, Score, WaldTest
from foldwise.solvers.hypotheses import Sampling
from foldwise.storage import model_file
from foldwise.storage.schema import Saved
from foldwise.tables.reading.options import Reading, name_list
from foldwise.tables.writing import check_outputs, write_text

if TYPE_CHECKING:
    import altair as alt


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A finished fit: the model, its error, and everything else that was found. `fit` and `load` make one.

    Tables are polars frames. [Commands and results](reference.md#results) lists their columns.

    Attributes
    ----------
    target : str
        The name of the target, in whose units the predictions and errors are.
    response : str
        What the coefficients and the leaderboard are of: the target, or a formula's transform of it.
    formula : str or None
        The formula, if one was given.
    named : bool
        Whether the model or its terms were named, and so fitted as asked.
    target_mean : float
        Its mean over the training rows.
    rows : int
        The rows with a target and some weight, test rows included.
    model : str
        The chosen model, in words.
    error : ErrorEstimate or None
        How wrong it will be on new rows: `rmse` with the interval `low` to `high`, `mae`, `r2`, and baselines. None
        without validation.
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
    covariance : DataFrame of shape (terms, terms + 1)
        Their covariance.
    anova : DataFrame of shape (terms of the formula, 5)
        A joint test of each term's coefficients.
    dfbetas : DataFrame of shape (rows, terms + 1)
        How far each row moves each coefficient, for least squares.
    statistics : dict
        That model's R2, noise variance and other figures, as keys or as attributes.
    spectrum : DataFrame of shape (terms, 2)
        The eigenvalues of the terms' correlations.
    ridge_path : DataFrame
        Each coefficient along the penalties, for a penalised model.
    influence : DataFrame of shape (rows, 5)
        Each row's leverage and Cook's distance, for least squares, ridge and Bayes.
    additive : Additive or None
        For an additive winner, or one that is close to a winner with no coefficients: `terms`, with their effective
        degrees of freedom and the variance between labels, and `curves`, with 95% credible bands.
    held_out : DataFrame
        Each row's fold, and its prediction and interval when it was held out.
    timeline : Timeline or None
        For a forecast, what the `time` and `series` in `held_out` are.
    folds : DataFrame of shape (folds, 7)
        Each outer fold's error and chosen model.
    importances : DataFrame of shape (features, 3)
        How far each column moves the prediction, in the target's units. Columns that overlap are judged together.
    effects : DataFrame
        The mean prediction as each column runs through its values, with a 95% band and the share of rows there.
    slopes : DataFrame
        The mean change in the prediction for a plain step in each number, or for each label, with a 95% interval.
    learning_curve, drop_costs : DataFrame or None
        If they were asked for: the held-out error with fewer rows, and without each column.
    drivers : Drivers
        Holds `effects` and `slopes` until they are first wanted. It is internal.
    recipe : ModelRecipe or None
        What `like` follows: the settings, and the model or each member of a blend.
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
    (333, ['intercept', 'species=Chinstrap', 'species=Gentoo'])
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
        inverse: bool = False,
        replicates: str | None = None,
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
        inverse : bool, default=False
            For a monotone curve in one feature: read that feature back from each row's value of the target.
        replicates : str, default=None
            With `inverse`, a column that names the sample that each row measures. A sample's rows are averaged.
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
        how = Reading.named("predict", ["level", "keep", "interval", "inverse", "replicates"], reading)
        return pl.concat(
            predict_table(self.fitted, data, how, level, name_list(keep), interval, inverse, replicates)[1]
        )

    def explain(self, data: Any, *, keep: Sequence[str] | str = (), **reading: Any) -> pl.DataFrame:
        """Split each row's prediction into a baseline and a contribution from each column.

        Contributions are exact for a line or an additive model, and are seeded Shapley values otherwise.

        Parameters
        ----------
        data : path, glob, list of paths, or table of shape (rows, columns)
            The rows to explain.
        keep : list of str, default=()
            Columns to copy to the output, as they were written.
        **reading
            How to read a file, with the keywords of `fit`.

        Returns
        -------
        DataFrame of shape (rows, kept columns + 2 + features)
            The kept columns, `prediction`, `baseline` and a column for each feature. The last two add up to the first.

        Examples
        --------
        >>> import foldwise as fw
        >>> fit = fw.fit("examples/penguins.csv", "body_mass_g", model="ols", features="species,sex")
        >>> [round(value) for value in fit.explain({"species": ["Gentoo"], "sex": ["male"]}).row(0)]
        [5418, 4207, 880, 331]
        """
        how = Reading.named("explain", ["keep"], reading)
        _, frames = predict_table(self.fitted, data, how, 0.9, name_list(keep), "calibrated", False, None, explain=True)
        return pl.concat(frames).drop("low", "high", "flags")

    def score(self, data: Any, level: float = 0.9, **reading: Any) -> Score:
        """Measure the model on new rows whose targets are known, beside what it claimed.

        Parameters
        ----------
        data : path, glob, list of paths, or table of shape (rows, columns)
            Rows that the model was not trained on, with the target.
        level : float, default=0.9
            The share of rows that the prediction intervals are to cover.
        **reading
            How to read a file, with the keywords of `fit`.

        Returns
        -------
        Score
            `rmse` from `low` to `high`, `mae`, `r2`, `bias`, `coverage`, the `claimed` error, and what has `drifted`.

        Examples
        --------
        >>> import foldwise as fw, polars as pl
        >>> rows = pl.read_csv("examples/penguins.csv", null_values="NA")
        >>> score = fw.fit(rows[:200], formula="body_mass_g ~ flipper_length_mm").score(rows[200:])
        >>> score.rows, score.drifted[0].column
        (143, 'flipper_length_mm')
        """
        from foldwise.api.scoring import scores

        return scores({"": self}, data, Reading.named("score", ["level"], reading), level)[""]

    @property
    def covariance(self) -> pl.DataFrame:
        """The covariance of the coefficients: a `term` column, and a column for each term."""
        terms, matrix = self.coefficients["term"], self._sampling.covariance
        return pl.DataFrame([terms, *_by_term(terms, matrix, "term")])

    @property
    def anova(self) -> pl.DataFrame:
        """For each term, an F test that all its coefficients are zero, given the other terms."""
        self._sampling.refuse_bias()
        return self.estimation.anova

    @property
    def dfbetas(self) -> pl.DataFrame:
        """How far each row moves each coefficient of least squares, in standard errors."""
        found, terms = self.estimation.dfbetas, self.coefficients["term"]
        if found.is_empty():
            raise self._lacking("DFBETAS", "least squares and each row's leverage")
        values = found["dfbetas"].to_numpy().reshape(-1, len(terms))
        return pl.DataFrame([found["row"][:: len(terms)], *_by_term(terms, values, "row")])

    def wald(self, hypotheses: str | Sequence[str]) -> WaldTest:
        """Test linear hypotheses about the coefficients, jointly, with the fit's own standard errors.

        Parameters
        ----------
        hypotheses : str or list of str
            Equations in the terms as `coefficients` names them, such as "a = b" or "a + 2*b = 1, c = 0".

        Returns
        -------
        WaldTest
            `f`, `df`, `residual_df` and `p_value`. One hypothesis also has the `estimate` of its left side minus its
            right, with `std_error` and a 95% interval from `low` to `high`.

        Examples
        --------
        >>> import foldwise as fw
        >>> fit = fw.fit("examples/penguins.csv", formula="body_mass_g ~ species + sex")
        >>> round(fit.wald("species=Gentoo = species=Chinstrap").estimate, -1)
        1350.0
        """
        from foldwise.api.hypotheses import wald

        return wald(hypotheses, self.estimation, self._sampling)

    @property
    def _sampling(self) -> Sampling:
        if self.fitted.sampling is None:
            raise self._lacking("covariance", "a linear model")
        return self.fitted.sampling

    def _lacking(self, what: str, needs: str) -> FoldwiseError:
        if self.fitted.target is None:
            return FoldwiseError(f"Release 0.1.0 saved no {what}. Fit the model again.")
        return FoldwiseError(f"This fit has no {what}. That needs {needs}, with up to 1,000 coefficients.")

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

        write_text(self._output(path), page(self))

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
            "response": self.response,
            "formula": self.formula,
            "target_mean": self.target_mean,
            "columns": [asdict(column) for column in self.columns],
            "model": self.model,
            "error": self.error and asdict(self.error),
            "test": self.test and asdict(self.test),
            "new_groups": self.new_groups and asdict(self.new_groups),
            "leaderboard": self.leaderboard.to_dicts(),
            "coefficients": self.coefficients.to_dicts(),
            "coefficients_model": self.estimation.model,
            "std_errors": self.estimation.std_errors,
            "references": self.estimation.references,
            "absorbed": self.estimation.absorbed,
            "clusters": self.estimation.clusters,
            "anova": self.estimation.anova.to_dicts(),
            "statistics": self.estimation.statistics,
            "additive": self.additive and {"model": self.additive.model, "terms": self.additive.terms.to_dicts()},
            "importances": self.importances.to_dicts(),
            "slopes": self.slopes.to_dicts(),
            "learning_curve": None if self.learning_curve is None else self.learning_curve.to_dicts(),
            "drop_costs": None if self.drop_costs is None else self.drop_costs.to_dicts(),
            "folds": self.folds.to_dicts(),
            "findings": [asdict(finding) for finding in self.findings],
            "notes": list(self.notes),
            "command": self.command,
            "version": self.version,
        }

    def __repr__(self) -> str:
        from foldwise.present.terminal import plain, summary

        return plain(summary(self))

    def _repr_html_(self) -> str:
        from foldwise.present.report import fragment

        return fragment(self)

    def _output(self, path: str | os.PathLike[str]) -> Path:
        check_outputs([Path(path)], self.inputs)
        return Path(path)


def _by_term(terms: pl.Series, matrix: Floats, taken: str) -> list[pl.Series]:
    names = unclashing(terms, [taken])
    return [pl.Series(name, values, nan_to_null=True) for name, values in zip(names, matrix.T, strict=True)]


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
