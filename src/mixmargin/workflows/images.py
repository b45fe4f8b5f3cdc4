"""A photo's pixels grouped by colour."""

from functools import partial
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.io.photos import Bytes, Photo, read_photo, write_photo
from mixmargin.io.plain import plain_data
from mixmargin.io.streams import PathLike, display_name
from mixmargin.mixture import GaussianMixture, KMeans
from mixmargin.parameters import check_choice, check_integer
from mixmargin.prepare.wording import counted, share
from mixmargin.progress import Report, silent
from mixmargin.workflows.job import check_device
from mixmargin.workflows.proof import proof_of
from mixmargin.workflows.result import Result, python_call
from mixmargin.workflows.summary import Grid, Picture, Section, Summary

MOST_GROUPS = 256

#: This many pixels fix a mean colour to a fraction of one of its 256 steps.
_SAMPLE_SIZE = 200_000
#: Flat areas and burnt-out skies have one exact colour. This variance, in steps squared, keeps a
#: segment from shrinking onto it.
_PIXEL_NOISE = 25.0
_PART_SIZE = 1_000_000
_PREVIEW_SIDE = 900


def image(
    path: PathLike,
    *,
    k: int = 6,
    mode: str = "segment",
    seed: int = 0,
    device: str = "cpu",
    progress: Report = silent,
) -> Result:
    """Group a photo's pixels into `k` mixture segments, or (``mode="quantize"``) a k-means palette.

    The model is fitted to a random sample of the visible pixels, and then labels every pixel.
    """
    check_choice("mode", mode, ("segment", "quantize"))
    if check_integer("k", k, at_least=1) > MOST_GROUPS:
        raise ValueError(f"k must be at most {MOST_GROUPS}, got {k}")
    check_device(device)
    progress(None, "reading")
    photo, name = read_photo(path), display_name(path)
    codes = _codes(photo.pixels)
    visible = codes.ravel() if photo.alpha is None else codes[photo.alpha > 0]
    if not len(visible):
        raise ValueError(f"{name} is wholly transparent")

    progress(0.2, "fitting")
    model, palette = _fit(visible, k, mode, seed, device)
    progress(0.6, "labelling")
    groups = _label(model, codes)
    shown = groups.ravel() if photo.alpha is None else groups[photo.alpha > 0]
    sizes = np.zeros(len(palette))
    for part in _parts(shown):  # Counting widens each pixel's byte to eight.
        sizes += np.bincount(part, minlength=len(palette))
    summary = _summary(name, mode, model, palette, sizes / sizes.sum(), photo, groups)
    call = python_call("image", name, {"k": k, "mode": mode, "seed": seed})
    return Result(model, summary, call, lambda output: write_photo(output, groups, palette, like=photo))


def _parts(values: Integers) -> list[Integers]:
    return np.array_split(values, len(values) // _PART_SIZE + 1)


def _codes(pixels: Bytes) -> Integers:
    """Return each pixel's colour as one 24-bit number."""
    codes = pixels[..., 0].astype(np.int32)
    for channel in (1, 2):
        codes <<= 8
        codes |= pixels[..., channel]
    return codes


def _colours(codes: Integers) -> Floats:
    return ((codes[:, None] >> np.array([16, 8, 0], np.int32)) & 255).astype(np.float64)


def _fit(visible: Integers, k: int, mode: str, seed: int, device: str) -> tuple[Any, Bytes]:
    if len(visible) > _SAMPLE_SIZE:
        visible = visible[np.random.default_rng(seed).integers(len(visible), size=_SAMPLE_SIZE)]
    distinct, counts = np.unique(visible, return_counts=True)
    k = min(k, len(distinct))
    model: Any = KMeans(k, random_state=seed, device=device)
    if mode == "segment" and len(distinct) > k:
        model = GaussianMixture(k, reg_covar=_PIXEL_NOISE, random_state=seed, device=device)
    model.fit(_colours(distinct), sample_weight=counts)
    centres = model.cluster_centers_ if isinstance(model, KMeans) else model.means_
    return model, centres.round().clip(0, 255).astype(np.uint8)


def _label(model: Any, codes: Integers) -> Bytes:
    """Label each colour that occurs once, however many pixels have it."""
    lookup = np.zeros(1 << 24, np.uint8)
    lookup[codes] = 1
    for part in _parts(np.flatnonzero(lookup)):
        lookup[part] = model.predict(_colours(part))
    return lookup[codes]


def _summary(
    name: str, mode: str, model: Any, palette: Bytes, shares: Floats, photo: Photo, groups: Bytes
) -> Summary:
    noun = "segment" if mode == "segment" else "colour"
    height, width = groups.shape
    colours = [f"#{bytes(colour).hex()}" for colour in palette]
    rows = [
        (str(number), colours[number], share(shares[number])) for number in np.argsort(-shares, kind="stable")
    ]
    proof = proof_of(model)
    facts = {"job": "image", "file": name, "mode": mode, "width": width, "height": height, "k": len(palette)}
    facts |= {"colours": colours, "shares": shares} | proof.facts

    def pictures() -> list[Picture]:
        from mixmargin import plot

        step = max(height, width) // _PREVIEW_SIDE + 1
        size = (6.4, float(np.clip(6.4 * height / width, 1, 8)))
        before, after = photo.pixels[::step, ::step], palette[groups[::step, ::step]]
        if photo.alpha is not None:
            before, after = (np.dstack([layers, photo.alpha[::step, ::step]]) for layers in (before, after))
        return [
            Picture("The photo.", partial(plot.photo, before), size),
            Picture(f"The same in {counted(len(palette), noun)}.", partial(plot.photo, after), size),
        ]

    return Summary(
        f"Colours of {name}",
        f"The {width:,} x {height:,} pixels fall into {counted(len(palette), noun)}. "
        f"The largest, {rows[0][1]}, covers {rows[0][2]} of the picture.",
        [Section(f"The {noun}s", grid=Grid(("number", "colour", "share"), rows, (0, 1))), proof.section],
        plain_data(facts),
        [] if proof.facts["converged"] else proof.cautions,  # A segment of one flat colour is no fault.
        pictures,
    )
