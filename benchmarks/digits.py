"""Correct digits on NIST's certified least squares problems: python -m benchmarks.digits"""

import json
from decimal import Decimal
from pathlib import Path

import foldwise as fw

NIST = Path(__file__).parents[2] / "shared" / "reference" / "nist"


def digits(found, certified):
    """Of the worst entry, up to the 15 that are certified. Against a zero, the error is absolute."""
    pairs = zip(map(Decimal, found), map(Decimal, certified), strict=True)
    return -max(Decimal("1e-15"), *(abs(a - b) / (abs(b) or 1) for a, b in pairs)).log10()


if __name__ == "__main__":
    print("| Set | Coefficients | Standard errors | Residual deviation |\n|---|--:|--:|--:|")
    for name, right in json.loads((NIST / "certified.json").read_text()).items():
        fit = fw.fit(NIST / right["file"], "y", model="ols", **right["model"])
        found = (
            digits(fit.coefficients["estimate"], right["coefficients"]),
            digits(fit.coefficients["std_error"], right["coefficient_sd"]),
            digits([fit.statistics.residual_sd], [right["residual_sd"]]),
        )
        print(f"| {name} | " + " | ".join(f"{one:.1f}" for one in found) + " |")
