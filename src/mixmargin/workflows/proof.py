"""An estimator's diagnostics or certificate, in plain words."""

import math
from typing import Any, NamedTuple

from mixmargin.prepare.model import inner_model
from mixmargin.prepare.wording import counted, listed
from mixmargin.workflows.summary import Section

_HEADING = "Did the fit converge?"


class Proof(NamedTuple):
    """The evidence as a section and as data, and the cautions that it calls for."""

    section: Section
    facts: dict[str, Any]
    cautions: list[str]


def proof_of(estimator: Any) -> Proof:
    """Return the evidence that a fitted estimator carries. A search or a detector has its inner model's."""
    estimator = inner_model(estimator)
    if hasattr(estimator, "certificate_"):
        return _of_svm(estimator.certificate_)
    if hasattr(estimator, "inertia_"):
        return _of_kmeans(estimator)
    if hasattr(estimator, "diagnostics_"):
        return _of_mixture(estimator.diagnostics_)
    return Proof(Section(_HEADING, ["Unknown: a LIBSVM file does not record it."]), {"converged": None}, [])


def _proof(converged: bool, sentences: list[str], facts: dict[str, Any], *cautions: str) -> Proof:
    unfinished = [] if converged else ["The fit did not converge, so a better model exists than this one."]
    return Proof(Section(_HEADING, sentences), {"converged": converged} | facts, [*unfinished, *cautions])


def _of_svm(certificate: Any) -> Proof:
    if not certificate.converged:
        verdict = "No: the solver stopped before it met its tolerance."
    elif certificate.claim == "KKT point":
        verdict = (
            "Yes, it converged, to a point that no small change improves. With this kernel others may exist."
        )
    else:
        bound = max(certificate.relative_gap, 1e-12)
        verdict = f"Yes, it converged: no model with these settings fits better by more than {_part(bound)}."
    whose = f" (worst of {len(certificate.pairs)} pairs of classes)" if certificate.pairs else ""
    figures = (
        f"Certificate{whose}: primal {certificate.primal:.8g}, dual {certificate.dual:.8g}, "
        f"gap {certificate.gap:.2g}, worst KKT violation {certificate.kkt_violation:.2g}."
    )
    names = ("primal", "dual", "gap", "relative_gap", "kkt_violation", "converged", "claim")
    facts = {"certificate": {name: getattr(certificate, name) for name in names}}
    return _proof(certificate.converged, [verdict, figures], facts)


def _part(fraction: float) -> str:
    """Write an upper bound as ``1 part in 10,000``."""
    return f"1 part in {10 ** max(math.floor(-math.log10(fraction)), 0):,}"


def _of_mixture(diagnostics: Any) -> Proof:
    steps = counted(len(diagnostics.history), "step")
    if diagnostics.converged:
        sentences = ["Yes, it converged."]
    elif diagnostics.stop_reason == "no rule":
        sentences = ["No stop rule has judged these parameters: they were given, or updated step by step."]
    else:
        sentences = [f"No: it reached its limit after {steps}."]
    if math.isfinite(diagnostics.remaining_gain):
        gain = f"about {diagnostics.remaining_gain:.1g}" if diagnostics.remaining_gain else "nothing"
        sentences.append(f"More steps would add {gain} to the log-likelihood per row.")
    cautions = []
    if diagnostics.collapsed:
        cautions.append(
            "Some components have shrunk onto a repeated value or a few rows, and are piles of equal "
            f"values rather than groups with a spread: {listed(map(str, diagnostics.collapsed))}."
        )
    else:
        sentences.append("No component has collapsed onto a few rows or a repeated value.")
    names = ("converged", "stop_reason", "remaining_gain", "collapsed")
    facts = {"diagnostics": {name: getattr(diagnostics, name) for name in names}}
    return _proof(diagnostics.converged, sentences, facts, *cautions)


def _of_kmeans(kmeans: Any) -> Proof:
    diagnostics, steps = kmeans.diagnostics_, counted(kmeans.n_iter_, "step")
    verdict = (
        f"Yes, it converged, after {steps}." if diagnostics.converged else f"No: it stopped after {steps}."
    )
    gain = (
        f"The distortion is {kmeans.inertia_:.6g}; another step would save {diagnostics.remaining_gain:.2%}."
    )
    facts = {"diagnostics": {"stop_reason": diagnostics.stop_reason, "distortion": kmeans.inertia_}}
    return _proof(diagnostics.converged, [verdict, gain], facts)
