"""Identifiers and copied rows, which are looked for before any model is fitted."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Integers, Mask
from foldwise.results import Finding
from foldwise.tables.expressions import dense_codes
from foldwise.tables.table import Column
from foldwise.terms.survey import Survey
from foldwise.validation.units import row_keys

ID_NAME = re.compile(
    r"((^|[^a-zA-Z])(?i:id|pid|uid|uuid|rownames|unnamed)|[a-z]I[Dd])($|[^a-z])|^(?i:subject|patient|participant)$"
)
# These also name real quantities, like a price index, so the values must rise with the rows as well.
COUNTER_NAME = re.compile(
    r"(?i)(^|[^a-z])(index|idx|key|row|serial|no|nr|number|order|obs|case|instant)($|[^a-z])|^column_1$"
)
LEAST_ROWS = 12
LEAST_RARE_COPIES = 0.1  # the share of the copies that must be of the rarer half of the distinct rows


def identifiers(survey: Survey, features: tuple[Column, ...]) -> list[str]:
    """Labels that are nearly all different, and distinct whole numbers that are named or run like an index."""
    frame, found = survey.sample.frame, []
    for column in features if frame.height >= LEAST_ROWS else ():
        named = ID_NAME.search(column.name)
        if column.kind == "category":
            labels = frame.get_column(column.name).alias("").drop_nulls()
            if len(labels) >= LEAST_ROWS and labels.n_unique() > (0.45 if named else 0.7) * len(labels):
                found.append(column.name)
        elif column.kind == "number" and len(features) > 1 and (named or COUNTER_NAME.search(column.name)):
            values = frame.get_column(column.name).alias("").drop_nulls().to_numpy()
            whole = len(values) >= LEAST_ROWS and (values == np.round(values)).all()
            distinct = whole and len(np.unique(values)) > (0.6 if named else 0.9) * len(values)
            steps = np.diff(values)
            if distinct and (named or ((steps > 0).all() and (survey.sampled or np.median(steps) == 1))):
                found.append(column.name)
    return found


def identifier_finding(name: str, survey: Survey, left_out: bool) -> Finding:
    cells = survey.sample.frame.get_column(name)
    action = "It was left out; name it in --features to keep it." if left_out else "Leave it out with --drop."
    return Finding(
        "identifier",
        f"{name!r} looks like an identifier: {cells.n_unique():,} different values in {len(cells):,} rows. "
        f"It can say little about new rows. {action}",
        (name,),
    )


def rescanned_column(survey: Survey, features: tuple[Column, ...]) -> str | None:
    """A column that names what was measured several times: its rows share their target, and are few."""
    frame, y = survey.sample.frame, survey.sample.y
    if len(features) < 2 or (targets := len(np.unique(y))) < LEAST_ROWS:
        return None
    for column in features:
        named = ID_NAME.search(column.name)
        if column.kind == "category" or (named and column.kind == "number"):
            labels = frame.get_column(column.name).alias("label")
            few = targets <= (count := labels.n_unique()) <= 0.7 * len(y) and (named or count >= len(y) / 12)
            if few and labels.to_frame().with_columns(y=y).n_unique() == count:
                return column.name
    return None


def rescanned_finding(name: str, survey: Survey, target: str, grouped: bool) -> Finding:
    each = len(survey.sample.y) / survey.sample.frame.get_column(name).n_unique()
    action = "They were kept in one fold, as --group does." if grouped else f"Use --group {name!r}."
    return Finding(
        "groups",
        f"Rows with the same {name!r}, {each:.1f} on average, always share their {target!r}: they look like repeated "
        f"measurements, which would predict one another. {action}",
        (name,),
    )


@dataclass(frozen=True)
class Copies:
    columns: tuple[str, ...]  # the features in which they agree
    count: int
    share: float
    sampled: bool
    rows: tuple[int, ...]  # the first few

    def finding(self, grouped: bool) -> Finding:
        action = (
            "Copies were kept in one fold, so that none predicts itself."
            if grouped
            else "A copy in the training rows makes the error of its twin too small."
        )
        return Finding(
            "duplicates",
            f"{self.share:.0%} of the rows ({self.count:,}{' in a sample' * self.sampled}) are exact copies "
            f"of others. {action} If they are a mistake, remove them.",
            rows=self.rows,
        )


def copied_rows(survey: Survey, target: str, features: tuple[Column, ...]) -> Copies | None:
    """Whether rows repeat, target and all, far more often than chance would have it.

    Among rows with equal features, a target that is noisy seldom repeats. So chance is judged by shuffling
    each column: where that leaves many copies, the columns are simply coarse.
    """
    sample, names = survey.sample, (target, *(column.name for column in features))
    if not features or len(sample.y) < LEAST_ROWS:
        return None
    # Few columns rule out most tables, and cost little.
    if not _repeats(row_keys(sample.frame, names[:8])).any():
        return None
    repeats = _repeats(row_keys(sample.frame, names))
    copies, random = int(repeats.sum()), np.random.default_rng(0)
    if copies < max(3, 0.02 * len(repeats)):
        return None
    shuffled = pl.DataFrame([sample.frame.get_column(name)[random.permutation(len(repeats))] for name in names])
    by_chance = int(_repeats(row_keys(shuffled, names)).sum())
    same_features = int(_repeats(row_keys(sample.frame, names[1:])).sum())
    if copies < 4 * by_chance + 3 or copies < 0.5 * same_features or _are_commonplace(sample.frame, names, repeats):
        return None
    return Copies(names[1:], copies, copies / len(repeats), survey.sampled, tuple(sample.row[repeats][:20].tolist()))


def _are_commonplace(frame: pl.DataFrame, names: tuple[str, ...], repeats: Mask) -> bool:
    """Whether the copies are mostly of the rows with the commonest values, such as those of people with no income.

    Shuffling misses these where the common values go together. A mistake copies rare rows as often as common ones.
    """
    rarity = np.zeros(len(repeats))
    for name in names:
        codes = dense_codes(frame.get_column(name))
        rarity -= np.log(np.bincount(codes[~repeats])[codes])
    return bool(np.mean(rarity[repeats] >= np.median(rarity[~repeats]) - 1e-9) < LEAST_RARE_COPIES)


def refuse_swamping_weight(survey: Survey, column: str | None) -> None:
    if len(weights := np.sort(survey.sample.weights)) > 1 and weights[-1] > 1e12 * weights[:-1].sum():
        raise FoldwiseError(
            f"One row's weight, {weights[-1]:g}, is over 1e12 times all the others together, which leaves "
            f"nothing to validate on. Check {column!r}."
        )


def _repeats(keys: Integers) -> Mask:
    return ~pl.Series(keys).is_first_distinct().to_numpy()
