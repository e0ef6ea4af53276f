"""Tables in a terminal."""

import pytest
from rich.console import Console

from slic_jax.reporting.tables import Estimate, Table
from slic_jax.reporting.terminal import render_table


@pytest.mark.parametrize("width", [40, 80, 200])
def test_a_wide_table_is_cut_between_its_columns_and_not_within_a_figure(width):
    figures = [Estimate(n + 0.125, n - 1, n + 1, 3) for n in range(1, 11)]
    columns = ["Method", *(f"gpt-3.5-turbo: {n}" for n in range(10))]
    console = Console(width=width)
    with console.capture() as captured:
        console.print(render_table(Table("Methods", columns, [["Verb. 1S top-1", *figures]])))
    shown = captured.get()
    assert all(one.figure in shown and one.interval in shown for one in figures)
    assert shown.count("Verb. 1S top-1") == shown.count("Method ") == {40: 10, 80: 4, 200: 1}[width]
