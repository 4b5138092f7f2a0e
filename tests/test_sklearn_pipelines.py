"""The estimators among scikit-learn's tools, and on frames, streams and Dask collections."""

import pickle
import subprocess
import sys
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn
from reference import assert_near, with_spectrum
from sklearn import decomposition, linear_model, preprocessing
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import estimator_checks

import covary
from covary import _lapack
from covary.sklearn import (
    PCA,
    GradientDescentRegressor,
    LinearRegression,
    Ridge,
    RidgeCV,
    StandardScaler,
)

STREAMING = [LinearRegression(), Ridge(3.0), PCA(2, whiten=True), StandardScaler()]
ESTIMATORS = [*STREAMING, RidgeCV(), RidgeCV(cv=3), GradientDescentRegressor()]
NAMES = list("abcde")

each = pytest.mark.parametrize


@pytest.fixture
def X(rng):
    return rng.normal(size=(90, 5)) @ rng.normal(size=(5, 5)) + 100


@pytest.fixture
def y(X, rng):
    return X @ np.arange(5) + rng.normal(size=len(X))


def output(estimator, X):
    return estimator.predict(X) if hasattr(estimator, "predict") else estimator.transform(X)


def weighting(estimator, weights):
    return {} if isinstance(estimator, PCA) else {"sample_weight": weights}


def assert_same_fit(ours, expected):
    names = [name for name in dir(expected) if name.endswith("_") and name[0] != "_"]
    for name in set(names) - {"feature_names_in_", "solver_", "history_", "n_iter_"}:
        np.testing.assert_allclose(getattr(ours, name), getattr(expected, name), 1e-8, 1e-10)


@each("estimator", ESTIMATORS, ids=repr)
def test_scikit_learns_checks_pass(estimator):
    estimator_checks.check_estimator(estimator, on_skip=None)
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
    estimator_checks.check_param_validation(name, estimator)


@each("estimator", [PCA(), StandardScaler()], ids=repr)
@each(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_scikit_learns_checks_of_outputs_pass(estimator, check):
    check(type(estimator).__name__, estimator)


def test_importing_covary_does_not_import_scikit_learn():
    code = "import sys, covary; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_grid_search_in_processes_matches_scikit_learn(X, y):
    def search(scaler, pca, ridge, n_jobs):
        steps = Pipeline([("scale", scaler()), ("pca", pca()), ("ridge", ridge())])
        grid = {"pca__n_components": [2, 4], "ridge__alpha": [0.1, 10]}
        return GridSearchCV(steps, grid, cv=3, n_jobs=n_jobs).fit(pd.DataFrame(X, columns=NAMES), y)

    ours = search(StandardScaler, PCA, Ridge, 2)
    theirs = search(preprocessing.StandardScaler, decomposition.PCA, linear_model.Ridge, 1)
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)))
    assert "components_" in ours._repr_html_()


def test_metadata_is_routed(X, y, rng):
    def fitted(scaler, ridge):
        scorer = make_scorer(mean_squared_error, greater_is_better=False)
        search = ridge(cv=GroupKFold(3), scoring=scorer.set_score_request(sample_weight=False))
        steps = [step.set_fit_request(sample_weight=True) for step in (scaler(), search)]
        return make_pipeline(*steps).fit(X, y, sample_weight=weights, groups=np.arange(90) % 7)

    weights = rng.uniform(0, 5, 90)
    with sklearn.config_context(enable_metadata_routing=True):
        ours = fitted(StandardScaler, RidgeCV)
        theirs = fitted(preprocessing.StandardScaler, linear_model.RidgeCV)
        assert_same_fit(ours[-1], theirs[-1])
        for cv in (None, 3):
            models = (kind(cv=cv).fit(X, y, weights) for kind in (RidgeCV, linear_model.RidgeCV))
            assert_same_fit(*models)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        RidgeCV(cv=GroupKFold(3)).fit(X, y, groups=np.arange(90) % 7)


@each("estimator", STREAMING, ids=repr)
@each("size", [1, 4, 50])
def test_partial_fit_is_one_fit(estimator, size, X, y, rng):
    weights = rng.integers(0, 4, 90).astype(float)
    streamed = clone(estimator)
    for start in range(0, 90 + size, size):  # the last batch is empty
        rows = slice(start, start + size)
        streamed.partial_fit(X[rows], y[rows], **weighting(estimator, weights[rows]))
        if start == 20:
            output(streamed, X)
        streamed = pickle.loads(pickle.dumps(streamed))
    whole = clone(estimator).fit(X, y, **weighting(estimator, weights))
    np.testing.assert_allclose(output(streamed, X), output(whole, X), 1e-9, 1e-10)
    assert_same_fit(streamed, whole)


@each("estimator", [*STREAMING[:2], PCA(), StandardScaler()], ids=repr)
@each("shape", [(40, 5), (1200, 40)])
def test_partial_fit_continues_a_fit_and_fit_starts_afresh(estimator, shape, rng):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    half, whole = len(X) // 2, clone(estimator).fit(X, y)
    model = clone(estimator).fit(X[:half], y[:half]).partial_fit(X[half:], y[half:])
    assert_same_fit(model, whole)
    assert_same_fit(model.partial_fit(X + 1, y).fit(X, y), whole)


@each(("estimator", "shape"), [(Ridge(), (5, 9)), (PCA(2), (600, 40))], ids=repr)
def test_partial_fit_never_silently_forgets_a_fit(estimator, shape, rng):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    with pytest.raises(ValueError, match="fit kept no summary"):
        clone(estimator).fit(X, y).partial_fit(X, y)


def test_partial_fit_solves_once_and_only_when_read(X, monkeypatch):
    calls, svd = [], _lapack.svd
    monkeypatch.setattr(_lapack, "svd", lambda matrix: calls.append(1) or svd(matrix))
    model = PCA(3).partial_fit(X[:2])
    with pytest.raises(NotFittedError, match="n_components=3 must be"):
        model.transform(X)
    model.partial_fit(X[2:]).set_params(n_components=1)
    assert not calls
    assert model.transform(X).shape == (90, 3) and len(model.explained_variance_) == 3
    assert len(calls) == 1


@each("estimator", STREAMING, ids=repr)
def test_a_refused_batch_changes_nothing(estimator, X, y):
    model = clone(estimator).partial_fit(X, y)
    for bad in (X[:, :4], np.where(X > 101, np.inf, X)):
        with pytest.raises(ValueError, match=r"features|infinite"):
            model.partial_fit(bad, y)
    assert_same_fit(model, clone(estimator).fit(X, y))


def test_partial_fit_refuses_other_targets(X, y):
    targets = pd.DataFrame({"u": y, "v": -y})
    model = Ridge().partial_fit(X, targets)
    for other in (y, targets[["v", "u"]]):
        with pytest.raises(ValueError, match="y has"):
            model.partial_fit(X, other)


def in_chunks(X):
    return pa.concat_tables(pa.table(dict(zip(NAMES, part.T))) for part in (X[:37], X[37:]))


FRAMES = {
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).convert_dtypes(),
    "polars": lambda X: pl.DataFrame(X, NAMES),
    "arrow": in_chunks,
    "embedding": lambda X: pl.DataFrame({"e": X}),
    "lists": np.ndarray.tolist,
    "masked": np.ma.array,
    "objects": lambda X: X.astype(object),
}


@each("estimator", ESTIMATORS, ids=repr)
@each("kind", FRAMES)
@pytest.mark.filterwarnings("error")
def test_any_container_gives_the_same_fit(estimator, kind, X, y):
    frame = FRAMES[kind](X)
    model, expected = clone(estimator).fit(frame, pd.Series(y)), clone(estimator).fit(X, y)
    assert_same_fit(model, expected)
    np.testing.assert_allclose(output(model, frame), output(expected, X), 1e-9, 1e-10)
    np.testing.assert_allclose(output(model, frame[:1]), output(expected, X[:1]), 1e-9, 1e-10)
    if kind in ("pandas", "polars", "arrow"):
        assert list(model.feature_names_in_) == NAMES
        assert not hasattr(model.fit(X, y), "feature_names_in_")


@each("estimator", ESTIMATORS, ids=repr)
@each("names", [NAMES, range(5)])
def test_reordered_columns_are_refused(estimator, names, X, y):
    frame = pd.DataFrame(X, columns=names)
    model = clone(estimator).fit(frame, y)
    for reordered in (frame.iloc[:, ::-1], dd.from_pandas(frame.iloc[:, ::-1], 2)):
        with pytest.raises(ValueError, match=r"same order|but the fit had"):
            output(model, reordered)


@each("estimator", [*STREAMING, RidgeCV()], ids=repr)
@each("convert", [np.int64, np.float32, lambda X: pl.DataFrame(X), pd.DataFrame])
def test_fit_does_not_copy(estimator, convert, rng):
    values = rng.normal(size=(100_000, 16)) * 100
    X, y = convert(values), rng.normal(size=100_000)
    clone(estimator).fit(X[:100], y[:100])
    tracemalloc.start()
    with covary.threads(1):
        clone(estimator).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 6


@each("estimator", ESTIMATORS, ids=repr)
def test_bad_input_is_refused_by_name(estimator, X, y):
    estimator = clone(estimator)
    with pytest.raises(TypeError, match="Sparse data"):
        estimator.fit(scipy.sparse.csr_array(X), y)
    with pytest.raises(TypeError, match="'town'"):
        estimator.fit(pd.DataFrame(X, columns=NAMES).assign(town="Ely"), y)
    with pytest.raises(NotFittedError):
        output(estimator, X)
    model, spoiled = clone(estimator).fit(X, y), X.copy()
    spoiled[70, 2] = np.inf
    for call in (lambda: estimator.fit(spoiled, y), lambda: output(model, spoiled)):
        with pytest.raises(ValueError, match="infinite value at row 70, column 2"):
            call()
    if not isinstance(estimator, StandardScaler):
        masked = np.ma.masked_invalid(spoiled)
        for call in (lambda: estimator.fit(masked, y), lambda: output(model, masked[70:71])):
            with pytest.raises(ValueError, match=r"\(NaN\) at row 7?0, column 2; impute"):
                call()
    if not isinstance(estimator, PCA):
        with pytest.raises(ValueError, match="sample_weight must be finite and not negative"):
            estimator.fit(X, y, sample_weight=-np.ones(90))
    if hasattr(estimator, "predict"):
        with pytest.raises(ValueError, match="different indexes"):
            estimator.fit(pd.DataFrame(X), pd.Series(y)[::-1])


@each(
    ("estimator", "message"),
    [
        (LinearRegression(positive=True), "positive=True"),
        (Ridge(positive=True), "positive=True"),
        (Ridge(np.array([1, 2])), "number of penalties"),
        (Ridge(np.array([-1])), "alpha"),
        (RidgeCV([0, 1]), "alphas"),
        (RidgeCV(cv=2, store_cv_results=True), "store_cv_results"),
        (RidgeCV(cv=90), "at least 2 rows"),
        (PCA(6), "n_components=6"),
        (PCA(1.0), "n_components"),
    ],
    ids=repr,
)
def test_unsupported_parameters_are_refused_by_name(estimator, message, X, y):
    PCA(1).fit(X)  # having accepted 1 must not let 1.0 through
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y)


@each("cv", [None, 2])
def test_ridge_cv_refuses_squares_that_overflow(cv, X, y):
    with pytest.raises(ValueError, match="squares of X overflow"):
        RidgeCV(cv=cv).fit(X * 1e200, y)


@each("estimator", STREAMING, ids=repr)
def test_partial_fit_takes_dask_frames_of_embeddings(estimator, X, y):
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(pd.DataFrame({"e": list(X), "y": y}), 3)
        model = clone(estimator)
        for part in frame.partitions:
            model.partial_fit(part[["e"]], part["y"])
    assert_same_fit(model, clone(estimator).fit(X, y))


@each("estimator", [*ESTIMATORS, RidgeCV(scoring="r2", store_cv_results=True)], ids=repr)
@each("kind", ["array", "frame"])
def test_dask_gives_the_same_fit_and_lazy_outputs(estimator, kind, X, y, rng):
    weights = rng.uniform(0, 2, 90)
    if kind == "array":
        lazy_X, lazy_y = da.from_array(X, ((40, 0, 50), (2, 3))), da.from_array(y, 25)
        lazy_weights = da.from_array(weights, 30)
    else:
        frame = dd.from_pandas(pd.DataFrame(X, columns=NAMES).assign(y=y, w=weights), 4)
        lazy_X, lazy_y, lazy_weights = frame[NAMES], frame["y"], frame["w"]
    model = clone(estimator).fit(lazy_X, lazy_y, **weighting(estimator, lazy_weights))
    expected = clone(estimator).fit(X, y, **weighting(estimator, weights))
    assert_same_fit(model, expected)
    assert hasattr(model, "feature_names_in_") == (kind == "frame")
    result = output(model, lazy_X)
    assert isinstance(result, da.Array)
    np.testing.assert_allclose(result.compute(), output(expected, X), 1e-8, 1e-9)
    if hasattr(model, "inverse_transform"):
        restored = expected.inverse_transform(output(expected, X))
        np.testing.assert_allclose(model.inverse_transform(result).compute(), restored)
    if hasattr(model, "score"):
        assert model.score(lazy_X, lazy_y) == pytest.approx(expected.score(X, y))


@each("dtype", ["f8", "f4"])
def test_partial_fit_continues_a_ridge_of_many_columns(dtype, rng):
    X, y = rng.normal(size=(600, 120)).astype(dtype), rng.normal(size=600).astype(dtype)
    X[:, 9] = X[:, 0] + X[:, 1]
    model = pickle.loads(pickle.dumps(Ridge().fit(X[:300], y[:300]))).partial_fit(X[300:], y[300:])
    np.testing.assert_allclose(model.coef_, Ridge().fit(X, y).coef_, 0, 1e-7)


@each("smallest", [0.1, 2e-4, 1e-7])
def test_leave_one_out_on_wide_data_of_any_condition(smallest, rng):
    X = with_spectrum(rng, 20, 30, np.geomspace(1, smallest, 19))
    y, alpha = rng.normal(size=20), 1e-9
    model = RidgeCV([alpha], store_cv_results=True).fit(X, y)
    fits = [covary.regress(np.delete(X, i, 0), np.delete(y, i), alpha=alpha) for i in range(20)]
    errors = np.array([y[i] - fit.predict(X[[i]])[0] for i, fit in enumerate(fits)])
    assert_near(np.sqrt(model.cv_results_[:, 0]), abs(errors), 1e-6, abs(errors).max())
    coef = covary.regress(X, y, alpha=alpha).coef
    assert_near(model.coef_, coef, 1e-9, np.linalg.norm(coef))
