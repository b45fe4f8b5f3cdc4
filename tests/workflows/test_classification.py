import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, make_circles
from sklearn.impute import SimpleImputer
from sklearn.metrics import confusion_matrix, recall_score
from sklearn.pipeline import make_pipeline

import mixmargin as mm
from mixmargin import workflows
from mixmargin.io import ReadOptions, read_batches
from mixmargin.prepare import Choice, Preparation
from mixmargin.workflows import folds, learning, prediction, tuning
from mixmargin.workflows.scores import Scores

POINTS, RING = make_circles(120, noise=0.05, factor=0.4, random_state=0)
CIRCLES = pd.DataFrame({"x": POINTS[:, 0] * 1e4, "y": POINTS[:, 1], "ring": np.array(["out", "in"])[RING]})


def test_raw_tumour_measurements_are_classified_as_well_as_scaled_ones():
    facts = workflows.classify(load_breast_cancer(as_frame=True).frame, "target").summary.facts
    assert facts["scored_rows"] == 569
    assert facts["confusion"][0][1] <= 12  # An SVC on the raw columns misses 39 malignant tumours.
    assert facts["accuracy"] > 0.96
    assert facts["certificate"]["converged"]


@pytest.mark.parametrize("small_table", [1000, 50])
def test_no_held_out_row_reaches_the_scaling_or_the_search(monkeypatch, small_table):
    monkeypatch.setattr(learning, "SMALL_TABLE", small_table)
    calls = []

    def spy(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.append((name, given[2])) or real(*given))

    spy(Preparation, "fit"), spy(tuning.Recipe, "tune"), spy(learning.Learner, "_predict")
    result = workflows.classify(CIRCLES, "ring", kernel="linear")
    tests = [calls[place - 2 : place + 1] for place, (name, _) in enumerate(calls) if name == "_predict"]
    assert len(tests) == (5 if small_table > 120 else 1)
    for (_, prepared), (_, tuned), (_, held_out) in tests:
        assert (set(prepared) & set(held_out), len(prepared), len(tuned)) == (set(), 96, 96)
    assert result.model.estimator.shape_fit_[0] == 120


def test_records_entered_several_times_do_not_make_noise_look_learnable():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(80, 5))).assign(y=random.permutation(80) % 2)
    assert workflows.classify(pd.concat([noise] * 3), "y").summary.facts["accuracy"] < 0.7


def test_categories_gaps_and_rows_without_a_class_are_handled():
    colour = np.array(["red", "green", ""] * 40)
    table = CIRCLES.assign(colour=colour, kind=np.where(colour == "red", "warm", "cold"))
    table.loc[::9, "x"], table.loc[:5, "kind"] = np.nan, None
    result = workflows.classify(table, "KIND")
    assert (result.summary.facts["scored_rows"], result.summary.facts["accuracy"]) == (114, 1)
    assert result.model.predict(table[:3]).tolist() == ["warm", "cold", "cold"]


def test_words_are_used_only_when_asked_for():
    texts = [f"{verb} number {n} today" for n in range(30) for verb in ("win a prize", "see you at")]
    table = {"text": texts, "kind": ["spam", "ham"] * 30}
    with pytest.raises(ValueError, match="pass --text COLUMN"):
        workflows.classify(table, "kind")
    result = workflows.classify(table, "kind", choice=Choice(text=["text"]))
    assert result.summary.facts["kernel"] == "linear"
    assert result.model.predict({"text": ["a PRIZE!", "see me"]}).tolist() == ["spam", "ham"]


def test_a_hard_margin_separates_or_says_that_it_cannot():
    model = workflows.classify(CIRCLES, "ring", hard=True).model
    assert np.inf == model.estimator.C
    assert model.predict(CIRCLES).tolist() == CIRCLES["ring"].tolist()
    with pytest.raises(mm.NotSeparableError, match="leave out --hard"):
        workflows.classify(CIRCLES, "ring", hard=True, kernel="linear")


def test_balancing_finds_the_rare_class():
    rare = np.arange(400) < 30
    table = {"x": np.random.default_rng(0).normal(size=400) + 1.2 * rare, "rare": rare}
    plain, balanced = (
        workflows.classify(table, "rare", kernel="linear", balanced=b).summary for b in (False, True)
    )
    assert plain.facts["recall"]["True"] < 0.3 < 0.6 < balanced.facts["recall"]["True"]
    assert any("--balanced" in caution for caution in plain.cautions)


@pytest.mark.parametrize(
    ("target", "message"),
    [(None, "pass --target COLUMN.*x, y, ring"), ("x", "another value in most rows"), ("one", "has 1 class")],
)
def test_a_target_that_holds_no_classes_is_refused(target, message):
    with pytest.raises(ValueError, match=message):
        workflows.classify(CIRCLES.assign(one="a"), target)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(0, 9))
def test_each_row_is_held_out_once_and_every_class_stays_in_training(classes, seed):
    classes = np.array(classes)
    splits = folds.stratified_splits(np.ones((len(classes), 1)), classes, seed)
    held_out = sorted(row for _, rows in splits for row in rows)
    assert held_out == np.flatnonzero(np.bincount(classes)[classes] > 1).tolist()
    assert all(set(classes[training]) == set(classes) for training, _ in splits)


def test_a_subsample_keeps_the_shares_and_spares_a_rare_class():
    classes = np.repeat([0, 1, 2], [6000, 3980, 20])
    assert np.bincount(classes[folds.subsample(classes, 1000, 0)]).tolist() == [600, 398, 20]


def test_scores_agree_with_scikit_learn():
    true, predicted = np.random.default_rng(0).integers(0, 3, (2, 50))
    scores = Scores.of(("a", "b", "c"), true, predicted)
    np.testing.assert_array_equal(scores.counts, confusion_matrix(true, predicted))
    np.testing.assert_allclose(scores.recall, recall_score(true, predicted, average=None))


def test_the_interval_is_wilsons_and_reaches_all_when_no_row_is_wrong():
    def interval(right, wrong):
        return Scores(("a", "b"), np.array([[right, wrong], [0, 0]])).interval

    assert interval(81, 182) == pytest.approx((0.2553, 0.3662), abs=5e-5)
    assert interval(90, 0) == (pytest.approx(90 / (90 + 1.959964**2)), 1)


def test_predicting_in_batches_matches_columns_by_name_and_passes_the_rest_on(tmp_path, monkeypatch):
    model = workflows.classify(CIRCLES, "ring", probability=True).model
    new = pd.concat([CIRCLES] * 100).rename(columns=str.upper).assign(zip="00501")[["zip", "RING", "Y", "X"]]
    new.to_csv(tmp_path / "new.csv", index=False)
    sizes = []

    def small_batches(*given):
        for batch in read_batches(*given, batch_cells=1):
            sizes.append(len(batch))
            yield batch

    monkeypatch.setattr(prediction, "read_batches", small_batches)
    summary = workflows.predict(model, tmp_path / "new.csv", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert len(sizes) > 1
    pd.testing.assert_frame_equal(written[new.columns], pd.read_csv(tmp_path / "new.csv", dtype=str))
    assert written["prediction"].tolist() == new["RING"].tolist()
    assert (written["probability_in"].astype(float) > 0.5).tolist() == (new["RING"] == "in").tolist()
    assert (summary.facts["accuracy"], summary.facts["counts"]) == (1, {"in": 6000, "out": 6000})


def test_a_bare_estimator_predicts_by_its_names_or_else_by_position(tmp_path):
    CIRCLES[["y", "x"]].to_csv(tmp_path / "new.csv", index=False)
    columns = CIRCLES[["x", "y"]]
    for model, rows in ((mm.SVR(), columns), (mm.KMeans(2, random_state=0), columns.to_numpy()[:, ::-1])):
        summary = workflows.predict(model.fit(rows, POINTS[:, 0]), tmp_path / "new.csv", tmp_path / "out.csv")
        assert ("took these in order: y, x." in str(summary.sections)) == (rows is not columns)
        np.testing.assert_allclose(
            pd.read_csv(tmp_path / "out.csv").iloc[:, 2], model.predict(rows), atol=1e-6
        )
    with pytest.raises(ValueError, match="takes 1 column and knows no names"):
        workflows.predict(mm.KMeans(2).fit(POINTS[:, :1]), tmp_path / "new.csv")


def test_one_typo_does_not_flatten_the_column_that_tells_the_classes_apart():
    classes = np.repeat([0, 1, 2], 100)
    x, noise = np.random.default_rng(0).normal(size=(2, 300)) + np.array([8 * classes, 0 * classes])
    x[5] = 9_999_999
    assert workflows.classify({"x": x, "noise": noise, "y": classes}, "y").summary.facts["accuracy"] > 0.98


def test_a_measurement_is_refused_as_the_target():
    x = np.random.default_rng(0).normal(size=600)
    with pytest.raises(ValueError, match="'y' is a measurement"):
        workflows.classify({"x": x, "y": x.round(1)}, "y")


def test_a_column_that_repeats_the_target_is_named():
    table = {"x": np.random.default_rng(0).normal(size=60), "flag": [0, 1] * 30, "y": ["no", "yes"] * 30}
    assert any("spelt out again in flag;" in text for text in workflows.classify(table, "y").summary.cautions)


def test_a_class_that_is_spelled_like_a_gap_is_named():
    table = CIRCLES.assign(ring=["NA", "", "NA", *CIRCLES["ring"][3:]])
    sentences = workflows.classify(table, -1, kernel="linear").summary.sections[-1].sentences
    assert "Not learned from, having no ring: 3 rows (these stand for none: 'NA')." in sentences


def test_a_text_column_without_words_is_named():
    with pytest.raises(ValueError, match="too little to learn from in note"):
        workflows.classify({"note": [""] * 120, "ring": RING}, "ring", choice=Choice(text=["note"]))


def test_a_pipeline_that_fills_gaps_is_given_them():
    rows = pd.DataFrame(POINTS, columns=["x", "y"]).mask(np.eye(len(RING), 2, dtype=bool))
    pipeline = make_pipeline(SimpleImputer(), mm.SVC(gamma=2)).fit(rows.to_numpy(), RING)
    assert workflows.predict(pipeline, rows).facts["rows"] == len(RING)


def test_the_call_in_a_result_repeats_it_with_the_options_of_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{1 + i % 2}.{100 + i};{i * 7 % 11};{'uv'[i % 2]}\n" for i in range(40))
    (tmp_path / "t.csv").write_text("a;b;y\n" + rows)
    result = workflows.classify("t.csv", "y", options=ReadOptions(decimal=","))
    assert (
        eval(result.call, {"mixmargin": mm, "ReadOptions": ReadOptions}).summary.finding
        == result.summary.finding
    )


def test_predict_takes_a_data_frame_and_names_a_gap_that_a_bare_estimator_cannot_take(tmp_path):
    model = mm.SVC(gamma=2).fit(rows := pd.DataFrame(POINTS, columns=["x", "y"]), RING)
    workflows.predict(model, rows[["y", "x"]], tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == RING.tolist()
    rows.iloc[2], rows.iloc[4, 1] = np.nan, np.nan
    with pytest.raises(ValueError, match="column 'y', row 5: '' is missing, and this SVC takes no gaps"):
        workflows.predict(model, rows)
    with pytest.raises(ValueError, match="workers read their rows from files"):
        workflows.predict(model, rows, scheduler="unused")


def test_inspect_names_the_parts_of_a_kernel(tmp_path):
    kernel = mm.kernels.RBF(0.5) * mm.kernels.Linear()
    mm.save(mm.SVC(kernel=kernel).fit(POINTS, RING), tmp_path / "m.mm")
    assert workflows.inspect(tmp_path / "m.mm").facts["parameters"] == {"kernel": repr(kernel)}
