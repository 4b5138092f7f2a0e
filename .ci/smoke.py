"""Check an installed covary against NumPy, with nothing else installed but SciPy."""

import numpy as np
from numpy.testing import assert_allclose

import covary

covary.show_config()

rng = np.random.default_rng(0)
X = rng.normal(size=(30_000, 19)) @ (np.eye(19) + 0.2) + 100
y = X @ np.arange(1, 20) + rng.normal(size=len(X))
centred = X - X.mean(axis=0)

coef = np.linalg.lstsq(centred, y - y.mean(), rcond=None)[0]
fit = covary.regress(X, y)
assert_allclose(fit.coef, coef, rtol=1e-9)
assert_allclose(fit.predict(X), centred @ coef + y.mean(), rtol=1e-9)

_, singular_values, axes = np.linalg.svd(centred, full_matrices=False)
model = covary.pca(X, 3)
assert_allclose(model.singular_values, singular_values[:3], rtol=1e-9)
assert_allclose(abs(model.transform(X)), abs(centred @ axes[:3].T), atol=1e-8)

print("The regression and the PCA agree with NumPy.")
