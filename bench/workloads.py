"""The headline workloads, and the speed-up that each is held to."""

from functools import partial
from typing import NamedTuple

from cases import Case


class Workload(NamedTuple):
    section: str
    operation: str
    case: Case
    target: float | None = None  # the fastest peer's time over covary's
    against: tuple[str, ...] = ()  # the peers that the target is set against, if not all
    loop_target: float | None = None  # the Python loop's time over covary's

    def __str__(self):
        return f"{self.operation}: {self.case}"


LOOPS, CORE = "Python loops", "Core"
SHAPES, PIPELINES, MANY = "Other shapes", "Pipelines", "Many small fits"
SKLEARN, NUMPY = ("scikit-learn",), ("NumPy",)
TALL = [(2_000_000, 8), (1_000_000, 32), (200_000, 128)]
SMALL = partial(Case, 200, 8)

WORKLOADS = [
    *(
        Workload(LOOPS, operation, Case(rows, k=steps), loop_target=goal if rows > 500 else None)
        for operation, steps, goal in [
            ("var", 1, 300),
            ("cov(x, y)", 1, 300),
            ("center", 1, 50),
            ("fit_line", 1, None),
            ("gradient_descent", 200, 10_000),
        ]
        for rows in (500, 100_000)
    ),
    Workload(LOOPS, "pca", Case(200, 4, k=2)),
    Workload(LOOPS, "pca", Case(20_000, 8, k=4)),
    Workload(CORE, "var", Case(20_000_000), 2.5),
    Workload(CORE, "var", Case(100_000), 3),
    Workload(CORE, "var", Case(1_000_000, 32), 2),
    Workload(CORE, "fit_line", Case(20_000_000), 2),
    Workload(CORE, "fit_line", Case(100_000), 3),
    *(
        Workload(CORE, operation, Case(*shape, k=k if operation == "pca" else 1), target)
        for operation, targets in {
            "cov": (6, 6, 3),
            "regress": (4, 4, 3),
            "pca": (6, 6, 2.2),
        }.items()
        for shape, k, target in zip(TALL, (4, 16, 32), targets)
    ),
    Workload(CORE, "center", Case(1_000_000, 32), 2),
    Workload(CORE, "center(scale=True)", Case(1_000_000, 32), 8, SKLEARN),
    Workload(CORE, "gradient_descent", Case(100_000, k=200), 20),
    Workload(SHAPES, "pca", Case(100_000, 768, "float32", k=32), 1.2),
    Workload(SHAPES, "pca", Case(500, 10_000, k=32), 4, SKLEARN),
    Workload(SHAPES, "pca", Case(20_000, 4000, "float32", kind="rank 60", k=20), 2, SKLEARN),
    Workload(SHAPES, "PCA.transform", Case(1_000_000, 32, k=16), 2.5, SKLEARN),
    Workload(SHAPES, "regress", Case(1_000_000, 32, kind="nearly collinear"), 2, SKLEARN),
    Workload(SHAPES, "regress", Case(1_000_000, 32, kind="collinear"), 2, SKLEARN),
    Workload(SHAPES, "var", Case(500), 3, NUMPY),
    Workload(SHAPES, "fit_line", Case(500), 2.5, NUMPY),
    Workload(SHAPES, "regress", SMALL(), 8),
    Workload(SHAPES, "pca", SMALL(k=4), 4, SKLEARN),
    Workload(PIPELINES, "LinearRegression.fit", Case(1_000_000, 32), 4),
    Workload(PIPELINES, "PCA.fit", Case(1_000_000, 32, k=16), 6),
    Workload(PIPELINES, "LinearRegression.fit", SMALL(), 4),
    Workload(PIPELINES, "PCA.fit", SMALL(k=4), 4),
    Workload(PIPELINES, "Ridge.predict", Case(1, 8), 10, SKLEARN),
    Workload(PIPELINES, "PCA.transform", Case(1, 8, k=4), 10, SKLEARN),
    Workload(PIPELINES, "RidgeCV.fit", Case(500_000, 32), 10),
    Workload(PIPELINES, "streamed pca", Case(200_000, 128, k=10_000), 3),
    Workload(
        PIPELINES, "streamed pca", Case(1_000_000, 32, k=10_000), 2, ("scikit-learn, in memory",)
    ),
    Workload(PIPELINES, "GridSearchCV of a pipeline", Case(100_000, 32, k=16)),
    Workload(MANY, "fit_line per row", Case(100_000, 100), 3),
    Workload(MANY, "grouped fit_line", Case(5_000_000, k=50_000), 2),
    Workload(MANY, "grouped fit_line", Case(5_000_000, k=10)),
    Workload(MANY, "grouped fit_line", Case(5_000_000, k=1_000_000)),
    Workload(MANY, "grouped regress", Case(2_000_000, 3, k=50_000)),
    Workload(MANY, "rolling fit_line", Case(2_000_000, k=250), 2),
    Workload(MANY, "rolling var", Case(2_000_000, k=250), 5, ("polars",)),
    Workload(MANY, "rolling var", Case(2_000_000, k=100_000), 5, ("polars",)),
    Workload(MANY, "rolling regress", Case(500_000, 3, k=250)),
    Workload(MANY, "ewm var", Case(2_000_000, k=50)),
    Workload(MANY, "pairwise corr", Case(20_000, 200, gaps=0.05), 10),
]
