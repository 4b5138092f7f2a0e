"""A regression and a PCA of the diabetes data that scikit-learn ships.

The data are 442 patients from Efron, Hastie, Johnstone and Tibshirani (2004), "Least Angle
Regression": ten measurements each, and how far the disease had progressed a year later.
"""

from sklearn.datasets import load_diabetes

import covary

diabetes = load_diabetes(scaled=False)
X, progression, names = diabetes.data, diabetes.target, diabetes.feature_names

bmi = covary.fit_line(X[:, names.index("bmi")], progression)
print(f"Progression rises by {bmi.slope:.2f} ± {bmi.slope_stderr:.2f} per unit of body mass index")
print(f"(r = {bmi.r:.3f}, n = {bmi.n}).")

fit = covary.regress(X, progression)
print(f"\nRegression on all {len(names)} measurements: R-squared = {fit.r2:.3f}")
print(f"{'':6}{'coef':>9}{'stderr':>9}{'p':>10}")
for name, coef, stderr, p in zip(names, fit.coef, fit.stderr, fit.pvalues):
    print(f"{name:6}{coef:9.3f}{stderr:9.3f}{p:10.2g}")

# The columns are in different units, so standardise them. Keep 80% of the variance.
result = covary.pca(X, 0.8, scale=True)
shares = result.explained_variance_ratio
print(f"\nPCA: {result.n_components} components keep {shares.sum():.1%} of the variance")
print(f"{'':6}" + "".join(f"{f'PC{k + 1}':>8}" for k in range(result.n_components)))
print(f"{'share':6}" + "".join(f"{share:8.1%}" for share in shares))
for name, loadings in zip(names, result.loadings.T):
    print(f"{name:6}" + "".join(f"{loading:8.2f}" for loading in loadings))
