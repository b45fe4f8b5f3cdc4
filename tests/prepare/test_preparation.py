import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from mixmargin.io import read_table
from mixmargin.prepare import Choice, Preparation, Role, Table, assign_roles
from mixmargin.prepare.labels import UNKNOWN, look_up
from mixmargin.prepare.numerals import read_number

ROLES = {"x": Role.NUMBER, "flag": Role.NUMBER, "colour": Role.CATEGORY}
TRAINING = {"x": [1, 2, 6, np.nan], "flag": [0, 0, 0, 5], "colour": ["red", "blue", "", "red"]}


def test_numbers_are_standardised_gaps_filled_and_categories_spread_out():
    preparation = Preparation.fit(Table.from_columns(TRAINING), ROLES)
    new = Table.from_columns({"COLOUR": ["Red", "mauve", "NA"], "Flag": [5, 0, 0], "x": [3, np.nan, 10]})
    sd = np.sqrt(14 / 3)
    assert preparation.features == ["x", "flag", "colour=blue", "colour=red", "colour="]
    expected = [[0, 0.75, 0, 1, 0], [-1 / sd, -0.25, 0, 0, 0], [7 / sd, -0.25, 0, 0, 1]]
    np.testing.assert_allclose(preparation.transform(new), expected)


def test_nothing_is_learned_from_other_rows():
    extra = {"x": [1e6], "flag": [2], "colour": ["green"]}
    longer = Table.from_columns({name: TRAINING[name] + extra[name] for name in TRAINING})
    alone = Preparation.fit(Table.from_columns(TRAINING), ROLES)
    assert Preparation.fit(longer, ROLES, np.arange(4)).encoders == alone.encoders


def test_every_absent_column_is_named():
    preparation = Preparation.fit(Table.from_columns(TRAINING), ROLES)
    with pytest.raises(ValueError, match="has no column 'x', 'colour'"):
        preparation.transform(Table.from_columns({"flag": [1]}))


def test_logarithms_take_zeros_and_leave_signed_columns_alone():
    table = Table.from_columns({"a": [0, 1, 4], "b": [-1, 1, 4]})
    preparation = Preparation.fit(table, dict.fromkeys("ab", Role.NUMBER), log=True, standardise=False)
    np.testing.assert_allclose(preparation.transform(table).T, [np.log([0.5, 1, 4]), [-1, 1, 4]])
    with pytest.raises(ValueError, match="column 'a', row 2: '-3' is negative"):
        preparation.transform(Table.from_columns({"a": [1, -3], "b": [0, 0]}))


def test_words_are_weighted_as_by_scikit_learn():
    texts = ["Win a prize, win NOW", "see you at noon", "a prize for you", ""]
    preparation = Preparation.fit(Table.from_columns({"t": texts}), {"t": Role.WORDS})
    reference = TfidfVectorizer(
        token_pattern=r"\w+", sublinear_tf=True, vocabulary=preparation.encoders[0].vocabulary
    ).fit(texts)
    new = [*texts, "win an unknown word"]
    assert len(preparation.features) == 9
    np.testing.assert_allclose(
        preparation.transform(Table.from_columns({"t": new})), reference.transform(new).toarray()
    )


def test_a_wide_libsvm_file_stays_sparse_and_drops_unseen_features(tmp_path):
    (tmp_path / "old").write_text("".join(f"{j % 2} {j}:-4 1000000000:2\n" for j in range(1, 601)))
    (tmp_path / "new").write_text("1 2:2 700:9 1000000000:1\n")
    old = read_table(tmp_path / "old")
    inputs = Preparation.fit(old, assign_roles(old, Choice(), target="label")).transform(
        read_table(tmp_path / "new")
    )
    assert (inputs.shape, inputs.indices.tolist(), inputs.data.tolist()) == ((1, 601), [1, 600], [0.5, 0.5])


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_grouped_digits_read_as_the_number_they_spell(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert read_number(text, marks[1]) == cents / 100


def test_a_label_saved_with_three_decimals_is_found_unless_a_thousand_is_known_too():
    assert look_up(["0", "1", "2.0", "2,000"], ["0.000", "1.000", "2.000"]).tolist() == [0, 1, 2, UNKNOWN]
    assert look_up(["0.000", "1.000", "5.000"], ["0", "1", "1.000", "5"]).tolist() == [0, 2, 3]


def test_a_thousand_is_not_the_label_one():
    labels = (
        Table.from_columns({"prize": ["1", "1,000", "10.000", "10", "1.0", "10,00"]}).column("prize").labels
    )
    assert [labels.levels[code] for code in labels.codes] == ["1", "1,000", "10.000", "10", "1", "10"]
