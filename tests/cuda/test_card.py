import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from mixmargin import KMeans
from mixmargin.backends import distinct_rows
from mixmargin.backends.cuda.kmeans.nearest import distances
from mixmargin.backends.cuda.tensors import as_rows
from mixmargin.backends.kinds import like, to_host
from mixmargin.validation import check_rows


def test_an_upload_keeps_the_values_of_a_large_read_only_strided_array(card):
    X = np.random.default_rng(0).random((3000, 1000)).T[::-1]
    X.flags.writeable = False
    assert_array_equal(to_host(card.upload(X)), X)


def test_an_upload_works_in_inference_mode_and_under_another_default_device(card):
    X = np.random.default_rng(0).random((3000, 1000))
    with torch.inference_mode(), torch.device("meta"):
        assert_array_equal(to_host(card.upload(X)), X)


def test_a_reversed_array_comes_through_dlpack():
    X = np.arange(12.0).reshape(4, 3)[::-1, ::-1]
    assert_array_equal(to_host(as_rows(X)), X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 3, 70])
def test_distinct_rows_are_the_hosts_in_the_same_order(card, dtype, width):
    random = np.random.default_rng(width)
    X = random.choice([0.0, -0.0, np.nan, 1.5, -2.25], (40, width))[random.integers(40, size=300)].astype(
        dtype
    )
    ours, hosts = distinct_rows(card.upload(X), card), distinct_rows(X, card)
    assert_array_equal(ours.first, hosts.first)
    assert_array_equal(ours.inverse, hosts.inverse)


def test_a_tensor_on_the_card_is_used_in_place(card):
    X = card.upload(np.ones((5, 2), np.float32))
    assert check_rows(KMeans(device="cuda"), X, reset=True).data_ptr() == X.data_ptr()


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (torch.ones(4), "Expected 2D array"),
        (torch.ones(0, 2), "0 sample"),
        (torch.tensor([[1.0, np.nan]]), "NaN"),
        (torch.tensor([[np.inf, -np.inf]]), "infinity"),
        (torch.ones(2, 2, dtype=torch.complex64), "Complex"),
    ],
)
def test_a_bad_tensor_is_refused_with_the_cause(X, cause):
    with pytest.raises(ValueError, match=cause):
        check_rows(KMeans(device="cuda"), X, reset=True)


def test_a_frame_of_distances_comes_from_rows_on_the_card(card):
    X = np.array([[0.0], [3]])
    model = KMeans(2, init=X, device="cuda").set_output(transform="pandas")
    assert model.fit_transform(card.upload(X)).to_dict("list") == {"kmeans0": [0, 3], "kmeans1": [3, 0]}


def test_results_take_the_kind_of_the_rows(card):
    values = card.upload(np.arange(3.0))
    assert isinstance(like(np.ones((3, 1)), values), np.ndarray)
    assert like(values, np.arange(3)).device == values.device
    assert like(values, np.array(["a", "b"])).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "slip",
    [
        np.asarray,
        lambda X: X + torch.ones(2),
        lambda X: X @ torch.ones(2, 2, dtype=X.dtype),
        lambda X: torch.ones(2)[X[0].long()],
        lambda X: distances(X, X.cpu()),
    ],
)
def test_the_card_or_its_stand_in_refuses_to_mix_with_the_host(card, slip):
    with pytest.raises((TypeError, RuntimeError, ValueError), match=r"on the (card|host)|cuda|cpu"):
        slip(card.upload(np.ones((2, 2))))
