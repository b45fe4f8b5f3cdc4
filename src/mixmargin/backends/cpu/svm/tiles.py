"""Kernel values in cache-sized tiles: dot products, the kernel's profile and the weighted sum, fused.

For target rows x and source rows z, each standard kernel is a profile of one number,

    t = scale * (x.z + h(x) + h(z)) + shift,

where h(x) = -|x|^2 / 2 for the RBF kernel and 0 for the others. Sources are few, and are transposed
into *panels* whose lanes run along rows. Targets are streamed past them six at a time, by index and
in their own layout, so a shrunken set of rows costs no copy. Sparse sources fill only the panel rows
(*slots*) of the columns that they use; slot 0 holds zeros and stands for all other columns.

The sum in t loses a factor ``scale * |h(x)|`` of precision. A target for which that exceeds the
formula's `near` is subtracted from the sources instead; a far source matters only to a far target.

A target's result does not depend on which other targets share the call.
"""

import math
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import Vector, compiled, fma, inlined, item, load_wide, splat, store
from mixmargin.backends.formulas import EXPONENTIAL, TANH

#: Targets that share each load of a panel: their sums fill the registers.
TARGETS_PER_TILE = 6

_NEAR, _FAR, _WEIGHTS = range(3)


@inlined
def _profile(t: Vector, profile: int, degree: int) -> Vector:
    if profile == EXPONENTIAL:
        return simd.exp2(t)
    if profile == TANH:
        decay = simd.exp2(abs(t) * (-2 * simd.LOG2_E))
        size = (1 - decay) / (1 + decay)
        # That quotient cancels near zero, where three terms of the series are exact.
        square = t * t
        series = fma(t * square, fma(square, 2 / 15, -1 / 3), t)
        return simd.where(square < 2.5e-5, series, simd.where(t < 0, -size, size))
    power = splat(t, 1)
    for _ in range(degree):
        power *= t
    return power


@inlined
def _pack(z: Any, sources: Integers, panels: Floats, slot_of: Integers) -> int:
    """Transpose the sources into panels, and return the slots in use. Spare lanes repeat the last source."""
    values, columns, starts, _, width = z
    lanes = panels.shape[2]
    n_panels, zeros = (len(sources) + lanes - 1) // lanes, splat(load_wide(panels, 0), 0)
    depth = 1 if len(starts) else width
    for each in range(n_panels):
        store(panels, (each, 0, 0), zeros)
    for j in range(n_panels * lanes):
        row, panel, lane = sources[min(j, len(sources) - 1)], np.uint64(j // lanes), np.uint64(j % lanes)
        if len(starts) == 0:
            for column in range(width):
                panels[panel, column, lane] = item(values, row * width + column)
            continue
        for entry in range(starts[row], starts[row + 1]):
            if slot_of[columns[entry]] == 0:
                slot_of[columns[entry]] = depth
                for other in range(n_panels):
                    store(panels, (other, depth, 0), zeros)
                depth += 1
            panels[panel, slot_of[columns[entry]], lane] = values[entry]
    return depth


@inlined
def _dense_dots(x: Any, targets: Integers, first: int, panels: Floats, n_panels: int, tile: Floats) -> None:
    """Write x.z + h(x) for six targets. A short last group repeats its last row."""
    values, _, _, halves, width = x
    lanes, last = simd.WIDE_BYTES // values.itemsize, len(targets) - 1
    r0, r1 = item(targets, first), item(targets, min(first + 1, last))
    r2, r3 = item(targets, min(first + 2, last)), item(targets, min(first + 3, last))
    r4, r5 = item(targets, min(first + 4, last)), item(targets, min(first + 5, last))
    for panel in range(n_panels):
        at = panel * panels.shape[1] * lanes
        z = load_wide(panels, at)
        s0, s1, s2 = splat(z, item(halves, r0)), splat(z, item(halves, r1)), splat(z, item(halves, r2))
        s3, s4, s5 = splat(z, item(halves, r3)), splat(z, item(halves, r4)), splat(z, item(halves, r5))
        for column in range(width):
            z = load_wide(panels, at + column * lanes)
            s0 = fma(item(values, r0 * width + column), z, s0)
            s1 = fma(item(values, r1 * width + column), z, s1)
            s2 = fma(item(values, r2 * width + column), z, s2)
            s3 = fma(item(values, r3 * width + column), z, s3)
            s4 = fma(item(values, r4 * width + column), z, s4)
            s5 = fma(item(values, r5 * width + column), z, s5)
        store(tile, (0, panel * lanes), s0)
        store(tile, (1, panel * lanes), s1)
        store(tile, (2, panel * lanes), s2)
        store(tile, (3, panel * lanes), s3)
        store(tile, (4, panel * lanes), s4)
        store(tile, (5, panel * lanes), s5)


@inlined
def _sparse_dots(
    x: Any, row: int, panels: Floats, n_panels: int, slot_of: Integers, tile: Floats, to: int
) -> None:
    """Write x.z + h(x) for one target."""
    values, columns, starts, halves, _ = x
    lanes = simd.WIDE_BYTES // values.itemsize
    for panel in range(n_panels):
        at = panel * panels.shape[1] * lanes
        dots = splat(load_wide(panels, at), item(halves, row))
        for entry in range(item(starts, row), item(starts, row + 1)):
            z = load_wide(panels, at + item(slot_of, item(columns, entry)) * lanes)
            dots = fma(item(values, entry), z, dots)
        store(tile, (to, panel * lanes), dots)


@inlined
def _distances(x: Any, row: int, scratch: Any, n_panels: int, depth: int, to: int) -> None:
    """Write -|x - z|^2 / 2 for one target, from the differences."""
    values, columns, starts, _, width = x
    panels, tile, _, slot_of, by_slot = scratch
    elsewhere = 0.0
    for slot in range(depth):
        by_slot[slot] = 0 if len(starts) else item(values, row * width + slot)
    for entry in range(starts[row], starts[row + 1]) if len(starts) else range(0):
        if slot_of[columns[entry]] == 0:
            elsewhere += values[entry] * values[entry]
        else:
            by_slot[slot_of[columns[entry]]] = values[entry]
    for panel in range(n_panels):
        squares = splat(load_wide(panels, 0), elsewhere)
        for slot in range(depth):
            difference = load_wide(panels, (panel, slot, 0)) - item(by_slot, slot)
            squares = fma(difference, difference, squares)
        store(tile, (to, panel * panels.shape[2]), squares * -0.5)


@compiled
def sweep(
    x: Any,
    targets: Integers,
    z: Any,
    sources: Integers,
    formula: Any,
    scratch: Any,
    coefficients: Floats,
    sums: Floats,
    block: Floats,
) -> None:
    """Add K[targets, sources] @ coefficients to `sums` or, given no coefficients, write K to `block`.

    `x` and `z` are `Rows`, both dense or both sparse. `block` is padded to whole panels.
    """
    _, z_columns, z_starts, z_halves, _ = z
    _, _, x_starts, x_halves, _ = x
    profile, scale, shift, degree, near = formula
    panels, tile, per_source, slot_of, _ = scratch
    lanes, chunk = simd.WIDE_BYTES // tile.itemsize, tile.shape[1]

    # A power of two changes no digit, and brings any coefficients into the range of float32.
    largest = 0.0
    for j in range(len(coefficients)):
        largest = max(largest, abs(coefficients[j]))
    unit = math.ldexp(1.0, math.frexp(largest)[1])

    for begin in range(0, len(sources), chunk):
        some = sources[begin : begin + chunk]
        n_panels = (len(some) + lanes - 1) // lanes
        depth = _pack(z, some, panels, slot_of)
        for j in range(n_panels * lanes):
            per_source[_NEAR, j] = scale * z_halves[some[min(j, len(some) - 1)]] + shift
            per_source[_FAR, j] = shift
            per_source[_WEIGHTS, j] = (
                coefficients[begin + j] / unit if j < min(len(some), len(coefficients)) else 0.0
            )

        for first in range(0, len(targets), TARGETS_PER_TILE):
            if len(x_starts) == 0:
                _dense_dots(x, targets, first, panels, n_panels, tile)
            for k in range(min(TARGETS_PER_TILE, len(targets) - first)):
                row, shifts = item(targets, first + k), _NEAR
                if not scale * item(x_halves, row) >= -near:
                    _distances(x, row, scratch, n_panels, depth, k)
                    shifts = _FAR
                elif len(x_starts):
                    _sparse_dots(x, row, panels, n_panels, slot_of, tile, k)
                weighted = splat(load_wide(tile, 0), 0)
                for lane in range(0, n_panels * lanes, lanes):
                    t = fma(load_wide(tile, (k, lane)), scale, load_wide(per_source, (shifts, lane)))
                    values = _profile(t, profile, degree)
                    if len(coefficients):
                        weighted = fma(values, load_wide(per_source, (_WEIGHTS, lane)), weighted)
                    else:
                        store(block, (first + k, begin + lane), values)
                if len(coefficients):
                    sums[first + k] += simd.total(weighted) * unit

        for j in range(len(some) if len(z_starts) else 0):
            for entry in range(z_starts[some[j]], z_starts[some[j] + 1]):
                slot_of[z_columns[entry]] = 0
