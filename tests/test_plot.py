import io
import itertools
import pickle
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from matplotlib.collections import LineCollection, PathCollection, PolyCollection, QuadMesh
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

import covary
from covary import plot

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = np.array([-10, -9, -5, -2, -1, 2, 3, 6, 8, 9, 11.0])
Y = np.array([-9, -6, -4, -3, -2, 3, 5, 8, 10, 10, 13.0])
XY = np.column_stack([X, Y])


def descend(x=X, y=Y, **options):
    defaults = {"learning_rate": 0.01, "coef_init": -3, "intercept_init": -5, "max_iter": 200}
    return covary.gradient_descent(x, y, tol=0, history=True, **defaults | options)


RUN = descend()

# Each takes a table of two columns.
FIGURES = {
    "line": lambda t, **ax: plot.line(*columns(t), residuals=True, band=0.9, **ax),
    "descent": lambda t, **ax: plot.descent(RUN, *columns(t), **ax),
    "loss_surface": lambda t, **ax: plot.loss_surface(*columns(t), RUN, **ax),
    "projection": lambda t, **ax: plot.projection(t, onto=0, **ax),
    "scree": plot.scree,
    "biplot": plot.biplot,
}
each_figure = pytest.mark.parametrize("draw", FIGURES.values(), ids=FIGURES)


@pytest.fixture(autouse=True)
def never_shown(monkeypatch):
    matplotlib.use("agg")
    monkeypatch.setattr(pyplot, "show", lambda *a, **k: pytest.fail("show was called"))
    yield
    pyplot.close("all")


def columns(table):
    return table.T if isinstance(table, np.ndarray) else [table[name] for name in table.columns]


def of_type(ax, kind):
    return [each for each in ax.collections if isinstance(each, kind)]


def offsets(ax, which=0):
    return np.asarray(of_type(ax, PathCollection)[which].get_offsets())


def drops(ax):
    return np.array(of_type(ax, LineCollection)[0].get_segments())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def pixels(ax):
    ax.figure.canvas.draw()
    return np.array(ax.figure.canvas.buffer_rgba())


def written(ax):
    """The figure as SVG, in which plain text is kept whole and mathematics is split by glyph."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    return "\n".join(element.text or "" for element in ElementTree.XML(svg.getvalue()).iter())


def assert_on_line(points, slope, intercept):
    assert_allclose(points[:, 1], slope * points[:, 0] + intercept, atol=1e-11)


def assert_equal_scales(ax):
    ax.figure.draw_without_rendering()
    across, up = np.diff(ax.transData.transform([(0, 0), (1, 1)]), axis=0)[0]
    assert across == pytest.approx(up, rel=0.01)


@each_figure
def test_draws_on_the_given_axes_without_pyplot(draw):
    ax = Figure().add_subplot()
    assert draw(XY, ax=ax) is ax
    assert ax.has_data()
    assert pyplot.get_fignums() == []
    pickle.loads(pickle.dumps(ax.figure)).savefig(io.BytesIO(), format="pdf")


@each_figure
def test_frames_with_gaps_look_like_their_complete_rows(draw):
    clean = pd.DataFrame({"a": X, "b": Y})
    gaps = {"a": [None, *map(int, X), 500], "b": [-500, *map(int, Y), None]}
    expected = pixels(draw(clean))
    for table in (pd.DataFrame(gaps, dtype="Int64"), pl.DataFrame(gaps)):
        assert np.array_equal(pixels(draw(table)), expected)


@each_figure
def test_an_infinity_is_located_and_leaves_no_figure(draw):
    table = XY.copy()
    table[3, 1] = np.inf
    with pytest.raises(ValueError, match="infinite value at row 3"):
        draw(table)
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize("name", [name for name in FIGURES if name != "scree"])
def test_column_names_stay_text(name):
    names = ["_cost $ per $", r"$\nonsense{$"]
    text = written(FIGURES[name](pd.DataFrame(XY, columns=names)))
    assert all(name in text for name in names)


def test_names_of_fits_stay_text():
    assert "_from $1 to $2: y =" in written(plot.line(X, Y, {"_from $1 to $2": "ols"}))


@each_figure
def test_long_names_are_not_clipped(draw):
    ax = draw(pd.DataFrame(XY, columns=["a long name " * 20, "another_long_name_" * 20]))
    ax.figure.draw_without_rendering()
    drawn, page = ax.figure.get_tightbbox(), ax.figure.bbox_inches
    assert all(page.contains(*corner) for corner in drawn.corners())
    for label in (ax.xaxis.label, ax.yaxis.label):
        box = label.get_window_extent()
        assert all(ax.figure.bbox.contains(*corner) for corner in box.corners())
        assert not (ax.get_legend() and ax.get_legend().get_window_extent().overlaps(box))


@pytest.mark.parametrize("name", ["line", "descent", "projection", "biplot"])
def test_a_large_cloud_is_a_density_that_counts_every_point(name, rng):
    table = rng.normal(size=(20_000, 2))
    table[7] = 40
    ax = FIGURES[name](table)
    (mesh,) = of_type(ax, QuadMesh)
    assert mesh.get_array().sum() == len(table)
    assert sum(len(each.get_offsets()) for each in of_type(ax, PathCollection)) <= 300
    assert all(len(each.get_segments()) <= 150 for each in of_type(ax, LineCollection))
    assert ax.get_xlim()[1] > 40


def test_line_with_vertical_residuals():
    ax = plot.line(X, Y, residuals=True)
    slope, intercept = np.polyfit(X, Y, 1)
    assert_allclose(offsets(ax), XY)
    assert_allclose(ax.lines[0].get_xdata(), [-10, 11])
    assert_on_line(ax.lines[0].get_xydata(), slope, intercept)
    assert_allclose(drops(ax)[:, 0], XY)
    assert_allclose(drops(ax)[:, 1], np.column_stack([X, slope * X + intercept]))
    assert legend(ax) == ["least squares: y = 1.027x + 1.152"]


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize("shared", [True, False])
def test_orthogonal_residuals_are_perpendicular_on_equal_axes(by_name, shared):
    fit = covary.fit_line(X, 3 * Y, method="orthogonal")
    ax = pyplot.subplots(1, 2, sharex=shared, sharey=shared)[1][0]
    plot.line(X, 3 * Y, "orthogonal" if by_name else fit, residuals=True, ax=ax)
    points, feet = drops(ax).transpose(1, 0, 2)
    assert_on_line(feet, fit.slope, fit.intercept)
    assert_allclose((points - feet) @ [1, fit.slope], 0, atol=1e-11)
    assert_equal_scales(ax)


def test_a_steep_orthogonal_line_does_not_dwarf_the_data():
    x, y = [-1, 1, -1, 1.001], [-5, -5, 5, 5]
    assert plot.line(x, y, "orthogonal").get_ylim()[1] < 6


def test_every_kind_of_fit_has_its_own_style_across_calls():
    ridge = covary.regress(X, Y, alpha=100)
    ax = plot.line(X, Y, [ridge, RUN])
    plot.line(X, Y, covary.regress(X, Y[:, None]), ax=ax)
    assert_on_line(ax.lines[0].get_xydata(), ridge.coef, ridge.intercept)
    assert_on_line(ax.lines[1].get_xydata(), RUN.coef, RUN.intercept)
    assert len({line.get_color() for line in ax.lines}) == 3
    assert len({line.get_linestyle() for line in ax.lines}) == 3
    assert len(legend(ax)) == 3


@pytest.mark.parametrize("weights", [None, np.arange(1.0, 12)])
def test_band_is_that_of_statsmodels(weights):
    fit = "ols" if weights is None else covary.regress(X, Y, weights=weights)
    (band,) = of_type(plot.line(X, Y, fit, band=0.9), PolyCollection)
    x, y = band.get_paths()[0].vertices.T
    model = sm.WLS(Y, sm.add_constant(X), 1.0 if weights is None else weights).fit()
    lower, upper = model.get_prediction(sm.add_constant(x)).conf_int(alpha=0.1).T
    assert (np.isclose(y, lower) | np.isclose(y, upper)).all()
    assert np.isclose(y, lower).sum() > 100 < np.isclose(y, upper).sum()


def test_an_undefined_line_still_shows_the_points():
    ax = plot.line([1, 1, 1], [1, 2, 3], residuals=True)
    assert len(offsets(ax)) == 3
    assert legend(ax) == ["least squares: undefined"]


def test_descent_draws_the_lines_of_its_history():
    ax = plot.descent(RUN, X, Y, steps=range(0, 80, 15))
    steps = [0, 15, 30, 45, 60, 75, 200]
    for line, step in zip(ax.lines, steps, strict=True):
        assert_on_line(line.get_xydata(), RUN.history.coef[step], RUN.history.intercept[step])
    assert len(plot.descent(RUN, X, Y, steps=()).lines) == 2
    assert 2 < len(plot.descent(RUN, X, Y).lines) <= 7
    assert len(legend(plot.descent(RUN, X, Y, steps=range(200)))) <= 10
    assert legend(plot.descent(descend(max_iter=0), X, Y)) == ["start", "step 0 (last)"]


def test_loss_by_step_takes_any_number_of_columns(rng):
    wide = covary.gradient_descent(rng.normal(size=(11, 3)), Y, history=True)
    ax = plot.descent({"one": RUN, "three": wide})
    for line, run in zip(ax.lines, (RUN, wide), strict=True):
        assert_allclose(line.get_xydata(), list(enumerate(run.history.mse)))
    assert ax.get_yscale() == "log"


@pytest.mark.parametrize("weights", [None, np.arange(11.0)])
@pytest.mark.parametrize("offset", [0, 2000])
def test_contours_are_level_sets_of_the_true_error(weights, offset):
    ax = plot.loss_surface(X + offset, Y, weights=weights)
    (contours,) = [each for each in of_type(ax, ContourSet) if not each.filled]
    assert len(contours.levels) >= 7
    for level, path in zip(contours.levels, contours.get_paths()):
        slope, intercept = path.vertices.T[:, :, None]
        errors = np.average((slope * (X + offset) + intercept - Y) ** 2, 1, weights)
        assert_allclose(errors, level, rtol=0.01)  # contours are interpolated on a grid


def test_paths_lie_on_the_surface_and_in_view():
    runs = [RUN, descend(coef_init=5, intercept_init=9)]
    ax = plot.loss_surface(X, Y, runs, ax=Figure().add_subplot(projection="3d"))
    for line, run in zip(ax.lines[::2], runs):
        path = run.history
        assert_allclose(line.get_data_3d(), [path.coef[:, 0], path.intercept, path.mse])
    assert_allclose(np.ravel(ax.lines[-1].get_data_3d()[:2]), np.polyfit(X, Y, 1))
    flat = plot.loss_surface(X, Y, runs)
    assert flat.viewLim.contains(-3, -5) and flat.viewLim.contains(5, 9)


@pytest.mark.parametrize("kind", ["contour", "3d"])
@pytest.mark.parametrize("y", [2 * X, 0 * X], ids=["perfect", "constant"])
def test_surface_of_a_fit_without_error(kind, y):
    ax = plot.loss_surface(X, y, kind=kind)
    ax.figure.draw_without_rendering()
    assert legend(ax) == ["least error, 0"]


@pytest.mark.parametrize("onto", [0, 1])
@pytest.mark.parametrize("scale", [False, True])
def test_projection(onto, scale):
    table = pd.DataFrame({"a": X + 100, "b": 3 * Y})
    result = covary.pca(table, scale=scale, whiten=True)
    ax = plot.projection(table[["b", "a"]], result, onto=onto)
    centred = ((table - table.mean()) / (table.std() if scale else 1)).to_numpy()
    axis = np.linalg.svd(centred)[2][onto]
    assert_allclose(offsets(ax), centred, atol=1e-12)
    assert_allclose(offsets(ax, 1), np.outer(centred @ axis, axis), atol=1e-12)
    assert_on_line(ax.lines[onto].get_xydata(), axis[1] / axis[0], 0)
    assert ax.get_xlabel() == f"a, {'standardised' if scale else 'centred'}"
    assert_equal_scales(ax)


@pytest.fixture(scope="module")
def cancer():
    table = load_breast_cancer(as_frame=True).data
    return table, covary.pca(table, scale=True)


def test_scree_marks_the_elbow_that_pca_keeps(cancer):
    table, result = cancer
    ax = plot.scree(result)
    variances = np.linalg.eigvalsh(table.corr())[::-1]
    assert_allclose(ax.lines[0].get_xydata(), list(enumerate(variances, 1)))
    assert_allclose(ax.figure.axes[1].lines[0].get_ydata(), variances.cumsum() / 30)
    assert ax.lines[1].get_xdata()[0] == covary.pca(table, "elbow", scale=True).n_components
    assert legend(plot.scree(covary.pca(table, 5))) == ["variance", "cumulative share"]


def test_biplot_reads_scores_and_loadings_off_their_own_axes(cancer):
    table, result = cancer
    ax = plot.biplot(table[table.columns[::-1]], result, components=(2, 0), max_loadings=5)
    assert_equal_scales(ax)
    assert_allclose(offsets(ax), result.transform(table)[:, [2, 0]])
    loadings = pd.DataFrame(result.loadings[[2, 0]].T, table.columns)
    labels = {text.get_text(): text.xy for text in ax.texts if text.get_text()}
    assert set(labels) == set((loadings**2).sum(axis=1).nlargest(5).index)
    top, right = ax.child_axes
    for name, (x, y) in labels.items():
        x = np.interp(x, ax.get_xlim(), top.get_xlim())
        y = np.interp(y, ax.get_ylim(), right.get_ylim())
        assert_allclose([x, y], loadings.loc[name])
    assert top.get_xlabel() == "loadings, the 5 longest of 30"


def test_biplot_does_not_flatten_a_thin_cloud(rng):
    ax = plot.biplot(rng.normal(size=(50, 2)) * [1000, 1])
    ax.figure.draw_without_rendering()
    assert np.ptp(offsets(ax)[:, 1]) > np.ptp(ax.get_ylim()) / 2
    assert {text.get_text() for text in ax.texts} >= {"x0", "x1"}


@pytest.mark.parametrize(("count", "size"), [(12, (4.5, 4)), (12, (6.4, 4.8)), (30, (8, 6))])
def test_biplot_labels_keep_apart_at_any_size(cancer, count, size):
    ax = plot.biplot(*cancer, max_loadings=count)
    ax.figure.set_size_inches(size)
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in ax.texts if text.get_text()]
    assert len(boxes) == count
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


WEIGHTED = covary.fit_line(X, Y, weights=np.arange(1, 12))
GAPS = np.where(XY == 2, np.nan, XY)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plot.line(XY, Y), ValueError, "x must be one column"),
        (lambda: plot.line(X, Y[1:]), ValueError, "11 rows but y has 10"),
        (lambda: plot.line(X, X * np.nan), ValueError, "no rows are left"),
        (lambda: plot.line(X.astype("M8[D]"), Y), TypeError, "dates"),
        (lambda: plot.line(X, Y, "lasso"), ValueError, "fits must be one of"),
        (lambda: plot.line(X, Y, (1.0, 2.0)), TypeError, "fits must hold"),
        (lambda: plot.line(X, Y, covary.fit_line(X, XY)), ValueError, "2 slopes"),
        (lambda: plot.line(X, Y, band=95), ValueError, "band must be a level between 0 and 1"),
        (lambda: plot.line(X, Y, "orthogonal", band=0.9), ValueError, "least-squares line"),
        (lambda: plot.line(X, Y, WEIGHTED, band=0.9), ValueError, "result of regress"),
        (lambda: plot.descent(covary.gradient_descent(X, Y)), ValueError, "history=True"),
        (lambda: plot.descent(X, Y, RUN), TypeError, "result of gradient_descent"),
        (lambda: plot.descent(RUN, X), TypeError, "together"),
        (lambda: plot.descent(RUN, steps=[1]), ValueError, "needs x and y"),
        (lambda: plot.descent(RUN, X, Y, steps=[201]), ValueError, "0 to 200"),
        (lambda: plot.descent([RUN, RUN], X, Y), ValueError, "one descent"),
        (lambda: plot.loss_surface(0 * X, Y), ValueError, "two different values"),
        (lambda: plot.loss_surface(X, Y, kind="wire"), ValueError, "kind must be one of"),
        (lambda: plot.loss_surface(X, Y, kind="3d", ax=Figure().gca()), ValueError, "projection"),
        (lambda: plot.projection(np.eye(3)), ValueError, "two columns"),
        (lambda: plot.projection(XY, onto=2), ValueError, r"0 \(PC1\) to 1"),
        (lambda: plot.projection(np.ones((4, 2))), ValueError, "do not vary"),
        (lambda: plot.scree(covary.pca(GAPS, nan_policy="propagate")), ValueError, "is NaN"),
        (lambda: plot.biplot(XY, covary.pca(XY, 1)), ValueError, "components has 1"),
        (lambda: plot.biplot(XY, components=(0, 0)), ValueError, "two different"),
        (lambda: plot.biplot(covary.pca(XY), XY), TypeError, "X must hold real numbers"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_figure(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert pyplot.get_fignums() == []
