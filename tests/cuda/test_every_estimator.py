"""What holds on a GPU for each estimator alike."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import mixmargin as mm
from mixmargin.backends.cuda.card import Card
from mixmargin.backends.kinds import to_host
from tests.coexistence.estimators import ESTIMATORS, X, Y, name_of

# The outlier detector is made of many fits, and has a test of its own.
every_estimator = pytest.mark.parametrize(
    "estimator", [one for one in ESTIMATORS if not isinstance(one, mm.MixtureOutlierDetector)], ids=name_of
)


@pytest.fixture
def sent(monkeypatch):
    """The NumPy arrays of the table's shape that have gone to the card."""
    tables, upload = [], Card.upload

    def counted(card, array):
        if isinstance(array, np.ndarray) and array.shape == X.shape:
            tables.append(array)
        return upload(card, array)

    monkeypatch.setattr(Card, "upload", counted)
    return tables


def on_card(estimator):
    return clone(estimator).set_params(device="cuda")


@every_estimator
def test_numpy_rows_are_sent_once_and_the_model_needs_no_gpu(estimator, sent, tmp_path):
    model = on_card(estimator).fit(X, Y)
    assert len(sent) == 1 + isinstance(model, mm.SVCSearch)  # Its refit is a fit of its own.
    assert b"torch" not in pickle.dumps(model)
    mm.save(model, tmp_path / "model")
    loaded = mm.load(tmp_path / "model")
    assert loaded.device == "cpu"
    assert_allclose(loaded.predict(X), model.predict(X), atol=1e-10)


@every_estimator
def test_cupy_rows_stay_on_the_card_and_give_cupy_arrays(estimator, cupy, sent):
    rows, targets = cupy.asarray(X), cupy.asarray(Y)
    model = on_card(estimator).fit(rows, targets)
    assert not sent
    answers = model.predict(rows)
    assert isinstance(answers, cupy.ndarray)
    assert_allclose(to_host(answers), clone(estimator).fit(X, Y).predict(X), atol=1e-5)
    with pytest.raises(ValueError, match="X is on a GPU"):
        clone(estimator).fit(rows, Y)
