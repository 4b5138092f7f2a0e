"""The estimators give the answers, shapes and types of scikit-learn's own."""

import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.stats import norm
from sklearn import decomposition, linear_model, preprocessing
from sklearn.metrics import make_scorer, mean_absolute_error, r2_score
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit
from threadpoolctl import threadpool_limits

import covary
from covary.sklearn import (
    PCA,
    GradientDescentRegressor,
    LinearRegression,
    Ridge,
    RidgeCV,
    StandardScaler,
)

SHAPES = [(60, 5), (600, 40), (12, 30), (40, 400)]
ALPHAS = [0.01, 1.0, 30.0, 1000.0]

each = pytest.mark.parametrize


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """scikit-learn alternates between two BLAS libraries, whose idle threads slow each other."""
    with threadpool_limits(1):
        yield


def problem(n, p, targets=(), weighted=False, dtype=np.float64):
    rng = np.random.default_rng(n + p)
    X = rng.normal(size=(n, p)) * np.linspace(1, 3, p) + rng.normal(size=(n, 1)) + 2
    y = X @ rng.normal(size=(p, *targets)) / p + rng.normal(size=(n, *targets)) + 3
    return X.astype(dtype), y.astype(dtype), rng.uniform(0.2, 3, n) if weighted else None


def assert_same(ours, theirs, tolerance=1e-9):
    if theirs is None:
        assert ours is None
        return
    assert np.shape(ours) == np.shape(theirs)
    assert np.asarray(ours).dtype == np.asarray(theirs).dtype
    size = np.nanmax(np.abs(theirs), initial=0)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * size)


def assert_same_attributes(ours, theirs, tolerance=1e-9, but=()):
    names = {name for name in vars(theirs) if name.endswith("_")} - set(but)
    assert names
    for name in names:
        assert_same(getattr(ours, name), getattr(theirs, name), tolerance)


@each("shape", SHAPES)
@each(
    ("targets", "weighted", "intercept"),
    [
        ((), False, True),
        ((), True, False),
        ((1,), True, True),
        ((3,), True, True),
        ((3,), False, False),
    ],
)
class TestRegressors:
    def test_linear_regression(self, shape, targets, weighted, intercept):
        X, y, w = problem(*shape, targets, weighted)
        ours = LinearRegression(fit_intercept=intercept).fit(X, y, w)
        theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y, w)
        assert_same_attributes(ours, theirs, but=["rank_"])
        assert ours.rank_ == min(shape[1], shape[0] - intercept)
        for rows in (X[:1], X + 1):
            assert_same(ours.predict(rows), theirs.predict(rows))
        assert ours.score(X + 1, y, w) == pytest.approx(theirs.score(X + 1, y, w))

    def test_ridge(self, shape, targets, weighted, intercept):
        X, y, w = problem(*shape, targets, weighted)
        for alpha in [2.0, np.array([0.5, 20, 0.5])] if targets == (3,) else [2]:
            ours = Ridge(alpha, fit_intercept=intercept).fit(X, y, w)
            theirs = linear_model.Ridge(alpha, fit_intercept=intercept).fit(X, y, w)
            assert_same_attributes(ours, theirs, but=["n_iter_", "solver_"])
            assert (ours.n_iter_, ours.solver_) == (1, theirs.solver_)
            assert_same(ours.predict(X), theirs.predict(X))

    @each(
        "options",
        [
            {},
            {"store_cv_results": True, "alpha_per_target": True},
            {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
            {"scoring": "r2", "alpha_per_target": True},
            {"cv": 3},
        ],
        ids=str,
    )
    def test_ridge_cv(self, shape, targets, weighted, intercept, options):
        X, y, w = problem(*shape, targets, weighted)
        options = options | {"fit_intercept": intercept}
        ours = RidgeCV(ALPHAS, **options).fit(X, y, w)
        if len(targets) != 1 or targets[0] == 1:
            options.pop("alpha_per_target", None)  # with which scikit-learn needs several targets
        theirs = linear_model.RidgeCV(ALPHAS, gcv_mode="svd", **options).fit(X, y, w)
        assert_same_attributes(ours, theirs, 1e-7)


@each("name", ["LinearRegression", "Ridge", "RidgeCV"])
@each("dtype", [np.float32, np.int64, np.int8])
def test_regressors_have_the_same_types(name, dtype):
    X, y, _ = problem(200, 4, dtype=dtype)
    ours = getattr(covary.sklearn, name)().fit(X, y)
    theirs = getattr(linear_model, name)().fit(X, y)
    if dtype == np.float32:  # before 1.9, scikit-learn's RidgeCV gave float64 here
        theirs.coef_, theirs.intercept_ = theirs.coef_.astype(dtype), dtype(theirs.intercept_)
    assert_same(ours.coef_, theirs.coef_, 1e-4)
    assert_same(ours.intercept_, theirs.intercept_, 1e-4)
    for rows in (X, X[:1], X.astype(float), X.astype(np.float32)):
        assert_same(ours.predict(rows), theirs.predict(rows), 1e-4)


@each(
    "cv",
    [
        KFold(4, shuffle=True, random_state=0),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
        TimeSeriesSplit(3),
        [(np.arange(50) % 30, np.arange(30, 60))],
        [(np.arange(60) < 40, np.arange(60) >= 40)],
    ],
)
@each("scoring", [None, "r2", "neg_mean_squared_error", make_scorer(mean_absolute_error)])
def test_ridge_cv_follows_any_splitter_and_scorer(cv, scoring):
    X, y, w = problem(60, 5, weighted=True)
    ours = RidgeCV([0, *ALPHAS], cv=cv, scoring=scoring).fit(X, y, w)
    theirs = linear_model.RidgeCV([0.0, *ALPHAS], cv=cv, scoring=scoring).fit(X, y, w)
    assert_same_attributes(ours, theirs)


@each("shape", [(30, 4), (9, 8), (10, 8), (12, 30), (30, 400)])
@each("intercept", [True, False])
def test_leave_one_out_is_refitting_without_each_row(shape, intercept):
    X, y, w = problem(*shape, weighted=True)
    X[:, 0] = 1e6 * X[:, 0] + 1e7  # which a Gram matrix would not survive
    w[[2, 5]] = 0
    model = RidgeCV([0.1, 5], fit_intercept=intercept, scoring="r2", store_cv_results=True)
    model.fit(X, y, w)
    for a, alpha in enumerate(model.alphas):
        for i in range(len(X)):
            others = w * (np.arange(len(X)) != i)
            fit = covary.regress(X, y, alpha=alpha, intercept=intercept, weights=others)
            assert model.cv_results_[i, a] == pytest.approx(fit.predict(X[[i]])[0], abs=1e-6)


def test_leave_one_out_on_wide_constant_columns_predicts_the_mean_of_the_others():
    y = np.array([1.0, 4, 2, 8, 5])
    model = RidgeCV([1.0], scoring="r2", store_cv_results=True).fit(np.full((5, 9), 0.3), y)
    assert model.cv_results_[:, 0] == pytest.approx((y.sum() - y) / 4)
    assert not model.coef_.any()


def test_leave_one_out_in_many_blocks_is_the_same_on_any_threads(instruction_set):
    X, y, w = problem(60_000, 11, weighted=True)
    with covary.threads(1):
        alone = RidgeCV(ALPHAS).fit(X, y, w)
    with covary.threads(3):
        shared = RidgeCV(ALPHAS).fit(X, y, w)
    assert alone.best_score_ == shared.best_score_
    assert_same_attributes(alone, linear_model.RidgeCV(ALPHAS).fit(X, y, w))


def test_regressors_keep_a_column_in_tiny_units():
    X, y, _ = problem(100, 3)
    units = np.array([1e-9, 1, 1e9])
    assert_same(LinearRegression().fit(X * units, y).coef_ * units, covary.regress(X, y).coef)


def test_score_keeps_the_conventions_of_r2_score():
    X, y, _ = problem(20, 3)
    model = LinearRegression().fit(X, y)
    for target in (np.ones(20), y[:, None], list(y), y > 3):
        assert model.score(X, target) == pytest.approx(r2_score(target, model.predict(X)))
    with pytest.raises(ValueError, match="NaN"):
        model.score(X, np.where(y > 3, np.nan, y))


def test_gradient_descent_regressor():
    X, y, w = problem(100, 4, weighted=True)
    model = GradientDescentRegressor().fit(X, y, w)
    assert model.converged_
    assert_same(model.predict(X), linear_model.LinearRegression().fit(X, y, w).predict(X), 1e-6)
    options = {"learning_rate": 0.01, "tol": 0, "max_iter": 7, "history": True}
    model = GradientDescentRegressor(**options).fit(X, y)
    assert model.n_iter_ == 7
    assert_same(model.history_.coef, covary.gradient_descent(X, y, **options).history.coef)
    with pytest.warns(UserWarning, match="not converged"):
        GradientDescentRegressor(max_iter=2).fit(X, y)


@each("shape", SHAPES)
@each("n_components", [0, 1, 3, 0.8])
@each("whiten", [False, True])
def test_pca(shape, n_components, whiten):
    X = problem(*shape)[0]
    ours = PCA(n_components, whiten=whiten)
    theirs = decomposition.PCA(n_components, whiten=whiten, svd_solver="full")
    assert_same(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same_attributes(ours, theirs)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
    assert_same(ours.get_covariance(), theirs.get_covariance())
    assert ours.score(X + 1) == pytest.approx(theirs.score(X + 1))
    for rows in (X[:1], X + 1):
        assert_same(ours.transform(rows), scores := theirs.transform(rows))
        assert_same(ours.score_samples(rows), theirs.score_samples(rows))
        if n_components:
            assert_same(ours.inverse_transform(scores), theirs.inverse_transform(scores))


@each("n_components", [None, "mle"])
@each("shape", SHAPES[:2])
@each("dtype", [np.float64, np.float32, np.int32])
def test_pca_of_all_components_and_other_types(n_components, shape, dtype):
    X = problem(*shape, dtype=dtype)[0]
    ours = PCA(n_components).fit(X)
    theirs = decomposition.PCA(n_components, svd_solver="full").fit(X)
    tolerance = 1e-3 if dtype is np.float32 else 1e-9
    assert_same_attributes(ours, theirs, tolerance)
    assert_same(ours.transform(X), theirs.transform(X), tolerance)
    assert_same(ours.score_samples(X), theirs.score_samples(X), tolerance)


@each("unit", [1e1, 1e5, 1e10])
def test_likelihoods_beside_a_column_in_a_far_larger_unit(unit):
    # These columns are orthogonal, so the axes are the columns themselves.
    X = hadamard(8)[:, 1:5] * [unit, 3, 1, 1]
    variances, rows = X.var(axis=0, ddof=1), problem(50, 4)[0] * [unit, 1, 1, 1]
    expected = norm.logpdf(rows, scale=np.sqrt(variances)).sum(axis=1)
    assert_same(PCA(2).fit(X).score_samples(rows), expected)


@each("solver", ["randomized", "arpack", "covariance_eigh", "full"])
def test_every_pca_solver_gets_the_exact_answer(solver):
    X = problem(200, 60)[0]
    ours = PCA(50, svd_solver=solver, random_state=0).fit(X)
    assert_same_attributes(ours, decomposition.PCA(50, svd_solver="full").fit(X))


def test_whitening_leaves_a_null_component_at_zero():
    X = problem(50, 2)[0]
    scores = PCA(whiten=True).fit_transform(np.column_stack([X, X.sum(axis=1)]))
    np.testing.assert_allclose(scores.std(axis=0, ddof=1), [1, 1, 0])


@each("with_mean", [True, False])
@each("with_std", [True, False])
@each("weighted", [False, True])
@each("dtype", [np.float64, np.float32, np.int64])
def test_scaler(with_mean, with_std, weighted, dtype):
    X, _, w = problem(300, 5, weighted=weighted, dtype=dtype)
    X[:, 1] = 7
    if dtype is not np.int64:
        X[::7, 2] = np.nan
    ours = StandardScaler(with_mean=with_mean, with_std=with_std)
    theirs = preprocessing.StandardScaler(with_mean=with_mean, with_std=with_std)
    tolerance = 1e-6 if dtype is np.float32 else 1e-12
    scaled = theirs.fit_transform(X, sample_weight=w)
    assert_same(ours.fit_transform(X, sample_weight=w), scaled, tolerance)
    assert_same_attributes(ours, theirs, tolerance, but=["n_samples_seen_"])
    assert_same(ours.inverse_transform(scaled), theirs.inverse_transform(scaled), tolerance)
    seen = (np.ones(300, int) if w is None else w) @ ~np.isnan(X)
    assert_same(ours.n_samples_seen_, seen[0] if dtype is np.int64 else seen)


def test_scaler_on_awkward_columns():
    steps = np.array([-1, 0, 1] * 100)
    standard = steps * 1.5**0.5
    X = np.column_stack([np.where(steps, 0.3, 0.1 + 0.2), steps * 1e200, steps * np.nan])
    scaled = StandardScaler().fit_transform(X)
    np.testing.assert_allclose(scaled, np.column_stack([0 * steps, standard, X[:, 2]]), atol=1e-15)
    stamps = (1_700_000_000_000_000_001 + steps)[:, None]
    np.testing.assert_allclose(StandardScaler().fit_transform(stamps)[:, 0], standard)
    np.testing.assert_allclose(PCA().fit(stamps).transform(stamps[:3])[:, 0], steps[:3])


def test_scaler_writes_in_place_only_when_asked():
    X = problem(20, 3)[0]
    before = X.copy()
    scaled = StandardScaler().fit_transform(X)
    assert np.array_equal(X, before)
    scaler = StandardScaler(copy=False).fit(X)
    assert scaler.transform(X) is X and np.array_equal(X, scaled)
    assert scaler.inverse_transform(X) is X and np.allclose(X, before)
    assert scaler.transform(X, copy=True) is not X
    X.setflags(write=False)
    assert scaler.transform(X) is not X


@each("rows", [1, 100])
def test_outputs_follow_edited_attributes(rows):
    X, y, _ = problem(100, 4)
    model, pca, scaler = Ridge().fit(X, y), PCA(3).fit(X), StandardScaler().fit(X)
    X = X[:rows]
    for output in (model.predict, pca.transform, scaler.transform):
        output(X)
    model.coef_[1], model.intercept_ = 0, 5
    assert_same(model.predict(X), X @ model.coef_ + 5)
    pca.components_ = -pca.components_[:2]
    pca.mean_[0] = 0
    assert_same(pca.transform(X), (X - pca.mean_) @ pca.components_.T)
    scaler.mean_[:], scaler.scale_[2] = 0, 10
    assert_same(scaler.transform(X), X / scaler.scale_)
    by_hand = LinearRegression()
    by_hand.coef_, by_hand.intercept_ = np.arange(4), 1
    assert_same(by_hand.predict(X), X @ np.arange(4) + 1)


def test_hundreds_of_targets_have_the_same_singular_values(rng):
    X, y = rng.standard_normal((300, 3)), rng.standard_normal((300, 400))
    ours, theirs = covary.sklearn.LinearRegression(), linear_model.LinearRegression()
    assert_same(ours.fit(X, y).singular_, theirs.fit(X, y).singular_)
    assert_same(ours.coef_, theirs.coef_)


def test_assigned_components_transform_float32():
    pca = covary.sklearn.PCA()
    pca.components_, pca.mean_ = np.float32([[0.6, 0.8]]), np.float32([0, 0])
    assert_same(pca.transform(np.float32([[3, 4]])), np.float32([[5]]), 1e-6)


def test_score_refuses_masked_targets():
    X, y, _ = problem(50, 2)
    with pytest.raises(ValueError, match="masked"):
        covary.sklearn.Ridge().fit(X, y).score(X, np.ma.masked_greater(y, np.median(y)))
