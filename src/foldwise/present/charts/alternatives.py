"""A chart in words, for readers who cannot see it. The words come from the values that are drawn."""

from datetime import UTC, datetime, timedelta

from foldwise.present.charts.grammar import Spec
from foldwise.present.text import number

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def in_words(panel: Spec) -> str:
    layers = [one for one in panel["layer"] if one["data"].get("values")]
    names = next((one["data"]["values"] for one in layers if one["mark"].get("lineBreak")), None)
    data = [
        one for one in layers if "axis" in one["encoding"].get("x", {}) and one["mark"]["type"] not in ("text", "area")
    ]
    title = panel.get("title", "")
    title = (". ".join(title.values()) if isinstance(title, dict) else title).strip(" .")
    return f"{title}: " * bool(title) + " ".join(_rows(names, data) if names else map(_series, data)).strip()


def _rows(names: list[Spec], layers: list[Spec]) -> list[str]:
    """Describe a chart that `by_row` made, with a sentence for each of its rows."""
    values: dict[int, list[str]] = {}
    for layer in layers:
        encoding = layer["encoding"]
        for row in layer["data"]["values"] if "y" in encoding else ():
            ends = (number(row[encoding[one]["field"]], 3) for one in ("x", "x2") if one in encoding)
            values.setdefault(row["place"], []).append(f"{_key(layer, row)} {' to '.join(ends)}".strip())
    measure = [f"{_title(layers[0], 'x')}."] if layers and _title(layers[0], "x") else []
    return measure + [
        f"{row['label'].replace(chr(10), '')}: {', '.join(values.get(row['place'], ()))}." for row in names
    ]


def _series(layer: Spec) -> str:
    encoding, found = layer["encoding"], dict[str, list[Spec]]()
    if "field" not in encoding.get("y", {}) or "axis" not in encoding["y"]:
        return ""
    for row in layer["data"]["values"]:
        found.setdefault(_key(layer, row), []).append(row)
    x, y, sentences = encoding["x"]["field"], encoding["y"]["field"], []

    def at(row: Spec) -> str:
        dated = encoding["x"]["type"] == "temporal"
        return (
            f"{number(row[y], 3)} at {(EPOCH + timedelta(milliseconds=row[x])).date() if dated else number(row[x], 3)}"
        )

    for key, rows in found.items():
        first, last, low, high = (pick(rows, key=lambda row: row[one]) for one in (x, y) for pick in (min, max))
        name = key or _title(layer, "y") or "The prediction"
        shape = (
            f"has {len(rows):,} dots" if layer["mark"]["type"] == "point" else f"runs from {at(first)} to {at(last)}"
        )
        sentences.append(f"{name} {shape}; the lowest is {at(low)}, and the highest {at(high)}.")
    return " ".join(sentences)


def _key(layer: Spec, row: Spec) -> str:
    return str(row.get(layer["encoding"].get("color", {}).get("field"), ""))


def _title(layer: Spec, channel: str) -> str:
    return str((layer["encoding"][channel].get("axis") or {}).get("title") or "").strip()
