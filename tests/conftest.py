import json
from functools import cache
from pathlib import Path

import pytest
import vl_convert
from hypothesis import settings
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def draw_each_chart_once():
    """Drawing is slow, and many tests write the report of one fit."""
    draw = vl_convert.vegalite_to_svg

    @cache
    def drawn(arguments):
        spec, settings = json.loads(arguments)
        return draw(spec, **settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vl_convert, "vegalite_to_svg", lambda spec, **settings: drawn(json.dumps([spec, settings])))
        patch.setattr(vl_convert, "javascript_bundle", cache(vl_convert.javascript_bundle))
        yield


@pytest.fixture(scope="session")
def reference():
    folder = ROOT.parent / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the reference data, ../shared/reference, is absent")
    return folder


@pytest.fixture(scope="session")
def penguins():
    return ROOT / "examples" / "penguins.csv"


@pytest.fixture(scope="module")
def one_blas_thread():
    """On busy cores, small kernel fits take many times longer with several threads than with one."""
    with threadpool_limits(1, "blas"):
        yield
