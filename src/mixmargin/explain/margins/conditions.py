"""The steps that judge multipliers: each KKT condition, and primal against dual."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mixmargin.explain.exact import Number, Numbers, dot
from mixmargin.explain.margins.classes import Classes
from mixmargin.explain.margins.problem import Machine, is_free, multiplier_violations
from mixmargin.explain.margins.statement import HALF, W, X, image, penalised_norm, primal_objective
from mixmargin.explain.numerals import added, chain
from mixmargin.explain.page import Page, named, numbering
from mixmargin.svm.margins import margin_status

#: A user's multipliers that miss by no more than this were probably just rounded.
_ROUNDED = 5e-3


def status_column(status: Numbers, margins: Numbers) -> tuple[str, list[str]]:
    """Return where each point stands, in words."""
    words = {"outside": "outside the margin", "on_margin": "on the margin", "inside": "inside the margin"}
    return "status", np.where(
        margins == 0, "on the boundary", [words.get(name, name) for name in status]
    ).tolist()


def write_conditions(page: Page, machine: Machine) -> dict[str, Any]:
    """Tabulate each point against its margin, and go through the KKT conditions."""
    page.step("The KKT conditions")
    problem, alpha, margins = machine.problem, machine.alpha, machine.margins
    status, slack = margin_status(margins, 0), "" if problem.is_hard else r" + \xi_i"
    columns = [(r"$\alpha_i$", alpha), (f"$y_i f({X}_i)$", margins), (r"slack $\xi_i$", machine.slack)]
    products = [(rf"$\alpha_i (y_i f - 1{slack})$", alpha * machine.excess)]
    if not problem.is_hard:
        products.append((r"$(C - \alpha_i)\,\xi_i$", (problem.C - alpha) * machine.slack))
    page.table(
        numbering("point $i$", len(alpha)),
        *((heading, page.cells(values)) for heading, values in columns),
        status_column(status, margins),
        *((heading, page.cells(values)) for heading, values in products),
    )
    rules = _dual_rules(page, alpha, problem.y, problem.C, bias_column=problem.bias_column)
    if problem.is_hard:
        rules["margin"] = rf"Primal feasibility, $y_i f({X}_i) \ge 1$"
    else:
        rules["margin"] = (
            r"Complementary slackness, $(C - \alpha_i)\,\xi_i = 0$ (only $\alpha_i = C$ allows slack)"
        )
    rules["complementarity"] = rf"Complementary slackness, $\alpha_i (y_i f - 1{slack}) = 0$"
    page.say(
        rf"Stationarity, ${W} = \sum_i \alpha_i y_i {image(problem)}$"
        + ("" if problem.is_hard else r", and primal feasibility, $\xi_i = \max(0, 1 - y_i f)$")
        + ": true by construction."
    )
    broken = _judge(page, rules, machine.violations)
    if broken:
        page.say("The optimum meets every condition, so these multipliers are not optimal.")
        if not problem.bias_column and not Machine(replace(problem, bias_column=True), alpha).violations:
            page.say(
                "They do solve another problem: the bias-column form, which appends a 1 to each point and "
                "has no balance condition."
            )
    elif problem.check.psd:
        page.say("Every condition holds. The problem is convex, so that proves these multipliers optimal.")
    if len(idle := np.flatnonzero((margins == 1) & (alpha == 0))) and not broken:
        page.say(f"A point can lie on the margin without being a support vector: see {named('point', idle)}.")
    on_margin = np.flatnonzero(margins == 1)
    standing = {
        "functional_margins": margins,
        "slack": machine.slack,
        "status": status,
        "on_margin": on_margin,
    }
    optimal = not broken if broken or problem.check.psd else None
    return standing | _roles(alpha, problem.C) | {"broken": broken, "optimal": optimal}


def write_duality(page: Page, machine: Machine) -> dict[str, Any]:
    """Work out both objectives."""
    problem, half_norm = machine.problem, rf"{HALF} \times {page.factor(machine.penalised_norm)}"
    page.step("Primal and dual" if machine.violations else "Primal = dual")
    price = (
        "" if problem.is_hard else rf" + {page.given(problem.C)} \times {page.factor(machine.slack.sum())}"
    )
    page.show(
        chain(r"\text{primal}", primal_objective(problem), half_norm + price, page.both(machine.primal)),
        chain(
            r"\text{dual}",
            rf"\sum_i \alpha_i - {HALF}\,{penalised_norm(problem)}",
            f"{page.number(machine.alpha.sum())} - {half_norm}",
            page.both(machine.dual),
        ),
    )
    if machine.violations:
        page.say("At the optimum the two are equal, and both problems' constraints hold.")
    elif problem.check.psd:
        page.say(
            "No feasible dual value can exceed a feasible primal value. They meet, so neither can improve."
        )
    return {"primal": machine.primal, "dual": machine.dual}


def write_multipliers_alone(
    page: Page, alpha: Numbers, classes: Classes, C: Number, *, bias_column: bool
) -> dict[str, Any]:
    """Say what multipliers tell of their points, when the points themselves are not given."""
    page.step("What each multiplier tells")
    classes.introduce(page)
    is_soft, roles = math.isfinite(C), _roles(alpha, C)
    cases = [(alpha < 0) | (alpha > C), alpha == 0, alpha < C]
    kinds = ["out of bounds", "no support vector", "free support vector" if is_soft else "support vector"]
    meanings = ["none", r"$y f \ge 1$, $\xi = 0$", r"$y f = 1$, $\xi = 0$"]
    page.table(
        numbering("point $i$", len(alpha)),
        classes.column(),
        (r"$\alpha_i$", page.cells(alpha, page.given)),
        *([(r"$\mu_i = C - \alpha_i$", page.cells(roles["mu"], page.given))] if is_soft else []),
        ("role", np.select(cases, kinds, "support vector at $C$").tolist()),
        ("consequence", np.select(cases, meanings, r"$y f \le 1$, $\xi \ge 0$").tolist()),
    )
    if is_soft:
        page.say(
            r"$\mu_i$ is the multiplier of $\xi_i \ge 0$, and $\mu_i \xi_i = 0$. So only a point with "
            r"$\alpha_i = C$ can have slack. A point whose multiplier is at either bound may also "
            "lie exactly on the margin."
        )
    page.step("The dual's constraints")
    balance = dot(alpha, classes.signs)
    amounts = multiplier_violations(alpha, 0 if bias_column else balance, C)
    rules = _dual_rules(page, alpha, classes.signs, C, bias_column=bias_column)
    broken = _judge(page, rules, {name: amount for name, amount in amounts.items() if amount.any()})
    page.say("The other KKT conditions depend on the points, which were not given.")
    return {"alpha": alpha, "sum_alpha_y": balance, "broken": broken} | roles


def _roles(alpha: Numbers, C: Number) -> dict[str, Any]:
    groups = {"support": alpha > 0, "free": is_free(alpha, C), "at_bound": alpha == C}
    roles = {name: np.flatnonzero(rows) for name, rows in (groups | {"slack_forced_zero": alpha < C}).items()}
    return roles | ({"mu": C - alpha} if math.isfinite(C) else {})


def _dual_rules(page: Page, alpha: Numbers, y: Numbers, C: Number, *, bias_column: bool) -> dict[str, str]:
    rules = {"nonnegative": r"Dual feasibility, $\alpha_i \ge 0$"}
    if math.isfinite(C):
        rules["at_most_C"] = rf"Dual feasibility, $\alpha_i \le C = {page.given(C)}$"
    if not bias_column:
        terms = added(page.number(value) for value in alpha * y if value)
        rules["balance"] = (
            rf"Balance, $\sum_i \alpha_i y_i = 0$ (here ${chain(terms, page.number(dot(alpha, y)))}$)"
        )
    return rules


def _judge(page: Page, rules: dict[str, str], violations: dict[str, Numbers]) -> list[str]:
    """Say of each rule whether it holds, and return the names of those that do not."""
    for name, rule in rules.items():
        if name not in violations:
            page.say(f"{rule}: holds.")
        else:
            place = "" if name == "balance" else f" at {named('point', np.flatnonzero(violations[name]))}"
            page.say(f"{rule}: BROKEN{place}.")
    if violations and (worst := max(amount.max() for amount in violations.values())) <= _ROUNDED:
        page.say(
            f"Nothing is off by more than ${page.decimal(worst)}$, which rounded multipliers would explain."
        )
    return list(violations)
