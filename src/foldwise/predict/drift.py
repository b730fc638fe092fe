"""What the training rows' columns were like, to tell whether new rows have drifted from them."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from foldwise.predict.on_columns import selected
from foldwise.results import Drift

MOST_PROFILED_LABELS = 30
CHANCE = 0.01  # that any column of rows like the training rows is said to have drifted
LEAST_SHIFT, LEAST_RATIO, LEAST_SHARE = 0.25, 1.5, 0.1  # in standard deviations; of those; of the rows
PROFILE = {"column": pl.String, "label": pl.String} | dict.fromkeys(("mean", "sd", "share"), pl.Float64)


@dataclass(frozen=True)
class Profile:
    table: pl.DataFrame  # each number's mean, deviation and share of missing cells, and each label's share
    rows: int

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Profile:
        return cls(_summary(frame), frame.height)

    def drifted(self, frame: pl.DataFrame) -> tuple[Drift, ...]:
        """The columns that differ from the training rows' by more than chance, and by enough to matter."""
        if self.table.is_empty():
            return ()
        new = _summary(selected(frame, self.table["column"].unique().to_list()), self.table)
        both = self.table.join(new, ["column", "label"], nulls_equal=True, suffix="_now", maintain_order="left")
        chance = NormalDist().inv_cdf(1 - CHANCE / 2 / max(both.height, 1)) * np.sqrt(1 / self.rows + 1 / frame.height)
        found: dict[str, tuple[float, Drift]] = {}
        for column, label, mean, sd, share, mean_now, sd_now, share_now in both.rows():
            tests = [("share" if label else "missing", share, share_now, abs(share_now - share), LEAST_SHARE)]
            noise = {tests[0][0]: max(share * (1 - share), share_now * (1 - share_now)) ** 0.5}
            if sd and sd_now is not None:
                tests.append(("mean", mean, mean_now, abs(mean_now - mean) / sd, LEAST_SHIFT))
                # Outliers sway a deviation far more than a mean, so it must differ by more.
                # That of a few rows may well be zero.
                ratio = max(sd_now / sd, np.exp(-frame.height / 2), 1e-9)
                tests.append(("spread", sd, sd_now, abs(np.log(ratio)), np.log(LEAST_RATIO)))
                noise |= {"mean": max(sd_now / sd, 1), "spread": 4}
            for what, before, now, gap, least in tests:
                if (excess := gap / max(least, chance * noise[what])) > max(found.get(column, (1,))[0], 1):
                    found[column] = excess, Drift(column, what, label, before, now)
        return tuple(drift for _, drift in sorted(found.values(), key=lambda pair: -pair[0]))


def _summary(frame: pl.DataFrame, like: pl.DataFrame | None = None) -> pl.DataFrame:
    """Dates are left out, since new ones are always later. `like` says which labels to count."""
    rows: list[tuple[str, str | None, float | None, float | None, float]] = []
    for name, cells in ((one.name, one.alias("")) for one in frame):
        missing = cells.null_count() / len(cells)
        if cells.dtype.is_float():
            values = (values := cells.to_numpy())[np.isfinite(values)]
            mean, sd = (values.mean(), values.std()) if len(values) else (None, None)
            rows.append((name, None, mean, sd, missing))
        elif cells.dtype == pl.String:
            counts = cells.drop_nulls().str.to_lowercase().alias("label").value_counts()
            shares = dict(counts.sort("count", "label", descending=[True, False]).iter_rows())
            labels = [*shares][:MOST_PROFILED_LABELS] if like is None else like.filter(column=name)["label"]
            rows += [(name, None, None, None, missing)]
            rows += [(name, label, None, None, shares.get(label, 0) / len(cells)) for label in labels if label]
    return pl.DataFrame(rows, PROFILE, orient="row")
