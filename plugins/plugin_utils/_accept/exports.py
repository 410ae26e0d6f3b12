"""The sheets as CSV and as JUnit XML. What hosts and switches say stays text in both."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from .sheets import FAILED, UNKNOWN, UNTESTED, Sheet

_COLUMNS = ("node", "verdict", "part", "serial", "test", "result", "detail", "action")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+")
# A spreadsheet takes a cell that starts so for a formula. Where lists are parted by semicolons, one starts a cell too.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")
_ELEMENTS = {FAILED: "failure", UNKNOWN: "error", UNTESTED: "skipped"}


def as_csv(sheets: Sequence[Sheet]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for sheet in sheets:
        for row in sheet["rows"]:
            cells = {"node": sheet["name"], "verdict": sheet["verdict"], **row}
            writer.writerow(_FORMULA.sub(r"\1'", plain_line(cells[column])) for column in _COLUMNS)
    return text.getvalue()


def as_junit(sheets: Sequence[Sheet], taken: str) -> str:
    """A suite for each node, and a case for each row."""
    root = ElementTree.Element("testsuites", _counts(sheets), name="accel.fleet accept")
    for sheet in sheets:
        name = plain_line(sheet["name"])
        suite = ElementTree.SubElement(root, "testsuite", _counts([sheet]), name=name, timestamp=taken.rstrip("Z"))
        properties = ElementTree.SubElement(suite, "properties")
        named = {"verdict": sheet["verdict"], "product": sheet["product"]}
        named |= {f"serial of {row['part']}": row["serial"] for row in sheet["rows"] if row["serial"]}
        for key, value in named.items():
            ElementTree.SubElement(properties, "property", name=plain_line(key), value=plain_line(value))
        for row in sheet["rows"]:
            case = ElementTree.SubElement(
                suite, "testcase", classname=name, name=plain_line(f"{row['part']}: {row['test']}")
            )
            if tag := _ELEMENTS.get(row["result"]):
                ElementTree.SubElement(case, tag, message=plain_line(row["detail"])).text = plain_line(row["action"])
            elif row["detail"]:
                ElementTree.SubElement(case, "system-out").text = plain_line(row["detail"])
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _counts(sheets: Sequence[Sheet]) -> dict[str, str]:
    results = Counter(row["result"] for sheet in sheets for row in sheet["rows"])
    counts = {
        "tests": results.total(),
        "failures": results[FAILED],
        "errors": results[UNKNOWN],
        "skipped": results[UNTESTED],
    }
    return {name: str(count) for name, count in counts.items()}


def plain_line(text: object) -> str:
    """The text on one line, and without the characters that XML can't hold."""
    return _CONTROL.sub(" ", str(text))
