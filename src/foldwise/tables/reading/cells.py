"""Cells to numbers and labels. Series here are nameless, since polars takes some names for patterns."""

from collections.abc import Sequence

import polars as pl

MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "?", "#n/a", "#nv", "#div/0!"),
    *("#value!", "#ref!", "#name?", "#num!", "#null!", "**", "***", "****", "*****"),
)
# These are honest labels, so they mean "missing" only among numbers or dates.
NO_VALUE = ("none", "missing", "unknown", "-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "*")

SIGN = r"(?:(?:US|R|A|C|AU|CA|NZ|HK)?\p{Sc}|%)"
_WHOLE = r"(?:\d+|[1-9]\d{0,2}(?:G\d{3})+|[1-9]\d?(?:G\d\d)+G\d{3})"  # the last is India's grouping
_NUMBER = rf"^[+-]?(?:(?:{_WHOLE}(?:D\d*)?|D\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))$"
_MARKS = {".": ",", ",": "."}  # decimal mark: thousands mark


def trimmed(cells: pl.Series, missing: Sequence[str], also: Sequence[str] = ()) -> pl.Series:
    """Cells as text without padding, and null where they mark a missing value."""
    text = cells.cast(pl.String).str.strip_chars(" \t\r\n\0\u00a0\u202f\u3000\u200b\ufeff")
    markers = [*MISSING, *also, *(marker.strip().lower() for marker in missing)]
    return text.set(text.str.to_lowercase().is_in(markers), None)


def plain_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """The quick part of `numbers`: cells with nothing but a sign, digits, a decimal mark and an exponent."""
    if decimal == ",":
        text = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Text as Float64 under one decimal mark, and null where it is not a number."""
    values = plain_numbers(text, decimal)
    if values.null_count() == text.null_count():
        return values
    rest = (values.is_null() & text.str.contains(r"^[^:/]*$")).arg_true()  # dates are spared the work
    return values.scatter(rest, _decorated(trimmed(text.gather(rest), ()), decimal))


def _decorated(text: pl.Series, decimal: str) -> pl.Series:
    """Numbers with currency or percent signs, grouped digits or an accountant's minus."""
    group = rf"[{_MARKS[decimal]} '\u2019]"
    bare = (
        text.str.replace(r"\p{No}", "_")  # or the next step would make 102 of ten squared
        .str.normalize("NFKC")
        .str.replace(r"[\u2212\u2013]", "-")
        .str.replace(r"^\p{Sc} *-$|^- *\p{Sc}$", "0")  # a spreadsheet's accounting format
        .str.replace(r"^(\p{Sc}) +", "${1}")
        .str.replace(rf"^([(+-]?) ?{SIGN} ?| ?{SIGN}(\)?)$", "${1}${2}")
        .str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
    )
    valid = bare.str.contains(_NUMBER.replace("G", group).replace("D", f"[{decimal}]"))
    digits = bare.set(~valid, None).str.replace_all(group, "").str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False)


def floats(cells: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    """Typed numbers as Float64, with null for NaN and for any marker that is a number, such as -999."""
    values = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
    total = values.sum()
    if total != total:  # a sum finds NaN several times faster than a mask does
        values = values.alias("").fill_nan(None)
    if missing:
        markers = numbers(pl.Series(missing), ".").drop_nulls().to_list()
        values = values.alias("").set(values.alias("").is_in(markers), None)
    return values


def labels(text: pl.Series, digits: int) -> pl.Series:
    """Trimmed text as labels. Those that are numbers get one spelling, so that 1, 1.0 and "1" match;
    whole ones are padded with zeros to `digits`, so that 7 matches "007"."""
    text = text.str.normalize("NFC")
    if not text.str.contains(r"^-?[0-9]").any():
        return text
    text = text.str.replace(r"^(-?[0-9]+)(?:\.0+|,00?)$", "${1}")
    text = text.str.replace(r"^(-?[0-9]+)(?:\.([0-9]*[1-9])0*|,([0-9]?[1-9])0?)$", "${1}.${2}${3}")
    whole = text.str.contains(r"^[0-9]+$").fill_null(False)
    return text.str.strip_chars_start("0").str.zfill(max(digits, 1)).zip_with(whole, text)
