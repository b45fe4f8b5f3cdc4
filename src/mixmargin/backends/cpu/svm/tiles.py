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
from mixmargin.backends.cpu.simd import (
    Vector,
    compiled,
    fma,
    inlined,
    item,
    keep_compact,
    load_wide,
    splat,
    store,
)
from mixmargin.backends.formulas import EXPONENTIAL, TANH

#: Targets that share each load of a panel: their sums fill the registers.
TARGETS_PER_TILE = 6

#: Columns that are transposed together, so that the lines which they fill stay in the first-level cache.
_PACKED_COLUMNS = 16

#: The rows of a scratch that hold a number for each source.
_NEAR, _FAR, _WEIGHTS, _MIRRORED, PER_SOURCE = range(5)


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
def pack(z: Any, sources: Integers, formula: Any, scratch: Any) -> int:
    """Transpose the sources into panels, and return the slots in use. Spare lanes repeat the last source."""
    keep_compact()
    values, columns, starts, halves, width = z
    _, scale, shift, _, _ = formula
    panels, _, per_source, slot_of, _ = scratch
    lanes, last = simd.WIDE_BYTES // values.itemsize, len(sources) - 1
    n_panels, zeros = last // lanes + 1, splat(load_wide(panels, 0), 0)
    depth = 1 if len(starts) else width
    for panel in range(n_panels):
        store(panels, (panel, 0, 0), zeros)
        for first in range(0, 0 if len(starts) else width, _PACKED_COLUMNS):
            for lane in range(lanes):
                row = item(sources, min(panel * lanes + lane, last))
                for column in range(first, min(first + _PACKED_COLUMNS, width)):
                    panels[panel, np.uint64(column), lane] = item(values, row * width + column)
    for j in range(n_panels * lanes):
        row = item(sources, min(j, last))
        per_source[_NEAR, j], per_source[_FAR, j] = scale * item(halves, row) + shift, shift
        for entry in range(starts[row], starts[row + 1]) if len(starts) else range(0):
            if slot_of[columns[entry]] == 0:
                slot_of[columns[entry]] = depth
                for other in range(n_panels):
                    store(panels, (other, depth, 0), zeros)
                depth += 1
            panels[np.uint64(j // lanes), slot_of[columns[entry]], np.uint64(j % lanes)] = values[entry]
    return depth


@inlined
def unpack(z: Any, sources: Integers, scratch: Any) -> None:
    """Free the slots that sparse sources took."""
    _, columns, starts, _, _ = z
    for j in range(len(sources) if len(starts) else 0):
        for entry in range(starts[sources[j]], starts[sources[j] + 1]):
            scratch[3][columns[entry]] = 0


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
def _single_dots(x: Any, row: int, scratch: Any, n_panels: int, to: int) -> None:
    """Write x.z + h(x) for one target."""
    values, columns, starts, halves, width = x
    panels, tile, _, slot_of, _ = scratch
    lanes = simd.WIDE_BYTES // values.itemsize
    for panel in range(n_panels):
        at = panel * panels.shape[1] * lanes
        dots = splat(load_wide(panels, at), item(halves, row))
        if len(starts):
            for entry in range(item(starts, row), item(starts, row + 1)):
                z = load_wide(panels, at + item(slot_of, item(columns, entry)) * lanes)
                dots = fma(item(values, entry), z, dots)
        else:
            for column in range(width):
                dots = fma(item(values, row * width + column), load_wide(panels, at + column * lanes), dots)
        store(tile, (to, panel * lanes), dots)


@inlined
def _distances(x: Any, row: int, scratch: Any, n_panels: int, depth: int, to: int) -> None:
    """Write -|x - z|^2 / 2 for one target, from the differences."""
    keep_compact()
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


@inlined
def _arguments(
    x: Any, targets: Integers, k: int, formula: Any, scratch: Any, n_panels: int, depth: int
) -> int:
    """Put target k's sums in the tile, after those before it. Return the row of the shifts they need."""
    _, _, starts, halves, _ = x
    _, scale, _, _, near = formula
    row, to = item(targets, k), k % TARGETS_PER_TILE
    is_single = len(starts) > 0 or (to == 0 and k == len(targets) - 1)
    if to == 0 and not is_single:
        _dense_dots(x, targets, k, scratch[0], n_panels, scratch[1])
    if not scale * item(halves, row) >= -near:
        _distances(x, row, scratch, n_panels, depth, to)
        return _FAR
    if is_single:
        _single_dots(x, row, scratch, n_panels, to)
    return _NEAR


@inlined
def _values(formula: Any, scratch: Any, to: int, shifts: int, lane: int) -> Vector:
    profile, scale, _, degree, _ = formula
    t = fma(load_wide(scratch[1], (to, lane)), scale, load_wide(scratch[2], (shifts, lane)))
    return _profile(t, profile, degree)


@inlined
def write_rows(
    x: Any,
    targets: Integers,
    formula: Any,
    scratch: Any,
    side: int,
    depth: int,
    out: Floats,
    at: int,
    stride: int,
) -> None:
    """Write the targets' values with `side` packed sources, in rows `stride` apart from ``out[at]`` on."""
    lanes = simd.WIDE_BYTES // out.itemsize
    for k in range(len(targets)):
        shifts = _arguments(x, targets, k, formula, scratch, side // lanes, depth)
        for lane in range(0, side, lanes):
            store(out, at + k * stride + lane, _values(formula, scratch, k % TARGETS_PER_TILE, shifts, lane))


@inlined
def write_diagonal(formula: Any, scratch: Any, side: int, depth: int, out: Floats) -> None:
    """Write each packed source's value with itself."""
    profile, scale, shift, degree, _ = formula
    lanes = simd.WIDE_BYTES // out.itemsize
    for lane in range(0, side, lanes):
        squares = splat(load_wide(out, 0), 0)
        for slot in range(0 if profile == EXPONENTIAL else depth):
            z = load_wide(scratch[0], (lane // lanes, slot, 0))
            squares = fma(z, z, squares)
        store(out, lane, _profile(fma(squares, scale, shift), profile, degree))


@compiled
def sweep(
    tables: tuple[Any, Any],
    all_targets: Integers,
    all_sources: Integers,
    jobs: Integers,
    formula: Any,
    scratch: Any,
    coefficients: Floats,
    is_symmetric: bool,
    sums: Floats,
    block: Floats,
) -> None:
    """Add K[targets, sources] @ coefficients to `sums` or, given no coefficients, write K to `block`.

    Each row of `jobs` gives the start and end of some targets, and then of their sources. The `tables`
    are `Rows`, both dense or both sparse. `block` is padded to whole panels.

    If the product `is_symmetric`, targets and sources are one list. Only the targets that do not come
    after a chunk of sources meet it, and those before it add to the sources' sums too.
    """
    keep_compact()
    (x, z), per_source = tables, scratch[2]
    lanes, chunk = simd.WIDE_BYTES // per_source.itemsize, per_source.shape[1]
    for job in range(len(jobs)):
        first, last, start, stop = jobs[job, 0], jobs[job, 1], jobs[job, 2], jobs[job, 3]
        # A power of two changes no digit, and brings any coefficients into the range of float32.
        largest = 0.0
        for j in range(first if is_symmetric else start, min(stop, len(coefficients))):
            largest = max(largest, abs(coefficients[j]))
        unit = math.ldexp(1.0, math.frexp(largest)[1])

        for begin in range(start, stop if first < last else start, chunk):
            end = min(begin + chunk, stop)
            sources, targets = all_sources[begin:end], all_targets[first : end if is_symmetric else last]
            n_panels, depth = (end - begin - 1) // lanes + 1, pack(z, sources, formula, scratch)
            for j in range(n_panels * lanes):
                is_used = begin + j < min(end, len(coefficients))
                per_source[_WEIGHTS, j] = coefficients[begin + j] / unit if is_used else 0.0
                per_source[_MIRRORED, j] = 0

            for k in range(len(targets)):
                shifts, to = (
                    _arguments(x, targets, k, formula, scratch, n_panels, depth),
                    k % TARGETS_PER_TILE,
                )
                weighted = splat(load_wide(per_source, 0), 0)
                mirror = item(coefficients, first + k) / unit if is_symmetric and first + k < begin else 0.0
                for lane in range(0, n_panels * lanes, lanes):
                    values = _values(formula, scratch, to, shifts, lane)
                    if len(coefficients) == 0:
                        store(block, (first + k, begin + lane), values)
                        continue
                    weighted = fma(values, load_wide(per_source, (_WEIGHTS, lane)), weighted)
                    if mirror != 0:
                        at = (np.int64(_MIRRORED), lane)
                        store(per_source, at, fma(values, mirror, load_wide(per_source, at)))
                if len(coefficients):
                    sums[np.uint64(first + k)] += simd.total(weighted) * unit

            for j in range(end - begin if is_symmetric else 0):
                sums[begin + j] += per_source[_MIRRORED, j] * unit
            unpack(z, sources, scratch)
