"""Random numbers inside kernels.

A stream is a 64-bit key, and its i-th number is a hash of the two (SplitMix64: Steele, Lea and Flood, 2014). Keys made
from (seed, episode, arm) give common random numbers, whatever the order of the pulls or the number of workers.
Samplers that need several numbers take a state and return the next one.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import inline, subroutine, tight_loop

Key: TypeAlias = np.uint64

_STEP = np.uint64(0x9E3779B97F4A7C15)
_ULP = 2.0**-52
_JOHNK = 0.6  # below this product of a beta law's parameters, Johnk's method seldom rejects


def new_key(rng: np.random.Generator) -> Key:
    """A key drawn from `rng`."""
    return np.uint64(rng.bit_generator.random_raw())


@inline
def skip(key: Key, count: int) -> Key:
    """The stream without its first `count` numbers."""
    return key + np.uint64(count) * _STEP


@inline
def derive(key: Key, index: int) -> Key:
    """The `index`-th number of a stream, fit to be the key of another."""
    z = skip(key, index) + _STEP
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def _fraction(bits: Key) -> float:
    """(k + 1/2) / 2^52, where k is the top 52 bits."""
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * _ULP


@inline
def uniform_at(key: Key, index: int) -> float:
    """The `index`-th number of a stream, strictly between 0 and 1."""
    return _fraction(derive(key, index))


@inline
def uniform(state: Key) -> tuple[float, Key]:
    """A draw strictly between 0 and 1, and the next state."""
    return uniform_at(state, 0), state + _STEP


def _ziggurat(tail: float, beyond: float, power: int) -> tuple[Floats, Floats]:
    """The right edges and heights of 256 layers of equal area under exp(-x^power / power), the base layer first.

    `beyond` is the area past the base layer's edge, `tail` (Marsaglia and Tsang, 2000).
    """

    def height(x: float) -> float:
        return math.exp(-(x**power) / power)

    area = tail * height(tail) + beyond
    edges = [area / height(tail), tail]
    for _ in range(254):
        edges.append((-power * math.log(area / edges[-1] + height(edges[-1]))) ** (1 / power))
    return np.array([*edges, 0.0]), np.array([*map(height, edges), 1.0])


_NORMAL_TAIL = 3.6541528853610088
_NORMAL_BEYOND = math.sqrt(math.pi / 2) * math.erfc(_NORMAL_TAIL / math.sqrt(2))
_NORMAL_EDGES, _NORMAL_HEIGHTS = _ziggurat(_NORMAL_TAIL, _NORMAL_BEYOND, 2)
_EXPONENTIAL_TAIL = 7.69711747013105
_EXPONENTIAL_EDGES, _EXPONENTIAL_HEIGHTS = _ziggurat(_EXPONENTIAL_TAIL, math.exp(-_EXPONENTIAL_TAIL), 1)


@inline
def _layer(state: Key) -> tuple[int, float, Key]:
    """A layer of a ziggurat, and a share of its width."""
    bits = derive(state, 0)
    return np.int64(bits & np.uint64(255)), _fraction(bits), state + _STEP  # type: ignore[return-value]


@inline
def exponential(state: Key) -> tuple[float, Key]:
    """A draw with the density exp(-x), and the next state."""
    waited = 0.0
    while True:
        layer, share, state = _layer(state)
        x = share * _EXPONENTIAL_EDGES[layer]
        if x < _EXPONENTIAL_EDGES[layer + 1]:
            return waited + x, state
        if layer == 0:
            waited += _EXPONENTIAL_TAIL
            continue
        u, state = uniform(state)
        bottom = _EXPONENTIAL_HEIGHTS[layer]
        if bottom + u * (_EXPONENTIAL_HEIGHTS[layer + 1] - bottom) < math.exp(-x):
            return waited + x, state


@inline
def normal(state: Key) -> tuple[float, Key]:
    """A standard normal draw, and the next state."""
    while True:
        layer, share, state = _layer(state)
        x = (2 * share - 1) * _NORMAL_EDGES[layer]
        if abs(x) < _NORMAL_EDGES[layer + 1]:
            return x, state
        while layer == 0:
            excess, state = exponential(state)
            bar, state = exponential(state)
            excess /= _NORMAL_EDGES[1]
            if 2 * bar > excess * excess:
                return math.copysign(_NORMAL_EDGES[1] + excess, x), state
        u, state = uniform(state)
        bottom = _NORMAL_HEIGHTS[layer]
        if bottom + u * (_NORMAL_HEIGHTS[layer + 1] - bottom) < math.exp(-x * x / 2):
            return x, state


@inline
def _squeezed(x: float, y: float, u: float) -> bool:
    """A quick test that is enough for `gamma` to accept. It fails far less often than Marsaglia and Tsang's.

    The log of the chance to accept is 3d (log(1 + y) - y + y^2/2 - y^3/3), or at least -3d y^4 / (4 min(1, 1 + y)).
    """
    return (1 - u) * min(1.0, 1 + y) > x * x * y * y * (1 / 12)


@inline
def gamma(shape: float, state: Key) -> tuple[float, Key]:
    """A gamma draw of shape 1 or more: d * (1 + c * x)^3 for an accepted normal x (Marsaglia and Tsang, 2000)."""
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x, state = normal(state)
        u, state = uniform(state)
        y = c * x
        v = (1 + y) * (1 + y) * (1 + y)
        if _squeezed(x, y, u):
            return d * v, state
        if v > 0 and math.log(u) < x * x / 2 + d * (1 - v + math.log(v)):
            return d * v, state


@inline
def _johnk_share(x: float, y: float, odds: float) -> float:
    """exp(-x) / (exp(-x) + exp(-y)), given the `odds` exp(-|x - y|). The two powers themselves would underflow."""
    return (1.0 if x < y else odds) / (1 + odds)


@inline
def _johnk(a: float, b: float, state: Key) -> tuple[float, Key]:
    """For x = Exp(1) / a and y = Exp(1) / b, that share is Beta(a, b) if exp(-x) + exp(-y) <= 1 (Johnk, 1964)."""
    while True:
        x, state = exponential(state)
        y, state = exponential(state)
        x /= a
        y /= b
        odds = math.exp(-abs(x - y))
        # The test is min(x, y) >= log(1 + odds), and log(1 + odds) <= odds.
        if min(x, y) >= odds or min(x, y) >= math.log1p(odds):
            return _johnk_share(x, y, odds), state


@inline
def _exceeds_log1p(x: float, y: float) -> bool:
    """x >= log(1 + y), for y from 0 to 1. Two Taylor sums enclose the logarithm, and seldom leave a branch to take."""
    below = y * (1 - y * (1 / 2 - y * (1 / 3 - y / 4)))
    exceeds = x >= below + y**5 / 5
    if (x >= below) & (not exceeds):
        return x >= math.log1p(y)
    return exceeds


@inline
def _raised(shape: float) -> float:
    return shape if shape >= 1 else shape + 1


@inline
def _share(a: float, b: float, x: float, y: float, state: Key) -> tuple[float, Key]:
    """Gamma(a) / (Gamma(a) + Gamma(b)), from draws x and y of the `_raised` shapes."""
    if a >= 1 and b >= 1:
        return x / (x + y), state
    # Gamma(a) is Gamma(a + 1) * U^(1/a); the power underflows, so it is kept as a logarithm.
    log_odds = 0.0
    if a < 1:
        e, state = exponential(state)
        log_odds += e / a
    if b < 1:
        e, state = exponential(state)
        log_odds -= e / b
    return x / (x + y * math.exp(log_odds)), state


@inline
def beta(a: float, b: float, mean: float, state: Key) -> tuple[float, Key]:
    """A Beta(a, b) draw. `mean` is a / (a + b), which outlives a and b when they underflow."""
    if a == 1 and b == 1:
        return uniform(state)
    if a + b < 1e-100:
        u, state = uniform(state)
        return 1.0 if u < mean else 0.0, state
    if a * b < _JOHNK:
        return _johnk(a, b, state)
    x, state = gamma(_raised(a), state)
    y, state = gamma(_raised(b), state)
    return _share(a, b, x, y, state)


@subroutine
def _gammas(shape: float, states: NDArray[np.uint64], out: Floats) -> None:
    for i in range(out.size):
        out[i], states[i] = gamma(shape, states[i])


@subroutine
def _exponentials(rate: float, states: NDArray[np.uint64], out: Floats) -> None:
    for i in range(out.size):
        draw, states[i] = exponential(states[i])
        out[i] = draw / rate


@subroutine
def _johnks(a: float, b: float, states: NDArray[np.uint64], room: Floats, out: Floats) -> None:
    """Every first try together, and then the few that failed."""
    y = room[0][: out.size]
    odds = room[1][: out.size]
    _exponentials(a, states, out)
    _exponentials(b, states, y)
    for i in range(out.size):
        odds[i] = math.exp(-abs(out[i] - y[i]))
    for i in range(out.size):
        share = _johnk_share(out[i], y[i], odds[i])
        out[i] = share if _exceeds_log1p(min(out[i], y[i]), odds[i]) else -1.0
    for i in range(out.size):
        if out[i] < 0:
            out[i] = _johnk(a, b, states[i])[0]


@subroutine
def betas(a: float, b: float, mean: float, states: NDArray[np.uint64], room: Floats, out: Floats) -> None:
    """The `beta` of each state, in short loops whose turns the processor can overlap. `room` has two rows."""
    if a + b < 1e-100 or (a == 1 and b == 1):
        for i in range(out.size):
            out[i] = beta(a, b, mean, states[i])[0]
    elif a * b < _JOHNK:
        _johnks(a, b, states, room, out)
    else:
        _gammas(_raised(a), states, out)
        _gammas(_raised(b), states, room[0][: out.size])
        for i in range(out.size):
            out[i] = _share(a, b, out[i], room[0, i], states[i])[0]


@inline
def _gamma_first_try(shape: float, state: Key) -> tuple[float, bool, Key]:
    """`gamma` without a branch, and whether its first quick tests passed. If not, the rest is of no use."""
    layer, share, state = _layer(state)
    x = (2 * share - 1) * _NORMAL_EDGES[layer]
    u, state = uniform(state)
    d = shape - 1 / 3
    y = 1 / math.sqrt(9 * d) * x
    passed = (abs(x) < _NORMAL_EDGES[layer + 1]) & _squeezed(x, y, u)
    return d * ((1 + y) * (1 + y) * (1 + y)), passed, state


@tight_loop
def unlike_betas(a: Floats, b: Floats, states: NDArray[np.uint64], out: Floats) -> None:
    """The `beta` of each state, with its own a and b of 1 or more. Vector instructions make every first try."""
    for i in range(out.size):
        x, x_passed, state = _gamma_first_try(a[i], states[i])
        y, y_passed, state = _gamma_first_try(b[i], state)
        out[i] = x / (x + y) if x_passed & y_passed & (a[i] * b[i] > 1) else -1.0
    for i in range(out.size):
        if out[i] < 0:
            out[i] = beta(a[i], b[i], 0.5, states[i])[0]
