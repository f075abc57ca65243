#!/usr/bin/env python3
"""Fits the series in macros/compiler/src/intrinsics/portable/bodies and in CUDA's library, and prints them.

Usage: tools/fit_series.py [NAME...]    (needs `pip install mpmath`)

Each fit is by Remez's exchange, weighted so that it levels the relative error of the function that
uses the series. The first coefficients are rounded one at a time, and the rest make up for that.
"""

import struct
import sys

from mpmath import (
    asin,
    atan,
    atanh,
    cos,
    erf,
    erfc,
    exp,
    expm1,
    log,
    log1p,
    lu_solve,
    matrix,
    mp,
    mpf,
    pi,
    polyval,
    sign,
    sin,
    sinh,
    sqrt,
)

mp.prec = 200
HALF_LN_2 = log(2) / 2 * 1.001
EIGHTH_TURN_SQUARED = (pi / 4 * 1.002) ** 2


def odd(function):
    """The series and weight for `function(s) = s + s^3 series(s^2)`."""
    return lambda z: (function(sqrt(z)) - sqrt(z)) / sqrt(z) ** 3, lambda z: sqrt(z) ** 3 / function(sqrt(z))


def erf_series(end, degrees):
    return "erf", lambda a: log(erfc(a), 2) / a, lambda a: a * log(2) * erfc(a) / erf(a), 0, end, degrees


# The name, the series, the weight of its error, its range, and its degree by width.
SERIES = [
    ("exp", lambda r: expm1(r) / r, lambda r: r / exp(r), -HALF_LN_2, HALF_LN_2, {32: 4, 64: 10}),
    ("exp_m1", lambda r: (expm1(r) - r) / r**2, lambda r: r * r / expm1(r), -HALF_LN_2, HALF_LN_2, {32: 4, 64: 10}),
    ("exp2", lambda r: (2**r - 1) / r, lambda r: r / 2**r, -0.5, 0.5, {32: 4, 64: 10}),
    ("exp2_m1", lambda r: (2**r - 1) / r, lambda r: r / (2**r - 1), -0.5, 0.5, {32: 5, 64: 10}),
    ("exp2_tail", lambda r: (2**r - 1) / r - mpf(2839) / 4096, lambda r: r / 2**r, -0.501, 0.501, {32: 6, 64: 11}),
    erf_series(4, {32: 7}),
    erf_series(6, {64: 22}),
    ("cuda_erf_near", lambda z: erf(sqrt(z)) / sqrt(z), lambda z: sqrt(z) / erf(sqrt(z)), 0, 0.75**2, {32: 4}),
    ("cuda_erf_far", lambda a: log(erfc(a), 2), erfc, 0.75, 4, {32: 5}),
    ("sinh", *odd(sinh), 0, 1, {32: 2, 64: 6}),
    ("ln", lambda f: (log1p(f) - f) / f**2, lambda f: f * f / log1p(f), sqrt(0.5) - 1, sqrt(2) - 1, {32: 7}),
    ("atanh", *odd(atanh), 0, mpf(0.17165) ** 2, {64: 7}),
    ("atanh_tail", lambda z: (3 * odd(atanh)[0](z) - 1) / z, lambda z: z * z, 0, mpf(0.17165) ** 2, {32: 2, 64: 6}),
    ("sin", *odd(sin), 0, EIGHTH_TURN_SQUARED, {32: 2, 64: 5}),
    ("cos", lambda z: (cos(sqrt(z)) - 1) / z, lambda z: z / cos(sqrt(z)), 0, EIGHTH_TURN_SQUARED, {32: 3, 64: 6}),
    ("asin", *odd(asin), 0, 0.25, {32: 4, 64: 11}),
    ("atan", *odd(atan), 0, 1, {32: 7, 64: 19}),
]


def rounded(number, width):
    return struct.unpack("f", struct.pack("f", float(number)))[0] if width == 32 else float(number)


def extrema(errors, count):
    """The positions of the largest error in each run of one sign."""
    found = []
    for position, error in enumerate(errors):
        if not found or (error > 0) != (errors[found[-1]] > 0):
            found.append(position)
        elif abs(error) > abs(errors[found[-1]]):
            found[-1] = position
    while len(found) > count:
        found.pop(0 if abs(errors[found[0]]) < abs(errors[found[-1]]) else -1)
    return found


def remez(points, lowest, degree):
    """The coefficients of the powers from `lowest` to `degree`, for points (x, target, weight)."""
    count = degree - lowest + 1
    chosen = [int((i + 0.5) / (count + 1) * len(points)) for i in range(count + 1)]
    fits = []
    for _ in range(30):
        rows = [
            [x ** (lowest + power) for power in range(count)] + [(-1) ** i * sign(x) ** lowest / weight]
            for i, (x, _, weight) in enumerate(points[position] for position in chosen)
        ]
        fit = list(lu_solve(matrix(rows), matrix([points[position][1] for position in chosen])))[:count]
        errors = [(polyval(fit[::-1], x) * x**lowest - y) * weight * sign(x) ** lowest for x, y, weight in points]
        fits.append((max(map(abs, errors)), fit))
        before, chosen = chosen, extrema(errors, count + 1)
        if chosen == before or len(chosen) <= count:
            break
    return min(fits)[1]


def coefficients(series, weight, start, end, degree, width):
    count, start, end = 20 * (degree + 2), mpf(start), mpf(end)
    nodes = [(start + end) / 2 - (end - start) / 2 * cos(pi * (i + 0.5) / count) for i in range(count)]
    points = [(x, series(x), abs(weight(x))) for x in nodes]
    fixed = []
    for power in range(3):
        first, *rest = remez(points, power, degree)
        fixed.append(rounded(first, width))
        points = [(x, y - fixed[-1] * x**power, weight) for x, y, weight in points]
    return fixed + [rounded(number, width) for number in rest]


for name, series, weight, start, end, degrees in SERIES:
    for width, degree in degrees.items():
        if name in sys.argv[1:] or len(sys.argv) == 1:
            numbers = reversed(coefficients(series, weight, start, end, degree, width))
            print(f"{name}_series for f{width}, highest power first:", *numbers)
