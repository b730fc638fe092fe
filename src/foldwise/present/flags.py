"""The flags of predictions, in words."""

import numpy as np
import polars as pl

from foldwise.terms.term import Concern, Flags

MOST_FLAGS = 3  # that are named for one row
WORDS: dict[Concern, str] = {
    "outside": "{} is outside the training range",
    "horizon": "{} is further ahead than was validated",
    "gap": "{} is far from any training value",
    "missing": "{} is missing",
    "unseen": "{} is an unseen category",
    "rare": "{} is a rare or unseen category",
    "infinite": "{} is infinite",
    "undefined": "{} is undefined",
    "unreached": "this {} is beyond the reach of the curve",
    "unbounded": "the curve is too flat or unsure here to bound the interval",
    "capped": "the prediction is capped",
    "impossible": "the prediction is past a bound that the target keeps to",
    "unusual": "these values are unusual together",
}


def flag_texts(flags: Flags, rows: int) -> pl.Series:
    """Word the first few flags of each row. The text is made once for all the rows that have the same flags."""
    texts: list[tuple[str, ...]] = [()]
    kind = np.zeros(rows, dtype=np.uint32)
    for flag, mask in flags.items():
        if len(flagged := np.flatnonzero(mask)):
            before, which = np.unique(kind[flagged], return_inverse=True)
            kind[flagged], text = len(texts) + which, WORDS[flag.concern].format(flag.source)
            for words in [texts[place] for place in before]:
                texts.append((*words, text) if len(words) < MOST_FLAGS else (*words[:MOST_FLAGS], "and more"))
    return pl.Series("flags", ["; ".join(words) for words in texts]).gather(kind)
