"""Fill the templates in pages/. Every value is escaped, made printable, and shortened if it is very long."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from foldwise.present import text

MOST_CHARACTERS = 4000


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("foldwise.present", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else text.short(str(value), MOST_CHARACTERS),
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
        text.has_own_coefficients,
        text.short,
    ):
        environment.filters[function.__name__] = function
    environment.globals["interaction_caption"] = text.INTERACTION_CAPTION
    return environment
