"""Regression with an honest estimate of error.

Names are imported on first use, so that nobody waits for a library that they do not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_HOMES = {
    "fit": "api.fitting",
    "load": "api.result",
    "table": "api.tabulating",
    "compare": "api.scoring",
    "Fit": "api.result",
    "FoldwiseError": "errors",
    "AutoRegressor": "estimators.automatic",
    "LinearRegression": "estimators.least_squares",
    "Ridge": "estimators.ridge",
    "RidgeCV": "estimators.ridge_cv",
    "BandedRidgeCV": "estimators.banded",
    "BayesianRidge": "estimators.bayes",
    "GradientDescentRegressor": "estimators.descent",
    "QuantileRegressor": "estimators.quantile",
    "KernelRidge": "estimators.kernel",
    "KernelRidgeCV": "estimators.kernel",
    "PolynomialBasis": "estimators.bases",
    "SplineBasis": "estimators.bases",
}

if TYPE_CHECKING:
    from foldwise.api.fitting import fit as fit
    from foldwise.api.result import Fit as Fit
    from foldwise.api.result import load as load
    from foldwise.api.scoring import compare as compare
    from foldwise.api.tabulating import table as table
    from foldwise.errors import FoldwiseError as FoldwiseError
    from foldwise.estimators.automatic import AutoRegressor as AutoRegressor
    from foldwise.estimators.banded import BandedRidgeCV as BandedRidgeCV
    from foldwise.estimators.bases import PolynomialBasis as PolynomialBasis
    from foldwise.estimators.bases import SplineBasis as SplineBasis
    from foldwise.estimators.bayes import BayesianRidge as BayesianRidge
    from foldwise.estimators.descent import GradientDescentRegressor as GradientDescentRegressor
    from foldwise.estimators.kernel import KernelRidge as KernelRidge
    from foldwise.estimators.kernel import KernelRidgeCV as KernelRidgeCV
    from foldwise.estimators.least_squares import LinearRegression as LinearRegression
    from foldwise.estimators.quantile import QuantileRegressor as QuantileRegressor
    from foldwise.estimators.ridge import Ridge as Ridge
    from foldwise.estimators.ridge_cv import RidgeCV as RidgeCV
else:
    __all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    return getattr(import_module(f"foldwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
