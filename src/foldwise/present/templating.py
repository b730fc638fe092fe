"""Fill the templates in pages/. Every value is escaped, made printable and held to a length."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from foldwise.present import text
from foldwise.present.charts.grammar import short

MOST_CHARACTERS = 4000


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("foldwise.present", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else short(str(value), MOST_CHARACTERS),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    for function in (
        text.number,
        text.r_squared,
        text.p_value,
        text.candidate_name,
        text.coefficients_caption,
        text.additive_caption,
        text.measure_caption,
        text.coefficients_meaning,
        text.error_kind,
        text.naive_forecasts,
        short,
    ):
        environment.filters[function.__name__] = function
    return environment
