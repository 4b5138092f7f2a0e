"""Fast, accurate variance, covariance, linear regression and PCA."""

from ._config import show_config
from ._descent import Descent, History, gradient_descent
from ._groups import Groups, groupby
from ._kernels import VERSION as __version__  # noqa: F401
from ._line import Line, fit_line
from ._many import Lines, Regressions, Statistic
from ._moments import Moments
from ._mse import mse, mse_gradient
from ._parallel import threads
from ._pca import PrincipalComponents, pca
from ._regression import Regression, regress
from ._statistics import center, corr, cov, mean, std, var
from ._windows import Windows, ewm, expanding, rolling

__all__ = [
    "Descent",
    "Groups",
    "History",
    "Line",
    "Lines",
    "Moments",
    "PrincipalComponents",
    "Regression",
    "Regressions",
    "Statistic",
    "Windows",
    "center",
    "corr",
    "cov",
    "ewm",
    "expanding",
    "fit_line",
    "gradient_descent",
    "groupby",
    "mean",
    "mse",
    "mse_gradient",
    "pca",
    "regress",
    "rolling",
    "show_config",
    "std",
    "threads",
    "var",
]
