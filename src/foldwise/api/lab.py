"""`lab`: write the page for seeing why validation matters."""

import os
from pathlib import Path
from typing import Any

from foldwise.errors import FoldwiseError
from foldwise.lab.fits import Lab
from foldwise.lab.samples import built_in, from_table
from foldwise.present.lab import page
from foldwise.search.options import Options
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table
from foldwise.tables.writing import check_outputs, write_text


def lab(
    out: str | os.PathLike[str],
    data: Any = None,
    target: str | None = None,
    feature: str | None = None,
    *,
    seed: int = 0,
    **reading: Any,
) -> None:
    """Write the lab for a built-in curve, or for `target` against `feature` in `data`.

    Further keywords say how to read a file, as in `fit`.
    """
    if len({data is None, target is None, feature is None}) > 1:
        raise FoldwiseError("The lab takes a table, --target and --feature together. Give all three, or none.")
    options = Options.of(target=target or "", features=(feature,) if feature else None, seed=seed)
    table = None if data is None else open_table(data, Reading.of(**reading))
    check_outputs([Path(out)], table.files if table else ())
    text = page(Lab.of(from_table(table, options) if table else built_in(options.seed)))
    write_text(Path(out), text)
