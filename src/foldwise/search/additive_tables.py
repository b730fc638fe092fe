"""The tables of an additive fit: each component's degrees of freedom, and its curve or labels with credible bands."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats
from foldwise.results import Additive
from foldwise.solvers.additive import AdditiveFit
from foldwise.solvers.hypotheses import LEVEL
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.bands import Component
from foldwise.terms.design import Design
from foldwise.terms.number import Number

TERMS = {"term": pl.String, "kind": pl.String, "edf": pl.Float64, "variance": pl.Float64}


def additive_tables(
    model: str,
    design: Design,
    components: Sequence[tuple[Component, slice]],
    fit: AdditiveFit,
    of_curves: Uncertainty | None,
) -> Additive:
    """`of_curves` replaces the posterior in the bands of the curves, where the rows are not independent."""
    solved, uncertainty, of_curves = fit.solved, fit.uncertainty, of_curves or fit.uncertainty
    freedom, weights, noise = np.zeros(design.width), fit.line.weights[:, 0], solved.noise_variance
    freedom[fit.columns[solved.kept[1:] - 1]] = solved.column_freedom[1:]
    root, reach = uncertainty.root[0] * noise**0.5, uncertainty.quantile(LEVEL)
    numbers = {span.start: term for term, span in design.spans_of(Number)}
    terms, curves = [], []
    for component, span in components:
        places, edf = span.start + component.places, float(freedom[span.start + component.places].sum())
        if component.is_curve:
            columns = component.columns - fit.line.centre[places] * (span.start in numbers)
            estimate, spread = columns @ weights[places], np.linalg.norm(columns @ of_curves.root[0, places], axis=1)
            spread, multiple = spread * of_curves.scale[0], of_curves.quantile(LEVEL)
            dated = span.start in numbers and numbers[span.start].source.aspect == "days"
            terms.append((component.name, "date" if dated else "curve", edf, None))
        else:
            estimate, spread, multiple = weights[places], np.linalg.norm(root[places], axis=1), reach
            terms.append((component.name, "labels", edf, noise / solved.penalties[fit.problem.band[places[0]]]))
        curves.append(_rows(component.name, component.labels, component.numbers, estimate, spread, multiple))
    for term, _ in design.spans_of(Absorbed):
        name, labels = f"re({term.name})", term.numbering.texts[fit.seen].to_list()
        terms.append((name, "labels", solved.label_freedom, noise / solved.penalties[-1]))
        spread = np.sqrt(noise * solved.effect_variances)
        curves.append(_rows(name, labels, np.zeros((len(labels), 0)), solved.effects, spread, reach))
    table = pl.DataFrame(terms, TERMS, orient="row")
    return Additive(model, None, noise, table, pl.concat(curves) if curves else pl.DataFrame())


def _rows(
    name: str, labels: list[str | None], numbers: Floats, estimate: Floats, spread: Floats, reach: float
) -> pl.DataFrame:
    x, z = np.column_stack([numbers, np.full((len(labels), 2), np.nan)]).T[:2]
    texts = {"term": pl.Series([name] * len(labels)), "label": pl.Series(labels, dtype=pl.String)}
    ends = {"low": estimate - reach * spread, "high": estimate + reach * spread}
    return pl.DataFrame(texts | {"x": x, "z": z, "estimate": estimate, "std_error": spread} | ends, nan_to_null=True)
