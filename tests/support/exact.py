"""Each function's exact values from mpmath, the regions in which to sample it, and its error there in float64."""

import math
import zlib

import mpmath as mp
import numpy as np
import scipy.special as sc

import arrayx as xp

COUNT = 40  # points from each region


def between(low, high):
    return lambda rng: rng.uniform(low, high, COUNT)


def decades(low, high, sign=1):
    return lambda rng: sign * 10 ** rng.uniform(low, high, COUNT)


def near(centre, sides=(-1, 1)):
    return lambda rng: centre + rng.choice(sides, COUNT) * 10 ** rng.uniform(-15.5, -1, COUNT)


def whole(low, high):
    return lambda rng: rng.integers(low, high, COUNT).astype(float)


def together(*regions):
    return lambda rng: [region(rng) for region in regions]


def gamma_bulk(low, high):
    def region(rng):
        a = decades(low, high)(rng)
        return a, abs(a + rng.uniform(-1, 1, COUNT) ** 3 * 35 * np.sqrt(a))

    return region


def beta_bulk(first, second):
    def region(rng):
        a, b = np.ceil(decades(*first)(rng)), np.ceil(decades(*second)(rng))
        x = (a + rng.uniform(-1, 1, COUNT) ** 3 * 30 * np.sqrt(a * b / (a + b))) / (a + b)
        return a, b, np.where((x > 0) & (x < 1), x, a / (a + b))

    return region


def ndtri(p):
    if p > 0.5:
        return -ndtri(1 - p)
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), sc.ndtri(float(p)))


def log_ndtr(x):
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x))


def hurwitz(s, q):
    """mpmath's own stops at an absolute error, which small values need more digits to get past."""
    with mp.extradps(int(min(s * mp.log10(abs(q) + 1), 330))):
        return mp.zeta(s, q)


def gamma_tails(a, x):
    with mp.extradps(20 if x < a else min(330, 20 + int(x - a - a * mp.log(x / a)) // 2)):
        lower = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)
        return lower, 1 - lower


def betainc(a, b, x):
    """A series of positive terms, for the tail that is away from the mean."""
    if x * (a + b + 2) > a + 1:
        with mp.extradps(30):
            return 1 - betainc(b, a, 1 - x)
    series = mp.hyper([a + b, 1], [a + 1], x, maxterms=10**6) if x < 0.8 else mp.hyp2f1(a + b, 1, a + 1, x)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * series


SMALL = [decades(-300, 0), decades(-300, 0, -1)]
BESSEL = [*SMALL, between(-30, 30), between(20, 713)]
GAMMA = [*SMALL, between(-170, 171), between(-5, 12), near(1), near(2), near(-3)]
INCOMPLETE_GAMMA = [
    together(decades(-2, 2), decades(-3, 2.7)),
    together(decades(-15, -1), decades(-15, 1)),
    gamma_bulk(0, 4),
    gamma_bulk(4, 5),
]
SPECIAL = {
    "erf": (mp.erf, [*SMALL, between(-6, 6)]),
    "erfc": (mp.erfc, [*SMALL, between(-6, 26.5)]),
    "erfinv": (mp.erfinv, [*SMALL, between(-1, 1), near(1, [-1]), near(0.5)]),
    "ndtr": (mp.ncdf, [between(-37.5, 9), between(-2, 2)]),
    "log_ndtr": (log_ndtr, [between(-40, 37), between(-2, 2), decades(1, 150, -1)]),
    "ndtri": (ndtri, [decades(-323, 0), between(0, 1), near(0.5), near(1, [-1])]),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [between(-708, 40), between(-3, 3)]),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), [between(-800, 708), between(-3, 3)]),
    "logit": (lambda x: mp.log(x / (1 - x)), [decades(-300, 0), between(0, 1), near(0.5), near(1, [-1])]),
    "xlogy": (lambda x, y: x * mp.log(y), [together(between(-9, 9), each) for each in (near(1), decades(-300, 300))]),
    "entr": (lambda x: -x * mp.log(x), [decades(-300, 300), near(1)]),
    "rel_entr": (
        lambda x, y: x * mp.log(x / y),
        [together(each, each) for each in (near(3), between(0, 1), decades(-300, 300))],
    ),
    "gamma": (mp.gamma, GAMMA),
    "gammaln": (lambda x: mp.re(mp.loggamma(x)), [*GAMMA, decades(0, 305), near(-2.4570247382208006)]),
    "psi": (
        mp.digamma,
        [*GAMMA, decades(0, 308), *map(near, (1.4616321449683622, -0.5040830082644554, -1.5734984731623904))],
    ),
    "polygamma": (
        lambda n, x: (-1) ** (n + 1) * mp.factorial(n) * hurwitz(n + 1, x),
        [
            together(whole(1, 6), between(-20, 20)),
            together(whole(1, 4), decades(-9, 15)),
            together(whole(1, 60), between(0, 9)),
        ],
    ),
    "multigammaln": (
        lambda a: 5 * mp.log(mp.pi) + sum(mp.loggamma(a - j / 2) for j in range(5)),
        [near(2, [1]), between(2, 9), decades(1, 300)],
    ),
    "zeta": (
        lambda s, q=None: mp.zeta(s) if q is None else hurwitz(s, q),
        [
            between(-250, 60),
            between(-3, 3),
            *map(near, (0, 1, -1, -2, -40)),
            together(near(1, [1]), decades(-9, 15)),
            together(between(1, 12), decades(-3, 4)),
            together(whole(12, 120), between(0.1, 3)),
        ],
    ),
    "i0": (lambda x: mp.besseli(0, x), BESSEL),
    "i1": (lambda x: mp.besseli(1, x), BESSEL),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [*BESSEL, decades(2, 20, -1)]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [*BESSEL, decades(2, 20, -1)]),
    "gammainc": (lambda a, x: gamma_tails(a, x)[0], INCOMPLETE_GAMMA),
    "gammaincc": (lambda a, x: gamma_tails(a, x)[1], INCOMPLETE_GAMMA),
    "betainc": (
        betainc,
        [
            together(decades(-2, 2), decades(-2, 2), between(0, 1)),
            together(decades(-15, 1), decades(-15, 1), between(0, 1)),
            together(decades(-2, 1), decades(-2, 9), decades(-25, -8)),
            beta_bulk((0, 1.5), (2, 4)),
            beta_bulk((2, 3.5), (3, 4)),
            beta_bulk((4.1, 4.6), (4.1, 4.6)),
        ],
    ),
}


def spread(rng, dtype, count):
    """Values from all bit patterns, from the ranges where the functions bend, and from just beside their joints."""
    bits = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    uniform = [rng.uniform(-reach, reach, count) for reach in (1, 4, 30, 110, 760, 1e5)]
    joints = np.concatenate([[0, 1, -1, 0.5, -0.5, 2, 0.5**0.5, 2**0.5], np.arange(-40, 40) * (np.pi / 4)])
    beside = rng.choice(joints, count) + rng.choice([-1, 1], count) * 2 ** rng.uniform(-55, 0, count)
    return np.concatenate([bits[np.isfinite(bits)], *uniform, beside], dtype=dtype)


def partners(rng, x):
    """Return second arguments for `x`: unrelated, near it, and exponents that take a power across its whole range."""
    with np.errstate(all="ignore"):
        reaching = rng.uniform(-1.1, 1.1, x.size) * np.finfo(x.dtype).maxexp / np.log2(np.abs(x))
        return [
            y.astype(x.dtype)
            for y in (rng.permutation(x), x * rng.uniform(0.2, 5, x.size), reaching, np.round(reaching))
        ]


def tamed(function):
    """mpmath would work out an overflow in full. Beyond 2000, these are all 0, 1 or infinite in double precision."""
    return lambda x: function(max(-2000, min(x, 2000)))


def power(x, y):
    return mp.inf if x == 0 or abs(y * mp.log(abs(x))) > 2000 else x**y


ONE_ARGUMENT = {
    **{
        name: getattr(mp, name)
        for name in [
            "acos",
            "acosh",
            "asin",
            "asinh",
            "atan",
            "atanh",
            "cos",
            "log",
            "log10",
            "log1p",
            "sin",
            "sqrt",
            "tan",
        ]
    },
    **{name: tamed(getattr(mp, name)) for name in ["cosh", "exp", "expm1", "sinh", "tanh"]},
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "exp2": tamed(lambda x: mp.power(2, x)),
    "log2": lambda x: mp.log(x, 2),
    "rsqrt": lambda x: 1 / mp.sqrt(x) if x else mp.inf,
}
TWO_ARGUMENTS = {
    "atan2": mp.atan2,
    "hypot": mp.hypot,
    "logaddexp": lambda x, y: max(x, y) + mp.log1p(tamed(mp.exp)(-abs(x - y))),
    "pow": power,
}
ELEMENTARY = dict(sorted((ONE_ARGUMENT | TWO_ARGUMENTS).items()))


def sample(name, rounds):
    """Return the arguments, and the exact result at each point where that is real and does not overflow."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), 1])
    if name in SPECIAL:
        exact, groups = SPECIAL[name][0], [np.atleast_2d(region(rng)) for region in SPECIAL[name][1] * rounds]
    else:
        exact, x = ELEMENTARY[name], spread(rng, np.float64, COUNT * rounds)
        groups = [np.array([x, np.choose(np.arange(x.size) % 4, partners(rng, x))] if name in TWO_ARGUMENTS else [x])]
    for group in groups:
        with mp.workdps(40):
            found = [
                (point, exact(*map(mp.mpf, point))) for point in group.T.tolist() if all(map(math.isfinite, point))
            ]
        kept = [
            (point, value) for point, value in found if isinstance(value, mp.mpf) and abs(value) < np.finfo(float).max
        ]
        yield np.array([point for point, _ in kept]).T, [value for _, value in kept]


def largest_error(name, samples):
    """Return the most units in the last place by which arrayx misses, and the point."""
    function, errors = getattr(xp.special if name in SPECIAL else xp.ops, name), []
    least = 0.5 * (name == "logaddexp")  # near its zero it cancels, and is only as exact as its terms
    for arguments, values in samples:
        results = function(*map(xp.asarray, arguments), *(5,) * (name == "multigammaln")).tolist()
        for got, want, point in zip(results, values, arguments.T.tolist(), strict=True):
            errors.append(
                (math.inf if got != got else float(abs(got - want) / math.ulp(max(abs(float(want)), least))), point)
            )
    return max(errors)
