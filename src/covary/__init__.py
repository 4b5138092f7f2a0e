"""Fast, accurate variance, covariance, linear regression and PCA."""

from ._config import show_config
from ._descent import Descent, History, gradient_descent, mse, mse_gradient
from ._kernels import VERSION as __version__  # noqa: F401
from ._line import Line, fit_line
from ._moments import Moments
from ._parallel import threads
from ._pca import PrincipalComponents, pca
from ._regression import Regression, regress
from ._statistics import center, corr, cov, mean, std, var

__all__ = [
    "Descent",
    "History",
    "Line",
    "Moments",
    "PrincipalComponents",
    "Regression",
    "center",
    "corr",
    "cov",
    "fit_line",
    "gradient_descent",
    "mean",
    "mse",
    "mse_gradient",
    "pca",
    "regress",
    "show_config",
    "std",
    "threads",
    "var",
]
