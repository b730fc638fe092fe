"""Which families each value of --model stands for."""

from collections.abc import Callable

from foldwise.search.families.automatic import automatic
from foldwise.search.families.family import Family
from foldwise.search.families.kernel import kernel_family
from foldwise.search.families.quantile import QuantileFamily
from foldwise.search.families.ridge import BayesFamily, Form, RidgeFamily
from foldwise.search.families.wide import ridge_family
from foldwise.search.study import Encoded, Study
from foldwise.solvers.bayes import check_variances
from foldwise.solvers.penalties import Penalties
from foldwise.terms.building import Recipe


def _polynomials(study: Study, family: Callable[[Study, Encoded, Form], Family] = ridge_family) -> list[Family]:
    """Every degree comes from the summaries of the highest."""
    options = study.options
    degrees, penalties = options.degree or (1,), Penalties.given(options.alpha) if options.alpha else None
    encoded = study.encoded(Recipe(max(degrees), options.intercept, options.model == "ols") if max(degrees) else None)
    return [
        family(study, encoded, Form(options.model, degree, degree, penalties=penalties))
        if degree
        else RidgeFamily(study, encoded, Form("mean", 0, 0))
        for degree in degrees
    ]


def _bayes(study: Study) -> list[Family]:
    check_variances(study.options.noise_var, study.options.prior_var)
    return _polynomials(study, BayesFamily)


def _quantiles(study: Study) -> list[Family]:
    return [
        QuantileFamily(study, study.encoded(Recipe(degree, study.options.intercept) if degree else None), degree)
        for degree in study.options.degree or (1,)
    ]


FAMILIES: dict[str, Callable[[Study], list[Family]]] = {
    "auto": automatic,
    "ols": _polynomials,
    "ridge": _polynomials,
    "bayes": _bayes,
    "lad": _quantiles,
    "kernel": lambda study: [kernel_family(study)],
}
