"""The mixture contract of `tests/backends` on the card, and the choices that only the card makes."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from mixmargin.backends.cuda import feed
from mixmargin.backends.cuda.mixture import CardRows, rows, shares, step
from mixmargin.backends.cuda.mixture.expansion import Expansion
from mixmargin.backends.moments import Gaussians
from tests.backends import test_mixture_pass as contract
from tests.backends.test_mixture_pass import (  # noqa: F401
    check_moments,
    gaussians_of,
    problem,
    test_a_row_too_far_to_square_still_has_responsibilities,
    test_a_sample_follows_neither_order_nor_units,
    test_a_sample_keeps_a_rare_distant_group,
    test_column_moments_survive_an_offset,
    test_float32_rows_are_summed_in_float64,
    test_moments_of_partitions_merge_into_those_of_the_whole,
)
from tests.cuda.large_jobs import screen_all, stream

check_every_pass = contract.test_any_rows_with_any_gaps_match_the_reference.hypothesis.inner_test


@pytest.fixture
def open_rows(card):
    return lambda X, weights=None: CardRows(X, weights, card)


@pytest.mark.parametrize(
    ("d", "diagonal", "full"),
    [(1, False, True), (3, False, True), (5, True, True), (9, False, False), (21, False, True),
     (70, False, True), (130, True, False)],
)  # fmt: skip
def test_moments_match_the_reference_at_every_width(open_rows, d, diagonal, full):
    X, row_weights, parameters = problem(d, 100, 2, d, 0.3, diagonal, 0)
    check_moments(open_rows, X, row_weights if d % 2 else None, parameters, diagonal, full)


@pytest.mark.parametrize("gaps", [0.1, 0.6])
@pytest.mark.parametrize(("diagonal", "full"), [(False, True), (True, False), (True, True), (False, False)])
def test_rows_with_gaps_match_the_reference(open_rows, gaps, diagonal, full):
    check_every_pass(open_rows, 0, 40, 3, 4, diagonal, full, gaps)


def test_more_components_than_a_program_holds(open_rows, monkeypatch):
    monkeypatch.setattr(shares, "_MOST_COMPONENTS", 4)
    check_every_pass(open_rows, 1, 50, 9, 2, False, True, 0)


@pytest.mark.parametrize(("spread", "full"), [(0.2, False), (3.0, False), (3.0, True)])
def test_many_wide_diagonal_components_overlapping_or_apart(open_rows, monkeypatch, spread, full):
    screen_all(monkeypatch)
    X, weights, parameters = problem(0, 150, 9, 35, spread, True, 0)
    parameters[1][1] = parameters[1][0] + 0.1  # These two share their rows.
    check_moments(open_rows, X, weights, parameters, True, full)


def test_a_card_made_for_graphics_takes_wide_diagonal_components_by_differences(open_rows, card, monkeypatch):
    screen_all(monkeypatch)
    card.has_double_cores = False
    monkeypatch.delattr(step, "Expansion")
    X, weights, parameters = problem(0, 60, 8, 12, 0.2, True, 0)
    check_moments(open_rows, X, weights, parameters, True, False)


@pytest.mark.parametrize("width", [1.0, 1e7], ids=["tight already", "about to tighten"])
def test_tight_far_diagonal_components_keep_their_variances(open_rows, width):
    random = np.random.default_rng(0)
    means, labels = 1e9 * np.eye(8, 12), np.arange(160) % 8
    X = means[labels] + random.normal(size=(160, 12))
    gaussians = Gaussians(np.zeros(8), means, np.full((8, 12), 1 / width))
    assert Expansion(*map(torch.tensor, gaussians)).is_precise() == (width > 1)
    moments = open_rows(X).expected_moments(gaussians, full=False)
    assert_allclose(
        moments.covariances, [(X - means[labels])[labels == k].var(axis=0) for k in range(8)], 1e-12
    )


def test_tight_far_full_components_keep_their_likelihood(open_rows):
    X, _, parameters = problem(0, 60, 3, 9, 1e10, False, 0)
    log_densities = open_rows(X).scores(gaussians_of(*parameters)).log_densities
    assert_allclose(log_densities, contract.naive.expect(X, *parameters)[0], atol=1e-10, rtol=0)


def test_streamed_rows_give_the_bits_of_a_tensor_that_stays(card, monkeypatch):
    X, weights, parameters = problem(2, 600, 2, 5, 1.0, False, 0.001)
    gaussians, results = gaussians_of(*parameters), []
    stream(monkeypatch, 320)
    monkeypatch.setattr(step, "TILE_CELLS", 1)
    assert feed.Feed(X, None, card).is_streamed
    for data in CardRows(X, weights, card), CardRows(card.upload(X), weights, card):
        moments, scores = (
            data.expected_moments(gaussians, full=True),
            data.scores(gaussians, responsibilities=True),
        )
        results.append([*moments, *scores, data.imputed(gaussians)])
    assert results[1][-1].device == results[1][-2].device == card.device
    for streamed, staying in zip(*results, strict=True):
        assert_array_equal(streamed, staying.cpu() if torch.is_tensor(staying) else staying)
    assert_allclose(results[0][2], contract.naive.moments(X, weights, *parameters)[2], atol=1e-10)
    assert_allclose(results[0][5], contract.naive.expect(X, *parameters)[0], atol=1e-10)


@pytest.mark.parametrize(("free", "streamed", "blocks"), [(1e12, False, 1), (2e9, False, 4), (1e8, True, 32)])
def test_a_crowded_card_gets_smaller_blocks_and_then_streams(card, monkeypatch, free, streamed, blocks):
    monkeypatch.setattr(feed, "_TRIFLE", 0)
    monkeypatch.setattr(card, "free_bytes", lambda: int(free))
    X = np.arange(1024.0)[:, None]
    rows = feed.Feed(X, None, card)
    parts = [block.X for _, block in rows.blocks(1024)]
    assert (rows.is_streamed, len(parts)) == (streamed, blocks)
    assert_array_equal(torch.cat(parts).cpu(), X)


def test_no_tile_grows_with_the_rows(open_rows, monkeypatch):
    monkeypatch.setattr(step, "TILE_CELLS", 512)
    cells, blank_tile = [], shares.blank_tile
    monkeypatch.setattr(shares, "blank_tile", lambda X, K: cells.append(len(X) * K) or blank_tile(X, K))
    check_every_pass(open_rows, 0, 600, 2, 2, False, True, 0)
    assert 0 < max(cells) <= 512


def test_relabelled_weighs_the_rows_between_two_borders(open_rows):
    before, after = (Gaussians(np.zeros(2), np.array([[0.0], [top]]), np.ones((2, 1))) for top in (5, 11))
    assert open_rows(np.arange(9.0)[:, None], np.arange(9.0)).relabelled(before, after) == 3 + 4 + 5


def test_a_pool_from_many_blocks_stands_for_all_the_rows(open_rows, monkeypatch):
    stream(monkeypatch, 2000)
    monkeypatch.setattr(rows, "_POOL_ROWS", 1000)
    X, weights, _ = problem(4, 9000, 3, 3, 2.0, False, 0)
    sample, shares = open_rows(X, weights).sample(500)
    assert_allclose(shares.sum(), weights.sum())
    assert_allclose(np.average(sample, 0, shares), np.average(X, 0, weights), atol=0.2)
