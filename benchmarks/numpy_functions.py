"""Times the functions of `arrayx.numpy` on a million elements, beside NumPy's: `numpy_functions.py [PATTERN]`."""

import re
import statistics
import sys
import warnings
from functools import partial
from typing import Any

import numpy
from turns import best_times

import arrayx.numpy

LEAST = 0.7

# The vectors have a million elements, and the matrices 1000 x 1000. A call may write to `o`, `O` and `k`.
CALLS = """
array(x); asarray(x, "f4"); asarray_chkfinite(x); ascontiguousarray(X.T); asfortranarray(X); require(X, None, "F")
copy(x); full_like(x, 2); identity(1000); tri(1000); triu(X); diagflat(s); vander(s, 1000); geomspace(1, 9, 10**6)
indices((1000, 500)); fromfunction(np.add, (1000, 1000)); fromiter(range(10**6), int); mgrid[:1000, :500]; r_[x, y]
c_[x, y]; tril_indices(1414); triu_indices(1414, 1); mask_indices(1000, np.triu); unravel_index(p, (100, 100, 100))
ravel_multi_index((i, i), (1000, 1000)); concatenate([x, y]); hstack([X, X]); vstack([x, y]); dstack([X, X])
column_stack([x, y]); block([[X, X], [X, X]]); append(x, y); delete(x, 5); delete(x, p[:1000]); delete(X, i[:99], 1)
insert(x, 5, 1); insert(x, p[:1000], 1); resize(s, 10**6); trim_zeros(x); flatnonzero(m); argwhere(m.reshape(1000, -1))
select([m, x > 1], [x, y]); choose(i % 3, [x, y, u]); take(x, p, mode="wrap"); compress(m, x); extract(m, x)
put(o, p, x); place(o, m, x); putmask(o, m, x); copyto(o, x, where=m); piecewise(x, [m], [np.abs, 1])
partition(x, 500000); argpartition(x, 10); partition(X, 500); lexsort((x, i)); sort_complex(z); digitize(x, s)
unique(i); unique(i, True, True, True); unique(i.reshape(-1, 2), axis=0); union1d(i, p); intersect1d(i, p)
setdiff1d(p, i); setxor1d(i, p); isin(p, i); o.__setitem__(..., x) or o.sort(); packbits(m); unpackbits(b[:125000])
i.byteswap(); o.fill(1); X.flat[::2]; ptp(x); average(x, weights=u); average(X, 0, s + 9); cov(X); corrcoef(X)
cov(x, y); corrcoef(x, y); percentile(x, [10, 50]); nanmedian(g); nanpercentile(g, 30); nanprod(g); nancumsum(g)
nancumprod(u); nanargmax(g); histogram(x); histogram(x, 1000, weights=u); histogram(x, s); histogram(x, "auto")
histogram_bin_edges(x); histogram2d(x, y, 50); histogramdd(x.reshape(-1, 4)); angle(z); iscomplex(z); isreal(z)
real_if_close(z); isposinf(x); fix(x); around(x, 2); sinc(x); i0(x); nan_to_num(g); array_equal(x, x); array_equiv(x, x)
emath.sqrt(x); emath.log(u); ediff1d(x); gradient(x); gradient(X); gradient(x, t); trapezoid(x); trapezoid(x, t)
unwrap(x); interp(x, s, s); interp(u, t, x); interp(t, t, x); convolve(x, s[:5]); convolve(x, s[:100], "same")
correlate(x, s); bartlett(10**6); blackman(10**6); hamming(10**6); hanning(10**6); kaiser(10**6, 8); polyval(s[:6], x)
polyfit(x, y, 3); polyadd(x, y); polyder(x); polyint(x); polymul(x, s[:9]); dot(x, y); dot(X, s); vdot(z, z)
inner(x, y); outer(s, s); kron(X[:40, :25], X[:25, :40]); cross(X[:, :999].reshape(-1, 3), s[:3]); matvec(X, s)
vecmat(s, X); linalg.multi_dot([X, X, s]); linalg.cond(X); apply_along_axis(np.sum, 1, X); vectorize(abs)(x)
frompyfunc(abs, 1, 1)(x); fabs(x); deg2rad(x); degrees(x); exp2(x); logaddexp2(x, y); heaviside(x, 0.5); rint(x)
float_power(u, x); modf(x); divmod(x, u); divmod(p, 7); spacing(x); frexp(x); ldexp(x, i); gcd(p, i); lcm(p, i)
bitwise_count(p); fmax(g, x); fmin(g, x); add(x, y, o); add(x, y, o, where=m); sqrt(u, out=o)
multiply(x, 2, dtype="f4"); add.outer(s, s); add.reduce(X); maximum.reduce(x); fmax.reduce(g); logical_and.reduce(u > 0)
logical_or.reduce(X > 3); logical_xor.reduce(m); bitwise_or.reduce(p); bitwise_xor.reduce(p); gcd.reduce(p)
hypot.reduce(x); logaddexp.reduce(x); subtract.reduce(x); divide.reduce(u); add.accumulate(x); maximum.accumulate(x)
fmax.accumulate(g); bitwise_xor.accumulate(p); logical_or.accumulate(m); logaddexp.accumulate(x); subtract.accumulate(x)
divide.accumulate(u); add.reduceat(x, r); add.reduceat(x, r[::100]); maximum.reduceat(x, r); add.reduceat(X, r[:50])
add.at(o, i, x); add.at(k, p, 1); subtract.at(o, i, x); maximum.at(o, i, x); multiply.at(o, p, u)
bitwise_or.at(k, i, p); add.at(O, (i, i), x); negative.at(o, p); random.rand(10**6); random.randn(10**6)
random.randint(0, 1000, 10**6); random.shuffle(o); random.permutation(10**6); random.choice(x, 10**6); rng.shuffle(O)
rng.permuted(X, axis=1); rng.bytes(10**6)
"""
DISTRIBUTIONS = """
beta(2, 3); binomial(10, 0.3); binomial(1000, 0.3); chisquare(3); f(4, 5); geometric(0.2); gumbel(0, 1)
hypergeometric(30, 50, 20); hypergeometric(3000, 5000, 900); laplace(0, 1); logistic(0, 1); lognormal(0, 1)
logseries(0.7); negative_binomial(5, 0.4); noncentral_chisquare(3, 2); noncentral_f(3, 5, 2); pareto(3); poisson(4)
poisson(100); power(3); rayleigh(1); standard_cauchy(); standard_exponential(); standard_gamma(2.5); standard_gamma(0.4)
standard_t(5); triangular(0, 1, 3); vonmises(0, 2); wald(1, 2); weibull(1.5); zipf(2.5); dirichlet([1, 2, 3, 4])
multinomial(20, [0.25] * 4); multivariate_normal([0] * 4, np.eye(4)); multivariate_hypergeometric([9, 8, 7, 6], 10)
"""


def listed(text: str) -> list[str]:
    return [call.strip() for call in re.split("[;\n]", text) if call.strip()]


def calls() -> list[str]:
    sized = [
        f"rng.{call[:-1]}{', ' * (call[-2] != '(')}size={250000 if '[' in call else 10**6})"
        for call in listed(DISTRIBUTIONS)
    ]
    return [call if re.match(r"(\w|rng)\.", call) else f"np.{call}" for call in listed(CALLS)] + sized


def scope_for(np: Any) -> dict[str, Any]:
    rng, n = numpy.random.default_rng(0), 10**6
    x, y, u = rng.normal(size=n), rng.normal(size=n), rng.uniform(0.5, 1.565, n)
    values = {
        "x": x,
        "y": y,
        "u": u,
        "z": x + 1j * y,
        "g": numpy.where(y > 2, numpy.nan, x),
        "o": y,
        "m": y > 0,
        "X": x.reshape(1000, -1),
        "O": y.reshape(1000, -1),
        "s": numpy.sort(x[:1000]),
        "t": numpy.linspace(0, 2, n),
        "i": rng.integers(0, 1000, n),
        "p": rng.permutation(n),
        "k": numpy.arange(n),
        "r": numpy.arange(0, n, 10),
        "b": rng.integers(0, 256, n, "u1"),
    }
    return {name: np.array(each) for name, each in values.items()} | {"np": np, "rng": np.random.default_rng(0)}


def main(pattern: str = "") -> int:
    scopes, ratios = [scope_for(numpy), scope_for(arrayx.numpy)], {}
    print(f"{'':64}{'NumPy ms':>10}{'arrayx ms':>10}{'speed-up':>10}")
    for call in filter(re.compile(pattern).search, calls()):
        code = compile(call, "<call>", "eval")
        theirs, ours = best_times([partial(partial, eval, code, scope) for scope in scopes], budget=0.5)
        ratios[call] = theirs / ours
        print(f"{call:64}{theirs * 1e3:10.2f}{ours * 1e3:10.2f}{ratios[call]:10.2f}", flush=True)
    slow = [call for call, ratio in ratios.items() if ratio < LEAST]
    print(f"Geometric mean of {len(ratios)}: {statistics.geometric_mean(ratios.values()):.2f}")
    print(f"Under {LEAST}: {'; '.join(slow) or 'none'}")
    return bool(slow)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main(*sys.argv[1:]))
