"""The awkward files of the reference folder, with no option but the target."""

import json

import pytest

import foldwise as fw

READABLE = ["auto.data", "wine_red_decimal_comma.csv", "countries_2023.csv", "gistemp.csv", "garment_productivity.csv"]


@pytest.mark.parametrize("name", [*READABLE, "energy_efficiency.xlsx", "airfoil.dat"])
def test_it_fits_and_predicts_every_row(reference, name):
    expected = json.loads((reference / "messy/expected.json").read_text())[name]
    fit = fw.fit(reference / "messy" / name, expected["target"], model="ridge")
    assert fit.rows == expected["rows"] - expected["missing_by_column"].get(expected["target"], 0)
    assert fit.target_mean == pytest.approx(expected["target_mean"], rel=1e-11)
    assert fit.predict(reference / "messy" / name)["prediction"].is_finite().sum() == expected["rows"]


@pytest.mark.parametrize(
    ("name", "target", "cause"),
    [
        ("beer_sao_paulo.csv", "Consumo de cerveja (litros)", "25.461"),
        ("algerian_fires.csv", "FWI", "14.6 9"),
        ("auto_imports.csv", "price", "No header was found"),
    ],
)
def test_what_the_file_leaves_open_is_named(reference, name, target, cause):
    with pytest.raises(fw.FoldwiseError, match=cause):
        fw.fit(reference / "messy" / name, target)


def test_the_mean_of_the_months_gives_the_year_away(reference):
    assert fw.fit(reference / "messy/gistemp.csv", "J-D", model="ols").findings[0].code == "leak"
