"""Compile the kernels for cards that need not be here, with the constants of the real launches.

    python -m tests.cuda.compile_kernels 80 89 90

The numbers are compute capabilities. The interpreter must be off: it accepts code that the compiler does not.
"""

import argparse
import itertools
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

from mixmargin.backends.cuda import card as cards
from mixmargin.backends.cuda import duplicates, feed, sums
from mixmargin.backends.cuda.kmeans import nearest
from mixmargin.backends.cuda.mixture import densities, shares
from mixmargin.backends.cuda.mixture.expansion import Expansion
from mixmargin.backends.cuda.screen import Screen
from mixmargin.backends.cuda.svm import grams, rounds
from mixmargin.backends.variables import Variables
from mixmargin.kernels import RBF, Linear, Polynomial, Sigmoid

#: What a program may have on the cards with the least: those of capability 8.6, 8.9 and 12.0.
SHARED_BYTES = 99 << 10
#: Columns and components. Between them they reach every tile, and the first those with the most memory.
SIZES = [(128, 300), (64, 32), (48, 32), (30, 5), (16, 32), (2, 8), (1, 1)]
FORMS = [RBF(0.3) * Polynomial(2) + Sigmoid(), RBF(0.1), Linear()]
WIDTHS = [784, 64, 32, 16]


def launch_mixtures(card, d, K, dtype, weighted):
    X, means, log_peaks = torch.rand(256, d, dtype=dtype), card.zeros((K, d)), card.zeros(K)
    weights, labels = card.zeros(256) if weighted else None, card.zeros(256, torch.int32)
    rows, tile = feed.Feed(X, None, card), shares.blank_tile(X, K)
    marks = torch.ones_like(tile, dtype=torch.bool) if d > sums.NARROW else None
    duplicates.group_rows(X[:1])
    nearest.nearest(X, means, Screen(rows, squares=False))
    nearest.distances(X, means)
    nearest.errors(X, means, labels)
    shares.weigh(tile, weights, len(X), marks)
    shares.score(tile, len(X), responsibilities=True)
    for full, W in enumerate([means, card.zeros((K, d, d))]):
        densities.choose(log_peaks, means, W).fill(X, tile)
        sums.add_groups(X, sums.Groups.by_share(tile, marks), means, sums.blank_sums(means, full=full))
    sums.add_groups(X, sums.Groups.by_label(labels, weights, K), means, sums.blank_sums(means, full=False))
    screen, expansion = Screen(rows, squares=True), Expansion(log_peaks, means, means)
    screen.aim(means, means, log_peaks)
    screen.label(X, shares.CUTOFF)
    expansion.fill(X, tile)
    expansion.add(X, tile, sums.blank_sums(means, full=False))


def launch_svms(card, form, width, n_groups, n_variables, n_precisions=3):
    gram = grams.CardTables(np.eye(64, width), card).gram(form)
    numbers, zeros = np.arange(n_variables), np.zeros(n_variables)
    variables = Variables(zeros, zeros, zeros, zeros, np.uint8(numbers % n_groups))
    for precision in [gram.rounded(), gram, gram.sharpened()][:n_precisions]:
        precision.descend(numbers % 64, variables, 1.0, 1)


def launch_each_once(card):
    launch_mixtures(card, *SIZES[0], torch.float64, weighted=True)
    X, means = card.zeros((256, 64)), card.zeros((2, 64))
    densities.choose(card.zeros(2), means, card.zeros((2, 64, 64))).fill(X, shares.blank_tile(X, 2))
    nearest.nearest(X[:, :2], means[:, :2], None)
    launch_svms(card, FORMS[1], WIDTHS[0], 2, 64, n_precisions=1)
    compound = grams.CardTables(np.eye(2), card).gram(FORMS[0])
    for gram in compound, compound.sharpened():
        gram.block(np.arange(2), np.arange(2))


def launch_all(card):
    for size, dtype in itertools.product(SIZES, [torch.float64, torch.float32]):
        launch_mixtures(card, *size, dtype, weighted=dtype is torch.float64)
    for form, width in itertools.product(FORMS, WIDTHS):
        launch_svms(card, form, width, 1 + (width == 32), 20_000 if form is FORMS[1] else 64)


def compile_for(capability, launch):
    """Return the programs that `launch` asks for. None is run, and the tensors lie on the host."""
    target, programs = GPUTarget("cuda", capability, 32), {}
    driver = {"get_current_device": lambda: capability, "get_current_stream": lambda _: 0}
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: target, **driver))

    def compile_only(function, *arguments, warmup, **options):
        program = run(function, *arguments, warmup=True, **options)
        programs[program.hash] = program

    run = triton.JITFunction.run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(triton.JITFunction, "run", compile_only)
        for module in cards, feed:
            patch.setattr(module, "INTERPRETED", True)
        patch.setattr(nearest, "WORTH_SCREENING", 0)
        patch.setattr(rounds, "_repeat_while_any", lambda take_round, _: take_round())
        launch(cards.Card(1))
    return list(programs.values())


def registers_and_spills(program):
    (binary,) = (path for name, path in program.metadata_group.items() if name.endswith(".cubin"))
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary], text=True)
    return re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capabilities", type=int, nargs="+")
    parser.add_argument("--quick", action="store_true", help="each kernel at its largest tiles only")
    options, too_large = parser.parse_args(), 0
    for capability in options.capabilities:
        for program in compile_for(capability, launch_each_once if options.quick else launch_all):
            (registers, spills), shared = registers_and_spills(program), program.metadata.shared
            too_large += shared > SHARED_BYTES
            print(  # noqa: T201
                f"sm_{capability} {program.name} {list(program.src.constants.values())}: "
                f"{shared} bytes shared, {registers} registers, {spills} bytes spilled"
            )
    return f"{too_large} programs need over {SHARED_BYTES} bytes of shared memory" if too_large else 0


if __name__ == "__main__":
    raise SystemExit(main())
