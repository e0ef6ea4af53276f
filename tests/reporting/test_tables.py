import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from slic_jax.reporting.tables import Estimate, Table, show
from tests.browser import FORMULA, SCRIPT

TABLE = Table(
    "Title",
    ["Name", "Gain", "n"],
    [["a", Estimate(-1.26, -2, -0.04), 3], ["b", None, None], ["c", Estimate(5, 5, 5, 2), 0.5]],
    ["A note."],
)
TEXTS = st.lists(st.sampled_from([SCRIPT, FORMULA, *"\n\t\r +-@=*_[]()~^|\\<>&\"',a"])).map("".join)


def holding(text):
    return Table("T", ["Text", "n"], [[text, 1]])


def test_markdown_csv_and_latex():
    assert TABLE.markdown().splitlines()[2:] == [
        "| Name | Gain | n |",
        "|---|--:|--:|",
        "| a | -1.3 [-2.0, 0.0] | 3 |",
        "| b | - | - |",
        "| c | 5.00 | 0.5 |",
        "",
        "A note.",
    ]
    assert TABLE.csv().splitlines()[:3] == [
        'Name,Gain,"Gain, low","Gain, high",n,Table',
        "a,-1.26,-2,-0.04,3,Title",
        "b,,,,,Title",
    ]
    assert r"a & $-$1.3 [$-$2.0, 0.0] & 3 \\" in TABLE.latex().splitlines()
    assert r"\caption{Title. A note.}" in TABLE.latex()


@given(TEXTS)
def test_text_stays_text_in_markdown(text):
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(holding(text).markdown())
    )
    *_, cell, number = [token.children for token in tokens if token.type == "inline"]
    assert {one.type for one in cell} <= {"text"}
    assert ("".join(one.content for one in cell), number[0].content) == (show(text), "1")


@given(TEXTS)
def test_text_stays_text_in_a_spreadsheet(text):
    _, (cell, number, _) = csv.reader(io.StringIO(holding(text).csv()))
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert cell in (show(text), f"'{show(text)}")
    assert number == "1"


@given(TEXTS)
def test_text_stays_text_in_latex(text):
    lines = holding(text).latex().splitlines()
    cell = lines[lines.index(r"\midrule") + 1].removesuffix(r" & 1 \\")
    escapes = r"\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\\[&%$#_{}]|\{[\[*]\}"
    assert not set(re.sub(escapes, "", cell)) & set("\\&%$#_{}~^<>|[*")


@pytest.mark.parametrize("cell", ["\x1b[31mred", "a\u202eb"])
def test_control_characters_are_not_shown(cell):
    assert show(cell).isprintable()
