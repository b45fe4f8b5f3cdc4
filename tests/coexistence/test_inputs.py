"""However the caller holds the same numbers, the answers are the same and the numbers stay as they were."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from mixmargin import workflows
from mixmargin.prepare import Table
from tests.coexistence.estimators import ESTIMATORS, WEIGHTS, X, Y, answers, name_of


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)


def unaligned(values):
    return np.frombuffer(bytearray(b"." + values.tobytes()), values.dtype, offset=1).reshape(values.shape)


def in_pandas(values):
    index = np.arange(len(values))[::-1]
    return pd.DataFrame(values, index, ["a", "b", "c"]) if values.ndim == 2 else pd.Series(values, index)


FORMS = {
    "read-only": read_only,
    "unaligned": unaligned,
    "strided": lambda values: np.repeat(values, 2, axis=-1)[..., ::2],
    "reversed": lambda values: values[::-1].copy()[::-1],
    "Fortran": lambda values: np.array(values, order="F"),
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
    "lists": np.ndarray.tolist,
    "pandas": in_pandas,
    "pandas with nullable types": lambda values: in_pandas(values).convert_dtypes(),
    "Polars": lambda values: pl.DataFrame(values, ["a", "b", "c"]) if values.ndim == 2 else pl.Series(values),
}


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
def test_every_form_of_the_input_gives_the_same_bits(estimator):
    expected = answers(estimator)
    for name, form in FORMS.items():
        given = [form(values) for values in (X, Y, WEIGHTS)]
        assert_array_equal(answers(estimator, *given), expected, name)
        for after, before in zip(given, (X, Y, WEIGHTS), strict=True):
            assert_array_equal(np.asarray(after, float), before, name)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
def test_a_model_does_not_change_with_the_array_that_it_was_fitted_on(estimator):
    model = clone(estimator).fit(rows := X.copy(), y := Y.copy())
    expected = model.predict(X)
    rows[:], y[:] = 0, 0
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
@pytest.mark.parametrize("library", ["pandas", "Polars"])
def test_a_data_frame_with_its_columns_in_another_order_is_refused(estimator, library):
    frame = FORMS[library](X)
    model = clone(estimator).fit(frame, Y)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a", "c"]])


def test_the_columns_of_a_dask_frame_come_from_one_reading():
    frame, readings = pd.DataFrame({"a": X[:, 0], "b": X[:, 0]}), iter(range(99))
    shuffled = dd.from_map(lambda _: frame.sample(frac=1, random_state=next(readings)), [0], meta=frame[:0])
    table = Table.from_columns(shuffled)
    assert_array_equal(table.column("a").numbers, table.column("b").numbers)


def test_a_workflow_reads_gaps_and_categories_alike_in_a_file_and_in_either_data_frame(tmp_path):
    columns = {
        "a": [None, *X[1:, 0].round(2)],
        "count": [*(np.arange(119) * 7 % 13).tolist(), None],
        "soil": ["clay", "sand", None] * 40,
        "shaded": [True, None, False, False] * 30,
        "kind": [1, None, *Y[2:].tolist()],
    }
    polars = pl.DataFrame(columns).with_columns(pl.col("soil").cast(pl.Categorical))
    polars.write_csv(tmp_path / "t.csv")
    expected = workflows.classify(tmp_path / "t.csv", "kind").model
    for frame in (polars, pd.DataFrame(columns).convert_dtypes().astype({"soil": "category"})):
        found = workflows.classify(frame, "kind").model
        assert_array_equal(found.predict(frame), expected.predict(frame))
        assert len(found.preparation.features) == 8
