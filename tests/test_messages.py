"""Objects as Dask rebuilds them: with their arrays inside a message, at any address."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import covary

pytestmark = pytest.mark.usefixtures("instruction_set")


def received(value, memory=bytes):
    buffers = []
    header = pickle.dumps(value, 5, buffer_callback=buffers.append)
    odd = [memoryview(memory(b"x" + buffer.raw()))[1:] for buffer in buffers]
    return pickle.loads(header, buffers=odd)


def assert_unchanged(value, *uses):
    for use in uses:
        assert_allclose(use(received(value)), use(value), 1e-12, 1e-12)


@pytest.fixture(params=[(50, 3), (3000, 5), (6, 30)], ids=str)
def X(request, rng):
    return rng.normal(size=request.param)


@pytest.fixture
def y(X, rng):
    return rng.normal(size=len(X))


def test_moments(X, y):
    assert_unchanged(
        covary.Moments().update(X, y),
        lambda moments: (moments + moments).regress().coef,
        lambda moments: (moments + covary.Moments().update(X + 1, y)).pca(2).singular_values,
        lambda moments: moments.regress().stderr,
        lambda moments: moments.cov(),
    )


@pytest.mark.parametrize("alpha", [0, 2])
def test_regressions(X, y, alpha):
    assert_unchanged(
        covary.regress(X, y, alpha=alpha),
        lambda fit: fit.predict(X),
        lambda fit: fit.stderr,
        lambda fit: fit.predict_interval(X),
    )


def test_principal_components(X):
    assert_unchanged(
        covary.pca(X, 2, scale=True),
        lambda result: result.inverse_transform(result.transform(X)),
        lambda result: result.explained_variance * result.explained_variance_ratio,
    )


def test_groups_and_windows(X, y):
    x, rows = X[:, 0], np.arange(len(X))
    for subsets in [
        covary.groupby(rows % 2),
        covary.rolling(4, times=rows),
        covary.ewm(3, times=rows),
    ]:
        assert_unchanged(
            subsets,
            lambda each: each.var(X),
            lambda each: each.fit_line(x, 2 * x + 1e-9 * y).mse,  # which has to be redone
        )


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "PCA", "StandardScaler"])
def test_estimators(X, y, name):
    def outputs(estimator):
        return estimator.predict(X) if hasattr(estimator, "predict") else estimator.transform(X)

    kind = getattr(pytest.importorskip("covary.sklearn"), name)
    assert_unchanged(kind().fit(X, y), outputs)
    if hasattr(kind, "partial_fit") and len(X) > X.shape[1]:
        assert_unchanged(kind().partial_fit(X, y), lambda each: outputs(each.partial_fit(X + 1, y)))


def test_coefficients_that_are_changed_in_place(X, y):
    model = received(pytest.importorskip("covary.sklearn").Ridge().fit(X, y), bytearray)
    assert not model.coef_.flags.aligned
    model.predict(X)
    model.coef_[:] = 1
    assert_allclose(model.predict(X), X.sum(axis=1) + model.intercept_, atol=1e-12)


def test_no_copy_outlives_its_object(rng):
    X = rng.normal(size=(3, 20_000))
    result = covary.pca(X, 2)
    tracemalloc.start()
    for _ in range(10):
        received(result).transform(X)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < X.nbytes
