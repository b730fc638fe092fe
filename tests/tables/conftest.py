import polars as pl
import pytest

from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table


@pytest.fixture
def read(tmp_path):
    def read(text, like=(), verbatim=(), **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return open_table(path, Reading.of(**options), like=like, verbatim=verbatim)

    return read


@pytest.fixture(scope="module")
def birds(penguins):
    frame = pl.read_csv(penguins, null_values="NA").with_columns(pl.col(pl.Int64).cast(pl.Float64))
    return frame.with_columns(pl.col("island").replace({"Dream": "Île du Rêve", "Biscoe": "Biscoé"}))
