import multiprocessing
import sys

import pytest

import foldwise as fw


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_in_a_forked_child_is_refused_instead_of_hanging(penguins, monkeypatch):
    def child():
        with pytest.raises(fw.FoldwiseError, match="spawn"):
            fw.fit(penguins, "body_mass_g", model="ols")

    fw.fit(penguins, "body_mass_g", model="ols")
    monkeypatch.setattr("foldwise.tables.forks.PATIENCE", 0.2)
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(20)
    assert process.exitcode == 0
