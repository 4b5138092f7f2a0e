"""The textbook formulas as plain Python loops over lists: what covary's kernels compile."""

import math


def mean(values):
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total / len(values)


def covariance(x, y):
    x_mean, y_mean, total = mean(x), mean(y), 0.0
    for i in range(len(x)):
        total += (x[i] - x_mean) * (y[i] - y_mean)
    return total / (len(x) - 1)


def variance(values):
    middle, total = mean(values), 0.0
    for i in range(len(values)):
        total += (values[i] - middle) ** 2
    return total / (len(values) - 1)


def centre(values):
    middle, centred = mean(values), []
    for i in range(len(values)):
        centred.append(values[i] - middle)
    return centred


def correlation(x, y):
    return covariance(x, y) / math.sqrt(variance(x) * variance(y))


def descent(x, y, rate, steps):
    """Each step makes a pass for each derivative, one for the error and one for the line."""
    slope, intercept, path = 0.0, 0.0, []
    for _ in range(steps):
        by_intercept = by_slope = error = 0.0
        for i in range(len(y)):
            by_intercept += -2 / len(x) * (y[i] - (intercept + slope * x[i]))
        for i in range(len(y)):
            by_slope += -2 / len(x) * x[i] * (y[i] - (intercept + slope * x[i]))
        for i in range(len(y)):
            error += (y[i] - (intercept + slope * x[i])) ** 2
        fitted = []
        for i in range(len(y)):
            fitted.append(intercept + slope * x[i])
        path.append((slope, intercept, error / len(y)))
        slope, intercept = slope - rate * by_slope, intercept - rate * by_intercept
    return slope


def covariance_matrix(columns):
    return [[covariance(a, b) for b in columns] for a in columns]
