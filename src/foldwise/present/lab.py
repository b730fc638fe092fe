"""The lab page. Every fit's coefficients are already in it, and its script only picks which to draw."""

import numpy as np
from markupsafe import Markup

from foldwise.lab.fits import FOLDS, Lab
from foldwise.lab.samples import wave
from foldwise.linalg.arrays import Floats
from foldwise.present.charts.lab import PENALTY_LABELS, SCORES, charts, heights
from foldwise.present.templating import render
from foldwise.present.text import number


def page(lab: Lab) -> str:
    import vl_convert

    def rounded(values: Floats, digits: int) -> object:
        return np.char.mod(f"%.{digits}g", values).astype(float).tolist()

    samples, truth = lab.samples, np.linspace(*lab.ends, 101)
    fits = {
        "charts": charts(lab),
        "scores": SCORES,
        "alphas": PENALTY_LABELS,
        "ends": lab.ends,
        "common": lab.common,
        "heights": heights(lab),
        "samples": [samples.training.tolist(), samples.held_out.tolist()],
        "truth": None if samples.rows else np.stack([truth, wave(truth)]).tolist(),
        "coefficients": rounded(lab.coefficients, 13),
        "errors": rounded(lab.errors, 6),
        "said": {name: np.vectorize(number)(getattr(lab, name), 3).tolist() for name in ("errors", "bias", "spread")},
    }
    vega = Markup(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"))
    return render("lab.html", samples=samples, top=lab.errors.shape[1] - 1, fits=fits, folds=FOLDS, vega=vega)
