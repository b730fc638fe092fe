"""Migrations, each of which rewrites a document of one released format in the next.

They work on plain JSON and know nothing of today's classes. A field that a migration does not know is passed on, so
that the schema refuses it.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

type Document = dict[str, Any]

# Format 3 tagged each record with the name of a class. These kept their fields.
TAGS_3 = {
    "Source": "source",
    "Number": "number",
    "Category": "category",
    "Logarithm": "logarithm",
    "Polynomial": "polynomial",
    "Spline": "spline",
    "Ramps": "ramps",
    "Interactions": "interactions",
    "Kernel": "kernel",
    "Mixture": "learned_kernel",
    "Linear": "linear",
    "Output": "output",
    "Model": "single",
    "Neighbourhood": "ellipsoid",
    "Span": "span",
    "Uncertainty": "uncertainty",
    "ErrorEstimate": "error",
    "Estimation": "estimation",
    "Finding": "finding",
    "ColumnUse": "column_use",
}
# The fields that format 3 lacked, by their record's new tag, with the values that predict as release 0.1.0 did.
ADDED_TO_3: dict[str, Document] = {
    "category": {"matching": "caseless", "shares": []},
    "design": {"imputations": None},
    "ellipsoid": {"unit": [], "spreads": [], "fills": False},
    "output": {"least": "-inf", "most": "inf"},
    "domain": {"slope_variances": {}},
    "single": {"fallback": None},
    "calibration": {"features": None, "distance": None, "least": "-inf", "most": "inf", "transform": None}
    | {"quantile": 0.5},
    "model": {"others": [], "new_subjects": None, "computed": [], "target": None, "sampling": None}
    | {"reference": None, "profile": None},
    "estimation": {"anova": {}, "dfbetas": {}, "references": {}, "absorbed": {}, "clusters": {}},
    "column": {
        "missing_codes": [],
        "unit": None,
        "time_of_day": False,
        "span": [],
        "typical": 0.0,
        "time_zone": "UTC",
        "utc_offsets": [],
        "first_year": 1970,
        "literal": False,
        "kept_markers": [],
        "false_true": [],
        "merge_numbers": True,
    },
    "error": dict.fromkeys(("horizon", "naive_rmse", "season", "seasonal_naive_rmse", "last_season_rmse"))
    | {"heavy_tailed": False},
}
KEYED_BY_DATA_3 = ("gaps", "stakes")  # their keys are the names of columns, and one of those may be "type"


def _from_format_3(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_format_3(item) for item in value]
    if not (isinstance(value, dict) and "type" in value):
        return value
    record = {key: item if key in KEYED_BY_DATA_3 else _from_format_3(item) for key, item in value.items()}
    record = _record_from_format_3(record.pop("type"), record)
    return ADDED_TO_3.get(record["type"], {}) | record


def _record_from_format_3(tag: str, record: Document) -> Document:
    """Rewrite one record, whose nested records have already been migrated."""

    def moved(new_tag: str, *same: str, **renamed: str) -> Document:
        keys = {key: key for key in same} | renamed
        return {"type": new_tag} | {new: record.pop(old) for new, old in keys.items()}

    match tag:
        case "Design":
            products = record.pop("interactions")
            return {"type": "design"} | record | {"terms": record["terms"] + [products] * bool(products)}
        case "Expansion":
            return {"type": "kernel_sum", "kernel": moved("scaled_kernel", "kernel", "centre", "unit")} | record
        case "Column":
            del record["reading"], record["problem"]  # new rows were never read by these
            return {"type": "column"} | record
        case "Calibration":
            weighted = record.pop("precise")
            return {
                "type": "calibration",
                "plain": {"type": "spread"} | record,
                "weighted": weighted and weighted["plain"],
                "by_weight": weighted and {"type": "weight_factor", "power": 0.5, "floor": 0.0},
            }
        case "Forecaster":
            record["model"]["design"]["ellipsoid"] = record.pop("neighbourhood")
            domain = ADDED_TO_3["domain"] | moved("domain", "gaps", unknown_spread="stakes")
            return moved("model", predictor="model", missing_markers="missing") | {"domain": domain} | record
        case "Fit":
            board, model = record["leaderboard"], record.pop("forecaster")
            if isinstance(board["degree"], dict):
                board["degree"] = board["degree"]["integers"]
            board["optimistic"] = [transform.startswith("learned") for transform in board["transform"]]
            # Test rows that were a share of the table were counted in its rows.
            words = record["command"].split()
            shared = record["test"] and any(a == "--test" and b.startswith("0.") for a, b in pairwise(words))
            record["estimation"]["rows"] = record["rows"] - (record["test"]["rows"] if shared else 0)
            added = dict.fromkeys(
                ("new_groups", "formula", "additive", "learning_curve", "drop_costs", "recipe", "timeline")
            )
            added["drivers"] = moved("drivers", "effects") | {"slopes": {}, "leading_slopes": {}, "explained": {}}
            added |= {"response": record["target"], "named": "--model" in words}
            return {"type": "fit", "result": {"type": "result"} | added | record, "model": model}
    return {"type": TAGS_3.get(tag, tag)} | record


# Each migration is listed under the number of the format that it reads.
MIGRATIONS: dict[int, Callable[[Document], Document]] = {3: _from_format_3}
