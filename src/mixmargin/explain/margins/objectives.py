"""Comparing given lines by the soft-margin objective."""

from itertools import combinations
from typing import Any

import numpy as np

from mixmargin.explain.exact import Number, Numbers
from mixmargin.explain.margins.statement import HALF, NORM
from mixmargin.explain.numerals import coordinates
from mixmargin.explain.page import Page, named


def write_objectives(page: Page, results: list[dict[str, Any]], costs: list[Number]) -> dict[str, Any]:
    """Price each line at each C, and find where each pair breaks even."""
    page.step("The soft-margin objective")
    fixed, rates = (
        np.array([result[name] for result in results]) for name in ("half_squared_norm", "total_slack")
    )
    symbols = coordinates(len(results), "J")
    page.say(
        rf"The objective $J = {HALF}\,{NORM}^2 + C \sum_i \xi_i$ trades a wide margin "
        "against slack. Lower is better."
    )
    page.show(*(
        f"{symbol} = {page.combination([(cost, ''), (rate, 'C')], page.given)}"
        for symbol, cost, rate in zip(symbols, fixed, rates, strict=True)
    ))  # fmt: skip
    values: dict[str, Any] = {}
    if costs:
        table = np.array([fixed + C * rates for C in costs])
        best = [named("line", np.flatnonzero(row == row.min())) for row in table]
        page.table(
            ("$C$", page.cells(costs, page.given)),
            *(
                (f"${symbol}$", page.cells(column, page.given))
                for symbol, column in zip(symbols, table.T, strict=True)
            ),
            *([("best", best)] if len(results) > 1 else []),
        )
        values = {"primal": table.squeeze()[()], "primal_by_C": table, "winner_by_C": table.argmin(axis=1)}
    evens = [_write_break_even(page, fixed, rates, pair) for pair in combinations(range(len(results)), 2)]
    return values | ({"break_even_C": evens[0] if len(evens) == 1 else evens} if evens else {})


def _write_break_even(page: Page, fixed: Numbers, rates: Numbers, pair: tuple[int, int]) -> Number | None:
    wide, narrow = sorted(pair, key=lambda k: (fixed[k], rates[k]))
    saving, extra = fixed[narrow] - fixed[wide], rates[wide] - rates[narrow]
    if extra <= 0:
        verdict = "ties with" if saving == extra == 0 else "beats"
        page.say(f"Line {wide + 1} {verdict} line {narrow + 1} at every $C$, so no single $C$ breaks even.")
        return None
    top, bottom = (
        f"{page.given(a)} - {page.given(b)}" for a, b in (fixed[[narrow, wide]], rates[[wide, narrow]])
    )
    page.say(f"Lines {pair[0] + 1} and {pair[1] + 1} break even where their objectives are equal:")
    page.show(rf"C = \frac{{{top}}}{{{bottom}}} = {page.both(saving / extra)}")
    page.say(
        f"Below that, line {wide + 1} wins by its wider margin. Above it, line {narrow + 1} "
        "wins by having less slack."
    )
    return saving / extra
