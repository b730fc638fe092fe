"""The lab page. Every fit is already in it, and its script only picks which to show."""

import numpy as np
from markupsafe import Markup

from foldwise.lab.fits import ALPHAS, FOLDS, Lab
from foldwise.linalg.arrays import Floats
from foldwise.present.charts.lab import SCORES, charts
from foldwise.present.templating import render
from foldwise.present.text import number


def page(lab: Lab) -> str:
    import vl_convert

    decimals = 3 - int(np.floor(np.log10(np.ptp(lab.held_out[:, 1]) + np.ptp(lab.training[:, 1]))))

    def drawn(values: Floats | None) -> object:
        """To a finer step than a screen shows, and without the long tails that rounding leaves on tiny numbers."""
        return None if values is None else np.char.mod("%.15g", values.round(decimals)).astype(float).tolist()

    def said(values: Floats | None) -> object:
        return None if values is None else np.vectorize(number)(values, 3).tolist()

    fits = {
        "charts": charts(lab),
        "scores": SCORES,
        "alphas": [f"{alpha:g}" for alpha in ALPHAS],
        "grid": lab.grid.tolist(),
        "samples": [lab.training.tolist(), lab.held_out.tolist()],
        **{name: drawn(getattr(lab, name)) for name in ("truth", "curves", "average", "errors")},
        "said": {name: said(getattr(lab, name)) for name in ("errors", "bias", "spread")},
    }
    vega = Markup(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"))
    return render("lab.html", lab=lab, fits=fits, folds=FOLDS, vega=vega)
