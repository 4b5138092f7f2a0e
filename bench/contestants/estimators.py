"""covary's estimators beside those of the same name in scikit-learn and its oneDAL extension."""

from functools import partial

import numpy as np

from .registry import estimators_named, library, operation

MODULES = {"PCA": "decomposition", "StandardScaler": "preprocessing"}


def each_estimator(name):
    if library("sklearn"):
        yield "covary", getattr(library("covary.sklearn"), name)
        yield from estimators_named(MODULES.get(name, "linear_model"), name)


def configured(estimator, case):
    settings = {"PCA": {"n_components": case.k}, "RidgeCV": {"alphas": np.logspace(-2, 4, 20)}}
    return partial(estimator, **settings.get(estimator.__name__, {}))


def fitting(case, estimator, method, attribute):
    def fit(make):
        return getattr(getattr(make(), method)(case.X, case.y, **weights), attribute)

    weights = {"sample_weight": case.weights} if case.weighted else {}
    for peer, found in each_estimator(estimator):
        if (peer, estimator) == ("scikit-learn", "PCA"):  # its default may be a random sketch
            solver = "covariance_eigh" if case.rows > case.columns else "full"
            yield "scikit-learn, exact", partial(fit, partial(found, case.k, svd_solver=solver))
        yield peer, partial(fit, configured(found, case))


def applying(case, estimator, method):
    training = case.head(500)
    if estimator == "PCA":  # every contestant gets the same axes, whatever its solver
        axes = library("covary").pca(training.X, case.k, solver="svd").components
    for peer, found in each_estimator(estimator):
        exact = {"svd_solver": "full"} if method == "score_samples" else {}
        fitted = configured(found, case)(**exact).fit(training.X, training.y)
        if estimator == "PCA":
            fitted.components_ = axes.astype(fitted.components_.dtype)
        data = fitted.transform(case.X) if method == "inverse_transform" else case.X
        yield peer, partial(getattr(fitted, method), data, *[case.y] * (method == "score"))


for name, attribute in {
    "LinearRegression.fit": "coef_",
    "Ridge.fit": "coef_",
    "RidgeCV.fit": "best_score_",
    "PCA.fit": "explained_variance_",
    "StandardScaler.fit": "var_",
    "StandardScaler.partial_fit": "var_",
}.items():
    estimator, method = name.split(".")
    shape = "columns" if estimator == "StandardScaler" else "matrix"
    fixed = {"estimator": estimator, "method": method, "attribute": attribute}
    operation(name, shape, weights=estimator != "PCA", **fixed)(fitting)

for name in (
    "Ridge.predict",
    "Ridge.score",
    "PCA.score_samples",
    "PCA.transform",
    "PCA.inverse_transform",
    "StandardScaler.transform",
    "StandardScaler.fit_transform",
    "StandardScaler.inverse_transform",
):
    estimator, method = name.split(".")
    shape = "matrix" if method == "score_samples" else "columns"
    operation(name, shape, estimator=estimator, method=method)(applying)


@operation("GridSearchCV of a pipeline", "pipeline")
def grid_search(case):
    def search(*steps):
        pipeline = library("sklearn.pipeline").make_pipeline(*(step() for step in steps))
        grid = {"pca__n_components": [case.k // 2, case.k], "ridge__alpha": [0.1, 100]}
        searched = library("sklearn.model_selection").GridSearchCV(pipeline, grid, cv=3)
        return searched.fit(case.X, case.y).best_score_

    steps = [dict(each_estimator(name)) for name in ("StandardScaler", "PCA", "Ridge")]
    for peer in ("covary", "scikit-learn") if library("sklearn") else ():
        yield peer, partial(search, *(step[peer] for step in steps))
