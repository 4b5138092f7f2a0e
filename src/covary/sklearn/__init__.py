"""scikit-learn estimators computed by covary: change the import and keep the rest."""

from ._descent import GradientDescentRegressor
from ._linear import LinearRegression, Ridge
from ._pca import PCA
from ._ridge_search import RidgeCV
from ._scaler import StandardScaler

__all__ = [
    "PCA",
    "GradientDescentRegressor",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "StandardScaler",
]
