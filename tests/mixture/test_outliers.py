import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixmargin import MixtureOutlierDetector
from mixmargin.mixture.reasons import Density

COVARIANCE = np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 4]])


def two_groups(n_rows, seed):
    noise = np.random.default_rng(seed).multivariate_normal(np.zeros(3), COVARIANCE, n_rows)
    return noise + 20 * (np.arange(n_rows) % 2)[:, None]


def one_gaussian(rate=0.01):
    return MixtureOutlierDetector(rate, n_components=1, covariance_types="full", random_state=0)


@pytest.fixture(scope="module")
def detector():
    frame = pd.DataFrame(two_groups(4000, 0), columns=["a", "b", "c"])
    return MixtureOutlierDetector(n_components=[1, 2, 3], random_state=0).fit(frame)


def table(rows):
    return pd.DataFrame(rows, columns=["a", "b", "c"], dtype=float)


@parametrize_with_checks([MixtureOutlierDetector(0.1, n_components=1, covariance_types="diag")])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_new_normal_rows_are_flagged_at_the_rate_asked_for(detector):
    # The threshold is the 40th of 4000 scores, so the rate has a standard deviation of 0.0016.
    assert 0.005 < (detector.predict(table(two_groups(20_000, 1))) == -1).mean() < 0.015


def test_the_rate_holds_on_benign_tumours_where_a_training_quantile_fails():
    X, y = load_breast_cancer(return_X_y=True)
    benign = X[y == 1]
    model = MixtureOutlierDetector(n_components=1, covariance_types="full", random_state=0)
    assert (cross_val_predict(model, benign, cv=KFold(3, shuffle=True, random_state=0)) == -1).mean() < 0.025
    model.fit(benign[::2])
    naive = np.quantile(model.score_samples(benign[::2]), 0.01)
    assert (model.score_samples(benign[1::2]) < naive).mean() > 0.05


def test_a_rate_finer_than_the_rows_resolve_is_extrapolated():
    random = np.random.default_rng(0)
    new = random.normal(size=(50_000, 2))
    rates = [
        (one_gaussian(0.001).fit(random.normal(size=(100, 2))).predict(new) == -1).mean() for _ in range(20)
    ]
    assert 0.0002 < np.mean(rates) < 0.004  # The lowest score of 100 would give 0.01.


def test_a_training_outlier_cannot_vouch_for_itself():
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[7] = 1000
    model = one_gaussian().fit(X)
    assert model.held_out_scores_[7] < -1e5 < model.offset_
    assert_allclose(model.mixture_.means_[0], np.delete(X, 7, axis=0).mean(axis=0))


def test_a_gross_training_outlier_gets_no_component_of_its_own():
    X = two_groups(300, 0)
    X[10, 0], X[200, 2] = 90, -25
    model = MixtureOutlierDetector(0.02, random_state=0).fit(X)
    assert_allclose(model.mixture_.weights_, [0.5, 0.5], atol=0.01)
    assert [[reason[:2] for reason in row] for row in model.explain(X[[10, 200]])] == [[(0, 90)], [(2, -25)]]


def test_a_small_tight_group_of_training_outliers_is_flagged():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    X[:8] = 8 + X[:8] / 2
    assert_array_equal(MixtureOutlierDetector(random_state=0).fit_predict(X)[:8], -1)


@pytest.mark.parametrize(("n_rows", "n_typos"), [(15, 1), (50, 2), (150, 3)])
def test_typos_are_flagged_even_where_the_rate_allows_fewer_rows(n_rows, n_typos):
    X = np.random.default_rng(0).normal(50, 10, size=(n_rows, 3))
    X[:n_typos, 0] = 999
    flags = MixtureOutlierDetector(n_components=[1, 2], random_state=0).fit_predict(X)
    assert_array_equal(flags[:n_typos], -1)
    assert (flags[n_typos:] == -1).sum() <= 2


CORRUPTIONS = {
    "scatter": lambda X, random: random.uniform(-100, 100, X.shape),
    "code": lambda X, _: np.where([True, False, False], 999, X),
    "slipped units": lambda X, random: X + np.outer(random.uniform(300, 3000, len(X)), [0, 0, 1]),
    "every scale": lambda X, random: random.choice([-1, 1], X.shape) * np.geomspace(60, 1e8, len(X))[:, None],
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize(("n_bad", "sizes"), [(8, [1, 2, 3, 4]), (27, [2]), (27, [1, 2, 3, 4])])
def test_many_gross_training_outliers_do_not_mask_each_other(corruption, n_bad, sizes):
    X = two_groups(300, 0)
    X[:n_bad] = CORRUPTIONS[corruption](X[:n_bad], np.random.default_rng(1))
    model = MixtureOutlierDetector(n_components=sizes, random_state=0).fit(X)
    for flagged in (model.held_out_scores_ < model.offset_, model.predict(X) == -1):
        assert flagged[:n_bad].all()
        assert flagged[n_bad:].sum() <= 4
    assert_allclose(model.mixture_.means_, [[0] * 3, [20] * 3], atol=0.5)


@pytest.mark.parametrize("amount", [np.ones(30), np.geomspace(100, 10_000, 30)], ids=["flag", "amount"])
def test_a_column_that_is_seldom_used_makes_no_gross_outliers(amount):
    X = np.column_stack([two_groups(600, 0), np.r_[amount, np.zeros(570)]])
    model = MixtureOutlierDetector(n_components=[1, 2, 3], random_state=0).fit(X)
    assert (model.held_out_scores_ < model.offset_).sum() <= 12


def test_the_rate_holds_for_a_mixture_with_many_optima():
    random = np.random.default_rng(0)
    model = MixtureOutlierDetector(0.05, n_components=12, covariance_types="tied", random_state=0)
    new = random.uniform(size=(20_000, 3))
    rates = [(model.fit(random.uniform(size=(400, 3))).predict(new) == -1).mean() for _ in range(4)]
    assert 0.033 < np.mean(rates) < 0.067  # Three standard deviations of 80 alarms.


def test_a_long_tail_keeps_its_component_and_leaves_the_rate_to_all_directions():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 2))
    X[:36] = [5, 0] + X[:36] * [3, 0.5]
    model = MixtureOutlierDetector(n_components=2, covariance_types="full", random_state=0).fit(X)
    assert model.mixture_.n_samples_seen_ == len(X)
    assert_array_equal(model.predict([[0, 3.7], [-3.7, 0]]), -1)  # One normal row in 900 lies so far out.


def test_a_few_strays_that_recur_count_towards_the_rate():
    def draw(n_rows, seed):
        X = np.random.default_rng(seed).normal(size=(n_rows, 2))
        X[::40, 0] = 999
        return X

    # Beside the 2.5% of strays, 1.5% of 4000 rows have a standard deviation of 0.2%.
    assert 0.034 < (one_gaussian(0.04).fit(draw(4000, 0)).predict(draw(40_000, 1)) == -1).mean() < 0.046


def test_a_small_normal_group_does_not_raise_the_rate_of_false_alarms():
    def draw(n_rows, seed):
        return (
            np.random.default_rng(seed).normal(size=(n_rows, 2)) + 30 * (np.arange(n_rows) % 20 == 0)[:, None]
        )

    model = MixtureOutlierDetector(0.03, n_components=[1, 2], random_state=0).fit(draw(2000, 0))
    assert 0.015 < (model.predict(draw(20_000, 1)) == -1).mean() < 0.045


def test_reasons_name_the_columns_with_their_conditional_values(detector):
    usual, high, both, clash = detector.explain(table([[0, 0, 0], [21, 21, 32], [6, 0, -9], [2, -2, 0]]))
    assert usual == []
    assert [reason[:2] for reason in high] == [("c", 32)]
    assert_allclose(high[0][2:], [20, 2], atol=0.2)
    assert [reason[:2] for reason in both] == [("a", 6), ("c", -9)]
    assert_allclose(both[0][2:], [0, np.sqrt(1 - 0.81)], atol=0.05)
    # Either value is usual alone, but not beside the other.
    assert len(clash) == 1
    assert_allclose(clash[0].expected, -0.9 * clash[0].observed, atol=0.1)


@pytest.mark.parametrize("value", [1e3, -1e12, 1e30])
def test_one_wild_cell_is_the_only_reason(detector, value):
    assert [reason.column for reason in detector.explain(table([[20, value, 20]]))[0]] == ["b"]


def test_exactly_the_flagged_rows_have_reasons(detector):
    rows = two_groups(600, 2) + np.random.default_rng(0).normal(size=(600, 3))
    rows[np.random.default_rng(1).random(rows.shape) < 0.3] = np.nan
    explained = [len(reasons) > 0 for reasons in detector.explain(table(rows))]
    assert 50 < sum(explained) < 550
    assert_array_equal(explained, detector.predict(table(rows)) == -1)


def test_a_row_with_gaps_gets_the_score_that_it_can_expect():
    normal = stats.multivariate_normal(np.zeros(3), COVARIANCE)
    density = Density(np.ones(1), np.zeros((1, 3)), COVARIANCE[None])
    expected = stats.norm.logpdf(1.5) - (normal.entropy() - stats.norm.entropy())
    scores = density.scores(np.array([[1.5, np.nan, np.nan], [1, 2, 3], [np.nan] * 3]))
    assert_allclose(scores, [expected, normal.logpdf([1, 2, 3]), -normal.entropy()])


def test_units_do_not_decide_whether_a_row_with_gaps_is_flagged():
    X, units = two_groups(600, 0)[::2], np.array([1e-6, 1, 1e6])
    new = np.array([[np.nan, 0, 0], [0, 0, np.nan], [np.nan, 6, 0], [6, 0, np.nan]])
    assert_array_equal(one_gaussian().fit(X * units).predict(new * units), [1, 1, -1, -1])


def test_a_column_with_one_value_does_not_stop_the_folds():
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[1:, 2] = np.nan
    assert_array_equal(one_gaussian().fit(X).predict([[0, 0, np.nan], [6, 0, np.nan]]), [1, -1])


@pytest.mark.parametrize("rate", [0, 0.6, "1%"])
def test_a_bad_rate_is_named(rate):
    with pytest.raises(ValueError, match="false_alarm_rate must be"):
        MixtureOutlierDetector(rate).fit(two_groups(20, 0))


def test_values_between_the_steps_of_a_mostly_rounded_column_are_no_outliers():
    rng = np.random.default_rng(0)
    heights = rng.normal(68, 1.5, (1000, 1))
    heights = np.where(rng.random(heights.shape) < 0.9, heights.round(), heights)
    detector = MixtureOutlierDetector(0.01, covariance_types="tied", random_state=0).fit(heights)
    assert (detector.predict(heights) < 0).mean() < 0.02
    assert_array_equal(detector.predict([[68.4], [66.5], [80.0]]), [1, 1, -1])


def test_skewed_columns_get_no_more_false_alarms_than_were_asked_for():
    rates = []
    for seed in range(8):
        rows = np.random.default_rng(seed).lognormal(size=(5300, 8))
        detector = MixtureOutlierDetector(0.02, covariance_types="diag", random_state=0).fit(rows[:300])
        rates.append(np.mean(detector.predict(rows[300:]) < 0))
    assert np.mean(rates) < 0.025  # The mean's standard error is 0.003.
