"""A new model, term and predictor, each written here and registered in one line, work everywhere."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.predict.predictor import Predictor
from foldwise.search.families import registry
from foldwise.search.families.family import Form, Kind, Lineup, ModelChoice
from foldwise.search.families.linear import RidgeFamily
from foldwise.storage import schema
from foldwise.storage.codecs import FLOAT, Many, Record
from foldwise.terms.recipes import EveryColumn
from foldwise.terms.sources import Source
from foldwise.terms.term import Term


@dataclass(frozen=True)
class Step(Term):
    """One where a number is above its median."""

    source: Source
    median: float
    width = 1

    @property
    def name(self):
        return f"{self.source.name} is high"

    def write(self, frame, out, earlier):
        out[:, 0] = self.source.numbers(frame) > self.median


class Steps(EveryColumn):
    def terms(self, survey):
        return [Step(source, float(np.median(source.numbers(survey.sample.frame)))) for source in survey.sources]


@dataclass(frozen=True)
class Average(Predictor):
    members: tuple

    @cached_property
    def design(self):
        return self.members[0].design

    def evaluate(self, x, frame):
        values, capped = zip(*(member.evaluate(x, frame) for member in self.members), strict=True)
        return np.mean(values, axis=0), np.any(capped, axis=0)


class AveragedFamily(RidgeFamily):
    def fit(self, among, candidate):
        fit = super().fit
        return Average(tuple(fit(among, replace(candidate, alpha=candidate.alpha * factor)) for factor in (0.5, 2)))


STEPS = Kind("steps", "a staircase", "a step for each column")
CHOICE = ModelChoice(
    lambda training, options: Lineup([AveragedFamily(training, options, Form(STEPS, Steps(), 1))]), (STEPS,), ("alpha",)
)


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(sys.modules, "staircase", sys.modules[__name__])
    monkeypatch.setitem(registry.MODELS, "steps", "staircase:CHOICE")
    step = Record("step", Step, source=schema.SOURCE, median=FLOAT)
    average = Record("average", Average, members=Many(schema.PREDICTOR))
    monkeypatch.setattr(schema.TERM, "records", [*schema.TERM.records, step])
    monkeypatch.setattr(schema.PREDICTOR, "records", [*schema.PREDICTOR.records, average])


@pytest.mark.parametrize("scheme", [{}, {"cv": "loo"}, {"time": "c", "cv": 3}, {"test": 0.2}], ids=str)
def test_they_validate_predict_save_and_report(registered, scheme, tmp_path):
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 400))
    table = pl.DataFrame({"a": a, "b": b, "c": c, "y": 4.0 * (a > np.median(a)) + 0.1 * noise})
    fit = fw.fit(table, "y", model="steps", **scheme)
    assert fit.model.startswith("a staircase") and fit.error.rmse < 1 < fit.error.baseline_rmse
    assert fit.importances.row(0) == ("a", "a", pytest.approx(2, rel=0.1))
    fit.save(tmp_path / "steps.fw")
    assert fw.load(tmp_path / "steps.fw").predict(table).equals(fit.predict(table))
    assert "a step for each column" in fit._repr_html_()
    with pytest.raises(fw.FoldwiseError, match="--degree does not apply to --model steps"):
        fw.fit(table, "y", model="steps", degree=2)
