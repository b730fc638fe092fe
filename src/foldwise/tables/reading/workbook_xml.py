"""What fastexcel does not tell of an xlsx workbook: damage, size, hidden sheets, merged cells and percent formats."""

import io
import posixpath
import re
import zipfile
import zlib
from collections import Counter
from typing import NamedTuple
from xml.etree import ElementTree

from foldwise.errors import FoldwiseError

_BUILT_IN_PERCENT = ("9", "10")
_FILLED_CELL = rb"<(?:\w+:)?c (?=[^>]*\br=\"([A-Z]+)(\d+)\")%s[^>]*(?<!/)>(?!</)"


class MergedRun(NamedTuple):
    """Cells that are merged down a column. Rows and columns count from zero."""

    column: int
    top: int
    bottom: int


class WorkbookXml:
    def __init__(self, data: bytes, label: str, most_bytes: int) -> None:
        self._archive, self._label = zipfile.ZipFile(io.BytesIO(data)), label
        members = self._archive.infolist()
        if not (book := next((one.filename for one in members if one.filename.endswith("workbook.xml")), None)):
            raise FoldwiseError(f"{label} is a zip archive but not an xlsx workbook. Unpack it, or save it as xlsx.")
        if (size := sum(member.file_size for member in members)) > most_bytes:
            raise FoldwiseError(
                f"{label} unpacks to {size // 10**6:,} MB, over the limit of {most_bytes // 10**6:,} MB. "
                "Save the sheet as CSV."
            )
        try:
            sound = self._archive.testzip() is None
        except zlib.error:
            sound = False
        if not sound:
            raise FoldwiseError(f"{label} is damaged: its contents fail their checksum. Copy or save it again.")

        folder = posixpath.dirname(book)
        links = self._tree(posixpath.join(folder, "_rels", "workbook.xml.rels"))
        targets = {link.get("Id"): posixpath.join(folder, link.get("Target", "")).lstrip("/") for link in links}
        self._styles = next((targets[link.get("Id")] for link in links if link.get("Type", "").endswith("/styles")), "")
        self.sheets: dict[str, str] = {}  # each sheet's file
        self.hidden: set[str] = set()
        for sheet in self._tree(book).iterfind("{*}sheets/{*}sheet"):
            link = next(value for key, value in sheet.attrib.items() if key.endswith("}id"))
            if "chartsheets/" not in targets[link]:
                self.sheets[sheet.attrib["name"]] = targets[link]
            if sheet.get("state", "visible") != "visible":
                self.hidden.add(sheet.attrib["name"])

    def check_size(self, sheet: str, most_cells: int) -> None:
        """Refuse a sheet with a value far from the table, since a sheet is held as a full grid."""
        with self._archive.open(self.sheets[sheet]) as file:
            stated = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4_000))
        if not stated or (_column(stated[1]) + 1) * int(stated[2]) <= most_cells:
            return
        # The stated size includes cells that have only a format, and those take no room.
        letters, row = b"A", 1
        for cell in re.finditer(_FILLED_CELL % b"", self._archive.read(self.sheets[sheet])):
            letters, row = max(letters, cell[1], key=lambda name: (len(name), name)), max(row, int(cell[2]))
        if (_column(letters) + 1) * row > most_cells:
            raise FoldwiseError(
                f"Sheet {sheet!r} of {self._label} reaches cell {letters.decode()}{row}, over the limit of "
                f"{most_cells:,} cells. Delete the rows and columns beyond the table, or save it as CSV."
            )

    def merged_down(self, sheet: str) -> list[MergedRun]:
        found = re.findall(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"', self._archive.read(self.sheets[sheet]))
        return [MergedRun(_column(letters), int(top) - 1, int(bottom) - 1) for letters, top, bottom in found]

    def percent_cells(self, sheet: str) -> dict[int, int]:
        """Return how many filled cells of each column are formatted as percentages."""
        if self._styles not in self._archive.namelist():
            return {}
        styles, formats = self._tree(self._styles), set(_BUILT_IN_PERCENT)
        for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
            if "%" in re.sub(r'"[^"]*"|[\\_*].', "", custom.get("formatCode", "")):  # a quoted sign does not scale
                formats.add(custom.attrib["numFmtId"])
        used = [b"%d" % j for j, xf in enumerate(styles.iterfind("{*}cellXfs/{*}xf")) if xf.get("numFmtId") in formats]
        if not used:
            return {}
        styled = _FILLED_CELL % (rb'(?=[^>]*\bs="(?:' + b"|".join(used) + rb')")(?![^>]*\bt="[^n])')
        counts = Counter(cell[1] for cell in re.finditer(styled, self._archive.read(self.sheets[sheet])))
        return {_column(letters): count for letters, count in counts.items()}

    def _tree(self, member: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(member))


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
