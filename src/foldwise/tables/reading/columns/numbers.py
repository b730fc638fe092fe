"""Cells to numbers, with their grouping marks, currency signs and suffixes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from foldwise.tables.reading.columns.markers import floats, marker_numbers, present, trimmed

OTHER_MARK = {".": ",", ",": "."}
SIGN = r"(?:(?:US|R|A|C|AU|CA|NZ|HK)?\p{Sc}|%|USD|EUR|GBP|CHF|INR|Rs)"
FOOTNOTE = r" ?(?:[*#\u2020\u2021]+|\[[0-9a-zA-Z]{1,2}\]|\([a-zA-Z]\))"

_UNIT = r" ?(?:[\p{L}\u00b0/]|[$\u20ac\u00a3]/)[\p{L}\u00b0\u00b7/.]{0,11}(?:\^?[23])?(?: [\p{L}.]{1,7})?"
_RUN = r"[.,]?[0-9](?:[0-9.,'\u2019 ]*[0-9])?[.,]?(?:[eE][+-]?[0-9]+)?"
_FORM = (  # a cell in which 0 stands for its run of digits
    rf"^(?<open>[(+-]?) ?(?<before>{SIGN})? *(?<inner>[(+-]?)0"
    rf"(?<word>{_UNIT})??(?<close>[)-]?) ?(?<after>{SIGN})?(?<last>[)-]?)(?<note>{FOOTNOTE})?$"
)
# G is a grouping mark and D the decimal mark. The last alternative is the Indian grouping.
_WHOLE = r"(?:\d+|[1-9]\d{0,2}(?:G\d{3})+|[1-9]\d?(?:G\d\d)+G\d{3})"
_DIGITS = rf"^-?(?:{_WHOLE}(?:D\d*)?|D\d+)(?:[eE][+-]?\d+)?$"


def plain_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Read the cells that have nothing but a sign, digits, a decimal mark and an exponent. Others are null."""
    if decimal == ",":
        text = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def split_numbers(text: pl.Series) -> pl.DataFrame:
    """Split trimmed cells into `digits` with any minus, a currency or percent `sign`, and a `suffix`.

    "($1,200.5 K)" gives "-1,200.5", "$" and " K". The digits are null where a cell has another form.
    """
    text = (
        text.str.replace_many(["\u00b2", "\u00b3", "\u2212", "\u2013", "Rs."], ["^2", "^3", "-", "-", "Rs "])
        .str.replace(r"\p{No}", "_")  # or the next step would make a digit of a superscript or a fraction
        .str.normalize("NFKC")
        .str.replace(r"^\p{Sc} *-$|^- *\p{Sc}$", "0")  # a spreadsheet's accounting format
    )
    # A column has few forms, so only those meet the slow pattern.
    forms = text.str.replace(_RUN, "0").to_frame("form")
    known = forms.unique().with_columns(pl.col("form").str.extract_groups(_FORM).struct.unnest())
    around = pl.concat_str("open", "inner", pl.lit("|"), "close", "last")
    known = known.select(
        "form",
        minus=around.replace_strict({"|": "", "+|": "", "-|": "-", "|-": "-", "(|)": "-"}, default=None),
        sign=pl.concat_str("before", "after", ignore_nulls=True),
        suffix=pl.concat_str("word", "note", ignore_nulls=True),
    )
    found = forms.join(known.drop_nulls(), "form", "left", maintain_order="left")
    run = text.set(found["minus"].is_null(), None).str.extract(_RUN, 0)
    return found.select(pl.col("sign", "suffix").fill_null(""), digits=pl.col("minus") + pl.lit(run))


def digit_values(digits: pl.Series, decimal: str) -> pl.Series:
    """Read grouped digits under one decimal mark. They are null where the groups are not of the usual sizes."""
    group = rf"[{OTHER_MARK[decimal]} '\u2019]"
    valid = digits.str.contains(_DIGITS.replace("G", group).replace("D", f"[{decimal}]"))
    bare = digits.set(~valid, None).str.replace_all(group, "").str.replace(",", ".", literal=True)
    return bare.cast(pl.Float64, strict=False).alias("")


def numbers(text: pl.Series, decimal: str, powers: Mapping[str, int] | None = None) -> pl.Series:
    """Read text as Float64, with null where it is no number. `powers` gives the power of ten of some suffixes."""
    values = plain_numbers(text, decimal)
    if values.null_count() == text.null_count():
        return values
    rest = (values.is_null() & text.is_not_null()).arg_true()
    split = split_numbers(cells := trimmed(text.gather(rest)))
    found = digit_values(split["digits"], decimal).fill_null(plain_numbers(cells, decimal))
    for suffix, power in (powers or {}).items():
        found = rescaled(found, 10.0**power).zip_with(split["suffix"] == suffix, found)
    return values.scatter(rest, found)


@dataclass(frozen=True)
class NumberParser:
    decimal: str = "."
    missing: tuple[str, ...] = ()
    codes: tuple[float, ...] = ()  # values that stand for a missing cell
    powers: Mapping[str, int] = field(default_factory=dict)  # the power of ten of each suffix
    factor: float = 1  # turns fractions into percentages, or the reverse

    @property
    def needs_text(self) -> bool:
        return self.decimal != "."

    def __call__(self, cells: pl.Series) -> pl.Series:
        if not cells.dtype.is_numeric():
            text = present(cells, self.missing) if self.missing else cells.alias("").cast(pl.String)
            cells = numbers(text, self.decimal, self.powers)
        values = floats(cells, self.codes + marker_numbers(self.missing))
        return values if self.factor == 1 else rescaled(values, self.factor)


def rescaled(values: pl.Series, factor: float) -> pl.Series:
    """Multiply by a power of ten, so that 0.07 gives 7 and not 7.000000000000001."""
    return (values.alias("") * factor).round_sig_figs(15)
