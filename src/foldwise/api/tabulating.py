"""`table`: the coefficients of several fits, side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from foldwise.errors import FoldwiseError, suggestion
from foldwise.results import Result


def table(fits: Result | Sequence[Result] | Mapping[str, Result], format: str = "text") -> str:
    """Set the coefficients of several fits side by side, as in a paper.

    Each estimate has its standard error beneath it. The foot gives each fit's fixed effects, kind of standard errors,
    rows, R2 and held-out error, and the reference labels.

    Parameters
    ----------
    fits : Fit, list of Fit, or dict of Fit
        The fits. The keys of a dict head their columns, which are otherwise numbered.
    format : {"text", "markdown", "latex", "html"}, default="text"
        The markup. Names are escaped for it. LaTeX needs the booktabs package.

    Returns
    -------
    str
        The table.

    Examples
    --------
    >>> import foldwise as fw
    >>> fits = [fw.fit("examples/penguins.csv", formula=f"body_mass_g ~ {terms}") for terms in ("sex", "sex | species")]
    >>> print(fw.table(fits, format="markdown").splitlines()[0])
    | | (1) | (2) |
    """
    from foldwise.present.side_by_side import FORMATS, side_by_side

    if format not in FORMATS:
        raise FoldwiseError(f"There is no format {format!r}. {suggestion(str(format), FORMATS)}")
    return FORMATS[format](side_by_side(named_fits(fits, "table")))


def named_fits(fits: Any, function: str) -> dict[str, Any]:
    listed: Sequence[Any] = fits if isinstance(fits, list | tuple) else [fits]
    named = fits if isinstance(fits, Mapping) else {f"({place})": fit for place, fit in enumerate(listed, 1)}
    if not named or not all(isinstance(fit, Result) for fit in named.values()):
        raise FoldwiseError(f"{function} takes one or more fits, as fit and load return them.")
    return {str(name): fit for name, fit in named.items()}
