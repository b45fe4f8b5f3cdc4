"""Kernel matrices on the card: the standard kernels, and their sums and products."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.svm.rows import median_row, sample_of
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.cuda.card import Card, download
from mixmargin.backends.cuda.lockstep import ask
from mixmargin.backends.cuda.svm import rounds, tiles
from mixmargin.backends.cuda.svm.operands import CardTable, Operands
from mixmargin.backends.cuda.svm.products import Products, multiply
from mixmargin.backends.cuda.svm.rows import upload_rows
from mixmargin.backends.formulas import EXPONENTIAL, STANDARD, Formula, fit_float32, formula_of
from mixmargin.backends.gram import Gram, Lists, ResidentGram
from mixmargin.backends.variables import Variables
from mixmargin.kernels import Kernel, Linear, Product, Scaled, Sum

#: The largest terms of an RBF exponent that split products, and float64 ones, may cancel.
_SPLIT_REACH, _DOUBLE_REACH = 1e5, 1e6
#: Shrinking repays its trips to the host above this many rows times (width + 64).
_SHRINKING_WORK = 3e7
#: A product with few targets is cut along its sources, until it has about this many targets in all.
_BUSY_TARGETS, _LEAST_SOURCES = 1 << 14, 1024
#: The most kernel values that are stored at once.
_STORED_VALUES = 1 << 27
#: The card's speed at kernel values, as a multiple of the host's.
_SPEED = 500


class Term(NamedTuple):
    """A weight times a product of standard kernels."""

    weight: float
    factors: tuple[Formula, ...]


def _terms(kernel: Kernel) -> list[Term]:
    if isinstance(kernel, Sum):
        return _terms(kernel.k1) + _terms(kernel.k2)
    if isinstance(kernel, Scaled):
        return [Term(kernel.factor * weight, factors) for weight, factors in _terms(kernel.kernel)]
    if isinstance(kernel, Product):
        return [Term(a * b, f + g) for a, f in _terms(kernel.k1) for b, g in _terms(kernel.k2)]
    if type(kernel) not in STANDARD:
        raise ValueError(
            f"{kernel!r} is computed by its own Python code, which has no GPU path; use device='cpu'"
        )
    return [Term(1.0, (formula_of(kernel),))]


class CardTables:
    """`Tables` on the card."""

    def __init__(self, Z: Matrix, card: Card, *, shift_linear: bool = False) -> None:
        self._Z, self._card, self._shift_linear = upload_rows(Z, card), card, shift_linear
        self._laid_out: dict[bool, CardTable] = {}

    def gram(self, kernel: Kernel, X: Matrix | None = None) -> Gram:
        """Return the matrix of `kernel` between X and Z, or among the rows of Z."""
        terms = _terms(kernel)
        is_radial = all(factor.profile == EXPONENTIAL for term in terms for factor in term.factors)
        centred = is_radial or (isinstance(kernel, Linear) and self._shift_linear)
        X = None if X is None else upload_rows(X, self._card)
        return CardGram(self, X, terms, centred=centred)

    def normal(self, rows: Integers, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return w for the linear kernel's matrix, and the origin of the rows that it combines."""
        z = self.laid_out(self._shift_linear)
        w = self._card.upload(np.bincount(rows, coefficients, len(z.values))) @ z.values
        return download(w[: z.n_columns]), z.centre

    def laid_out(self, centred: bool) -> CardTable:
        """Return Z as the tiles read it."""
        if centred not in self._laid_out:
            Z = self._Z
            centre = median_row(download(sample_of(Z))) if centred else np.zeros(Z.shape[1])
            self._laid_out[centred] = CardTable(Z, centre, self._card)
        return self._laid_out[centred]


class CardGram(ResidentGram):
    """A sum of terms between the rows X, or else Z, and Z."""

    most_held = 2048

    def __init__(self, tables: CardTables, X: Tensor | None, terms: list[Term], *, centred: bool) -> None:
        self._tables, self._X, self._terms = tables, X, terms
        z = tables.laid_out(centred)
        rates = [f.scale for term in terms for f in term.factors if f.profile == EXPONENTIAL]
        self._reach = max(rates) * z.largest_norm if rates else 0.0
        self._can_sharpen = bool(rates)
        self.cost, self.least_shrunk = (z.width + 12) / _SPEED, int(_SHRINKING_WORK / (z.width + 64))
        if self._reach <= _DOUBLE_REACH:
            self._use(z, tiles.DOUBLE)
        else:
            self._use(tables.laid_out(False), tiles.DIRECT)

    def _use(self, z: CardTable, mode: int) -> None:
        x = z if self._X is None else CardTable(self._X, z.centre, z.card)
        per_dot = z.unit**-2 if mode == tiles.SPLIT else 1.0
        form, numbers = [], []
        for weight, factors in self._terms:
            for count, factor in enumerate(factors, 1):
                form += [factor.profile, factor.degree, int(count == len(factors))]
                numbers += [factor.scale * per_dot, factor.shift, weight]
        self._card, self._numbers = z.card, np.array(numbers)
        self._operands = Operands(x, z, tuple(form), mode)
        self.dtype = np.float32 if mode == tiles.SPLIT else np.float64

    def error_scales(self) -> Floats:
        """Combine those of the factors."""
        _, z, _, mode = self._operands
        norms, roundings, near = z.squared_norms, 1.0, -1.0 if mode == tiles.DIRECT else math.inf
        if mode == tiles.SPLIT:
            # The low parts of a short row underflow, and the tensor cores truncate each partial sum.
            norms, roundings = norms + z.largest_norm * 2.0**-30, 2 + z.width / 32
        with np.errstate(over="ignore", invalid="ignore"):
            squares = sum(
                weight
                * len(factors)
                * math.prod(f._replace(near=near).error_scales(norms) for f in factors) ** 2
                for weight, factors in self._terms
            )
            return np.sqrt(roundings * squares)

    def rounded(self) -> Gram:
        """Go to split products unless they would overflow, underflow or cancel."""
        x, z, _, _ = self._operands
        if (
            x is not z
            or self._reach > _SPLIT_REACH
            or not fit_float32(z.largest_norm, self.scales.max() ** 2)
        ):
            return self
        twin = self._twin()
        twin._use(z, tiles.SPLIT)
        return twin

    def sharpened(self) -> Gram:
        """Take distances from differences of the rows as they were given."""
        if not self._can_sharpen or self._operands.mode == tiles.DIRECT:
            return self
        twin = self._twin()
        twin._use(self._tables.laid_out(False), tiles.DIRECT)
        return twin

    def block(self, targets: Integers, sources: Integers) -> Floats:
        """Compute the values on the card, and fetch them."""
        return download(self._block(targets, sources))

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Return K[targets, sources] @ coefficients without storing K."""
        if len(targets) == 0 or len(sources) == 0:
            return np.zeros(len(targets))
        step = max(_LEAST_SOURCES, len(sources) * len(targets) // _BUSY_TARGETS)
        cuts = np.append(np.arange(0, len(sources), step), len(sources))
        copies = Lists(np.tile(targets, len(cuts) - 1), len(targets) * np.arange(len(cuts)))
        return (
            self._multiply(copies, Lists(sources, cuts), coefficients).reshape(-1, len(targets)).sum(axis=0)
        )

    def multiply_each(self, targets: Lists, sources: Lists, coefficients: Floats) -> Floats:
        """Take all the products in one launch."""
        if len(targets.starts) == 2 or len(targets.rows) == 0 or len(sources.rows) == 0:
            return self.multiply(targets.rows, sources.rows, coefficients)
        return self._multiply(targets, sources, coefficients)

    def multiply_many(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Return K[targets, sources] @ coefficients for several columns of them."""
        whole, columns = Lists(sources, np.array([0, len(sources)])), np.arange(coefficients.shape[1])
        return self.multiply_into(targets, whole, coefficients.T, columns[None])

    def multiply_into(
        self, targets: Integers, sources: Lists, coefficients: Floats, columns: Integers
    ) -> Floats:
        """Store bands of K on the card, and multiply and add up there."""
        card, n_sources = self._card, len(sources.rows)
        sums = card.zeros((int(columns.max(initial=-1)) + 1, len(targets)))
        if n_sources and sums.numel():
            weights, places = card.join([coefficients], torch.float64), card.join([columns], torch.int64)
            for band in spans(len(targets), max(1, _STORED_VALUES // n_sources)):
                K = self._block(targets[band], sources.rows).double().T
                for own, (start, stop) in zip(places, pairwise(sources.starts.tolist()), strict=True):
                    # No place comes twice in a call, so the order of the additions is fixed.
                    sums[:, band].index_add_(0, own, weights[:, start:stop] @ K[start:stop])
        return download(sums).T

    def descend(self, rows: Integers, variables: Variables, goal: float, max_steps: int) -> tuple[int, float]:
        """Take rounds on the card, together with any other problems that are waiting to."""
        whole = Lists(rows, np.array([0, len(rows)]))
        [steps], [travel] = self._descend(whole, variables, np.array([goal]), np.array([max_steps]))
        return int(steps), math.sqrt(travel) * float(self.scales[rows].max())

    def hold(self, rows: Integers, starts: Integers) -> "CardStack":
        """Return the problems on these lists of rows, for descent on all of them at once."""
        return CardStack(self._descend, Lists(rows, starts))

    def _descend(self, lists: Lists, variables: Variables, goals: Floats, max_steps: Integers) -> Floats:
        shared = self._operands, int(variables.groups.max()) + 1
        descent = rounds.Descent(self._numbers, lists, variables, goals, max_steps)
        return ask(rounds.descend, shared, descent)

    def _multiply(self, targets: Lists, sources: Lists, coefficients: Floats) -> Floats:
        return ask(multiply, self._operands, Products(self._numbers, targets, sources, coefficients))

    def _block(self, targets: Integers, sources: Integers) -> Tensor:
        card = self._card
        out = card.empty((1, len(targets), len(sources)), self._operands.dtype)
        job = card.upload(np.array([[0, len(targets), 0, len(sources)]], np.int32))
        indices = card.join([targets], torch.int32), card.join([sources], torch.int32)
        self._operands.store_blocks(card.upload(self._numbers), job, *indices, out)
        return out[0]


class CardStack(NamedTuple):
    """A stack of small problems. Nothing of their matrices is kept between calls."""

    take_rounds: Callable[[Lists, Variables, Floats, Integers], Floats]
    lists: Lists

    def descend(self, variables: Variables, goals: Floats, max_steps: Integers) -> tuple[Integers, Floats]:
        """Return the steps and the change in beta. The variables may pose all the lists several times."""
        rows, starts = self.lists
        copies, before = len(variables.scores) // len(rows), variables.coefficients.copy()
        lists = Lists(np.tile(rows, copies), np.append(0, np.tile(np.diff(starts), copies).cumsum()))
        steps, _ = self.take_rounds(lists, variables, goals, max_steps)
        return steps.astype(np.int64), variables.coefficients - before
