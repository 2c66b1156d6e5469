"""`exp` and `log` from `+ - * /` alone, so that they give the same bits everywhere. The C library's do not."""

import math

import numpy as np

from eloledger_model.compiled import formula

LN2 = 0.6931471805599453
LN10 = 2.302585092994046

# ln 2 in two parts. The first has so few bits that its multiples are exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094173e-06
_EXP_LIMIT = 700.0
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(-1022, 1024))

_QUICK_LIMIT, _QUICK_STEPS = 40, 32
_RISING = np.cumprod(np.full(_QUICK_LIMIT * _QUICK_STEPS, 1.0317434074991028))  # e to the 1/32
_POWERS_OF_E = np.concatenate([1 / _RISING[::-1], [1.0], _RISING])


@formula
def exp(x: float) -> float:
    """e to the x, which is clipped to ±700 so that the result is always finite and positive."""
    x = clip(x, -_EXP_LIMIT, _EXP_LIMIT)
    biased_exponent = float(np.floor(x * (1 / LN2) + 1022.5))
    k = biased_exponent - 1022
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    # Taylor's series on |r| ≤ ln 2 / 2, in groups that the CPU can work on side by side.
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    return (1 + (r + r2 * (low + r4 * (middle + r4 * high)))) * float(_POWERS_OF_TWO[np.uint64(int(biased_exponent))])


@formula
def quick_exp(x: float) -> float:
    """e to the x, which is clipped to ±40, to 11 digits: a table, and a short series between its entries."""
    steps = clip(x, -_QUICK_LIMIT, _QUICK_LIMIT) * _QUICK_STEPS
    entry = float(np.floor(steps + (_QUICK_LIMIT * _QUICK_STEPS + 0.5)))
    r = (steps - (entry - _QUICK_LIMIT * _QUICK_STEPS)) * (1 / _QUICK_STEPS)
    r2 = r * r
    return ((1 + r) + r2 * ((1 / 2 + r * (1 / 6)) + r2 * (1 / 24))) * float(_POWERS_OF_E[np.uint64(int(entry))])


@formula
def log(x: float) -> float:
    """The natural logarithm of a positive x."""
    mantissa, k = math.frexp(x)
    if mantissa < 0.7071067811865476:
        mantissa, k = 2 * mantissa, k - 1
    # ln m = 2 atanh s, by its series.
    s = (mantissa - 1) / (mantissa + 1)
    s2 = s * s
    s4 = s2 * s2
    s8 = s4 * s4
    low = (1 / 3 + s2 * (1 / 5)) + s4 * (1 / 7 + s2 * (1 / 9))
    middle = (1 / 11 + s2 * (1 / 13)) + s4 * (1 / 15 + s2 * (1 / 17))
    high = 1 / 19 + s2 * (1 / 21)
    return k * _LN2_HIGH + (2 * s + (2 * s * s2 * (low + s8 * (middle + s8 * high)) + k * _LN2_LOW))


@formula
def logistic(x: float) -> float:
    return 1 / (1 + exp(-x))


@formula
def quick_logistic(x: float) -> float:
    return 1 / (1 + quick_exp(-x))


@formula
def clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)
