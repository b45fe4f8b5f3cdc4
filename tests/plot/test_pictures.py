"""Each picture is checked by what it puts on its axes."""

import io

import numpy as np
import pytest
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from scipy import sparse, stats
from sklearn.datasets import load_iris, make_blobs
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import mixmargin as mm
from mixmargin.plot import plane
from mixmargin.plot.style import MOST_POINTS, PALETTE

BLOBS, GROUPS = make_blobs(150, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
IRIS = load_iris(as_frame=True)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def scatters(ax):
    return [collection for collection in ax.collections if isinstance(collection, PathCollection)]


def test_bell_curves_are_the_weighted_densities_and_their_sum(ax):
    mixture = mm.GaussianMixture.from_parameters([0.25, 0.75], [0, 5], [1, 4])
    assert mm.plot.bell_curves(mixture, BLOBS[:, 0], ax=ax) is ax
    first, second, total = ax.lines
    x = first.get_xdata()
    np.testing.assert_allclose(first.get_ydata(), 0.25 * stats.norm(0, 1).pdf(x))
    np.testing.assert_allclose(second.get_ydata(), 0.75 * stats.norm(5, 2).pdf(x))
    np.testing.assert_allclose(total.get_ydata(), first.get_ydata() + second.get_ydata())
    assert sum(bar.get_width() * bar.get_height() for bar in ax.patches) == pytest.approx(1)


def test_ellipses_follow_the_covariance_and_a_shared_point_takes_a_blend(ax):
    tilted = [[2.5, 1.5], [1.5, 2.5]]  # Variances 4 and 1, along the diagonals.
    mixture = mm.GaussianMixture.from_parameters([0.5, 0.5], [[-9, 0], [9, 0]], [tilted, tilted])
    mm.plot.ellipses(mixture, [[-9, 0], [0, 0]], ax=ax)
    inner, outer = [patch for patch in ax.patches if isinstance(patch, Ellipse)][:2]
    np.testing.assert_allclose(
        [*inner.center, inner.width, inner.height, inner.angle % 180], [-9, 0, 4, 2, 45]
    )
    assert outer.width == pytest.approx(8)
    blue, orange = (np.array(to_rgb(colour)) for colour in PALETTE[:2])
    np.testing.assert_allclose(
        scatters(ax)[0].get_facecolors()[:, :3], [blue, (blue + orange) / 2], atol=1e-6
    )


def test_more_than_two_columns_are_shown_on_their_labelled_principal_components(ax):
    mm.plot.ellipses(mm.GaussianMixture(3, random_state=0).fit(IRIS.data), IRIS.data, ax=ax)
    expected = PCA(2).fit_transform(scale(IRIS.data))
    np.testing.assert_allclose(np.abs(scatters(ax)[0].get_offsets()), np.abs(expected), atol=1e-6)
    assert ax.get_xlabel().startswith("projection 1 (73% of the spread)\nled by petal length")


def test_hard_and_soft_borders_give_a_cluster_the_same_colour():
    models = mm.KMeans(3, random_state=1).fit(BLOBS), mm.GaussianMixture(3, random_state=0).fit(BLOBS)
    hard, soft = mm.plot.hard_and_soft_borders(*models, BLOBS, ax=Figure().subplots(1, 2))
    np.testing.assert_allclose(
        scatters(hard)[0].get_facecolors(), scatters(soft)[0].get_facecolors(), atol=0.01
    )
    shades = [len(np.unique(panel.images[0].get_array().reshape(-1, 3), axis=0)) for panel in (hard, soft)]
    assert shades[0] == 3 < shades[1]


def test_the_four_shapes_keep_their_constraints():
    axes = mm.plot.covariance_shapes(BLOBS @ [[1, 0.5], [0, 2]], 3, ax=Figure().subplots(2, 2))
    spherical, diag, tied, full = (
        np.array([(e.width, e.height, e.angle) for e in ax.patches[::2]]) for ax in axes
    )
    np.testing.assert_allclose(spherical[:, 0], spherical[:, 1])
    np.testing.assert_allclose(diag[:, 2] % 90, 0)
    np.testing.assert_allclose(tied, tied[[0, 0, 0]])
    assert len(np.unique(full[:, 2])) == 3


def test_curves_show_the_measures_that_choose_three_clusters():
    climb, bic, aic, elbow, silhouette = Figure().subplots(5)
    search = mm.GaussianMixtureSearch(range(1, 5), covariance_types=["full"], random_state=0).fit(BLOBS)
    assert mm.plot.likelihood([-3, -2, -1.5], ax=climb).lines[0].get_ydata().tolist() == [-3, -2, -1.5]
    assert mm.plot.criterion(search, ax=bic).lines[-1].get_xydata().tolist() == [
        [3, pytest.approx(search.best_estimator_.bic(BLOBS))]
    ]
    assert mm.plot.criterion(search, "aic", ax=aic).get_ylabel().startswith("AIC")
    distortions = mm.plot.elbow(BLOBS, range(1, 4), ax=elbow).lines[0].get_ydata()
    assert distortions[0] == pytest.approx(BLOBS.var(axis=0).sum() * len(BLOBS))
    assert mm.plot.silhouette(BLOBS, range(2, 5), ax=silhouette).lines[-1].get_xdata().tolist() == [3]


def test_support_vectors_are_ringed_and_slack_reaches_the_margin(ax):
    # The boundary is x = 0 with margins at x = -1 and 1; the two inner rows are on the wrong side.
    X = np.array([[-1, -2], [-1, 2], [1, -2], [1, 2], [-3, 0], [0.1, 0], [-0.1, 0]])
    y = [0, 0, 1, 1, 0, 0, 1]
    mm.plot.boundary(mm.SVC(kernel="linear", C=10).fit(X, y), X, y, ax=ax)
    assert [-3, 0] not in scatters(ax)[-1].get_offsets().tolist()
    slack = [
        line for lines in ax.collections if isinstance(lines, LineCollection) for line in lines.get_segments()
    ]
    np.testing.assert_allclose(slack, [[[0.1, 0], [-1, 0]], [[-0.1, 0], [1, 0]]], atol=0.05)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_two_classes_in_many_columns_are_laid_out_by_decision_value(ax, form):
    X, y = form(IRIS.data), IRIS.target == 2
    svc = mm.SVC().fit(X, y)
    mm.plot.boundary(svc, X, y, ax=ax)
    np.testing.assert_allclose(scatters(ax)[1].get_offsets()[:, 0], svc.decision_function(X)[y], atol=1e-5)
    assert [line.get_xdata()[0] for line in ax.lines] == [-1, 0, 1]


def test_the_heat_map_frames_the_best_setting(ax):
    search = mm.SVCSearch(C=[1e-3, 10], gamma=[1e-7, 0.1, 1e3], cv=3).fit(IRIS.data, IRIS.target)
    mm.plot.search_heatmap(search, ax=ax)
    row, column = np.unravel_index(ax.images[0].get_array().argmax(), (3, 2))
    assert (row, column) == (1, 1)
    assert ax.patches[0].get_xy() == (0.5, 0.5)


def test_a_large_table_draws_a_sample_and_all_its_outliers(ax):
    rows = np.random.default_rng(0).normal(size=(3 * MOST_POINTS, 2))
    mm.plot.outliers(rows, np.arange(len(rows)) < 7, ax=ax)
    assert [len(points.get_offsets()) for points in scatters(ax)] == [MOST_POINTS, 7]


def test_names_and_labels_are_never_typeset_as_mathematics_or_hidden(ax):
    labels = np.array([r"$\nonsense$", "_quiet", "a\x1b[31m"])[GROUPS]
    mm.plot.boundary(mm.SVC().fit(BLOBS, labels), BLOBS, labels, names=["$x^$", "$ and $"], ax=ax)
    ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert len(ax.get_legend().get_texts()) == 4
    assert "\x1b" not in svg.getvalue()


@pytest.mark.parametrize("n_outliers", [0, 7])
def test_outliers_may_be_given_as_a_detector_predicts_them(ax, n_outliers):
    mm.plot.outliers(BLOBS, np.where(np.arange(150) < n_outliers, -1, 1), ax=ax)
    assert [len(points.get_offsets()) for points in scatters(ax)] == [150 - n_outliers, n_outliers]


def test_the_steps_of_k_means_are_not_called_a_likelihood(ax):
    kmeans = mm.KMeans(3, random_state=0).fit(BLOBS)
    assert mm.plot.likelihood(kmeans, ax=ax).get_ylabel() == "distortion"
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(kmeans.inertia_)


def test_hard_borders_lie_midway_between_the_centres_however_the_mesh_is_cut(ax, monkeypatch):
    monkeypatch.setattr(plane, "_MESH_CELLS", 9000)
    X = [[0, 0], [0, 1], [4, 0], [4, 1]]
    mm.plot.borders(mm.KMeans(2, random_state=0).fit(X), X, ax=ax)
    np.testing.assert_allclose(ax.collections[-1].get_paths()[0].vertices[:, 0], 2, atol=1e-3)


@pytest.mark.parametrize(
    ("machine", "y", "cause"),
    [
        (mm.SVC, GROUPS[:9], "y has shape .* but X has 150 rows"),
        (mm.SVC, GROUPS + 1, "y holds 3, which is not one of the model's classes"),
        (mm.SVR, GROUPS, "draws a classifier, not a SVR"),
    ],
)
def test_a_boundary_needs_a_classifier_and_its_own_labels(ax, machine, y, cause):
    with pytest.raises(ValueError, match=cause):
        mm.plot.boundary(machine().fit(BLOBS, GROUPS), BLOBS, y, ax=ax)


def test_a_data_frame_with_the_models_columns_in_another_order_is_refused(ax):
    swapped = IRIS.data.iloc[:, ::-1]
    with pytest.raises(ValueError, match="same order"):
        mm.plot.ellipses(mm.GaussianMixture(2, random_state=0).fit(IRIS.data), swapped, ax=ax)
    with pytest.raises(ValueError, match="same order"):
        mm.plot.boundary(mm.SVC().fit(IRIS.data, IRIS.target), swapped, IRIS.target, ax=ax)


def test_a_few_fractions_among_whole_numbers_leave_no_holes_in_the_histogram(ax):
    values = np.r_[np.repeat(np.arange(10.0), 50), -0.25, 4.25]
    mm.plot.bell_curves(mm.GaussianMixture.from_parameters([1], [5], [9]), values, ax=ax)
    counts = [bar.get_height() * len(values) for bar in ax.patches]
    np.testing.assert_allclose(counts, [51, 50, 50, 50, 51, 50, 50, 50, 50, 50])
