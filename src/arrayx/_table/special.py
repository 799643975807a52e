"""The elementwise rows behind `arrayx.special`.

The `ax_` functions are those of `native/special/special.h`. They work in double precision or more, whatever the dtype.
Rows that take an `order` are families that are closed under differentiation, so that every derivative is accurate.
"""

from .elementwise import REAL_FLOATING
from .rows import Row, elementwise

_LIBM = 32  # the weight of one call of the C library


def _special(call: str, partials: str, calls: int, doc: str, *, expression: str | None = None, steep: str = "") -> Row:
    """Declare a row that takes about as long as so many `calls` of the C library. With none, it has a vector form."""
    weight, formula = calls * _LIBM or None, expression or f"ax_{call}"
    return elementwise(
        call, REAL_FLOATING, formula, partials, doc, weight=weight, vectorised=not calls and "double", steep=steep
    )


# fmt: off
ROWS = (
    # The logistic function and entropies
    _special("expit(x)", "y * expit(-x)", 0,
             "Return `1 / (1 + exp(-x))`."),
    _special("log_expit(x)", "expit(-x)", 0,
             "Return `log(expit(x))`."),
    _special("logit(x)", "1 / (x * (1 - x))", 0,
             "Return `log(x / (1 - x))`.", steep="x"),
    _special("xlogy(x1, x2)", "log(x2); chain_multiply(x1, 1 / x2)", 0,
             "Return `x1 * log(x2)`, and 0 where `x1` is 0.", steep="x1 x2"),
    _special("entr(x)", "-1 - log(x)", 0,
             "Return `-x * log(x)`, 0 at 0, and minus infinity below.", steep="x"),
    _special("rel_entr(x1, x2)", "1 + (log(x1) - log(x2)); chain_multiply(x1, -1 / x2)", 1,
             "Return `x1 * log(x1 / x2)`, 0 where `x1` is 0, and infinity outside the domain.", steep="x1 x2"),

    # The error function and the normal distribution
    elementwise("erf(x)", REAL_FLOATING, "erf(x)", "1.1283791670955126 * exp(-x * x)",
                "Return the error function.", vectorised=True),
    _special("erfc(x)", "-1.1283791670955126 * exp(-x * x)", 0,
             "Return `1 - erf(x)`.", expression="erfc((double)x)"),
    _special("erfinv(x)", "0.886226925452758 * exp(y * y)", 16,
             "Return the inverse of `erf`.", steep="x"),
    _special("ndtr(x)", "0.3989422804014327 * exp(-0.5 * x * x)", 0,
             "Return the cumulative distribution of the standard normal."),
    _special("log_ndtr(x)", "inverse_mills(x)", 8,
             "Return `log(ndtr(x))`."),
    _special("inverse_mills(x)", "-chain_multiply(y, x + y)", 8,
             "Return the standard normal density over `ndtr(x)`."),
    _special("ndtri(x)", "2.5066282746310007 * exp(0.5 * y * y)", 16,
             "Return the inverse of `ndtr`.", steep="x"),

    # The gamma and zeta functions
    _special("gamma(x)", "y * psi(x)", 4,
             "Return the gamma function.", expression="tgamma((double)x)", steep="x"),
    _special("gammaln(x)", "psi(x)", 2,
             "Return `log(abs(gamma(x)))`.", steep="x"),
    _special("psi(x)", "polygamma(1, x)", 6,
             "Return the derivative of `gammaln`.", steep="x"),
    _special("polygamma(order, x)", "None; polygamma(order + 1, x)", 24,
             "Return a derivative of `psi`.", steep="x"),
    _special("riemann_zeta(order, x)", "None; riemann_zeta(order + 1, x)", 64,
             "Return a derivative of Riemann's zeta function, of an order from 0 to 64.", steep="x"),
    _special("hurwitz_zeta(order, x, q)",
             "None; hurwitz_zeta(order + 1, x, q); "
             "-x * hurwitz_zeta(order, x + 1, q) - chain_multiply(order, hurwitz_zeta(order - 1, x + 1, q))", 64,
             "Return a derivative in `x` of Hurwitz's zeta function, of an order from 0 to 64.", steep="x q"),

    # Bessel functions
    _special("bessel_i(order, x)", "None; 0.5 * bessel_i(order - 1, x) + 0.5 * bessel_i(order + 1, x)", 8,
             "Return the modified Bessel function of the first kind, of a whole order from -64 to 64."),
    _special("bessel_ie(order, x)", "None; 0.5 * (bessel_ie(order - 1, x) + bessel_ie(order + 1, x)) - sign(x) * y", 8,
             "Return `bessel_i(order, x) * exp(-abs(x))`."),

    # Incomplete integrals
    _special("gammainc(a, x)", "None; gamma_density(a, x)", 32,
             "Return the regularised lower incomplete gamma function.", steep="x"),
    _special("gammaincc(a, x)", "None; -gamma_density(a, x)", 32,
             "Return `1 - gammainc(a, x)`.", steep="x"),
    _special("gamma_density(a, x)", "None; y * (chain_multiply(a - 1, 1 / x) - 1)", 12,
             "Return `x**(a - 1) * exp(-x) / gamma(a)`.", steep="x"),
    _special("betainc(a, b, x)", "None; None; beta_density(a, b, x)", 64,
             "Return the regularised incomplete beta function.", steep="x"),
    _special("beta_density(a, b, x)",
             "None; None; y * (chain_multiply(a - 1, 1 / x) - chain_multiply(b - 1, 1 / (1 - x)))", 32,
             "Return `x**(a - 1) * (1 - x)**(b - 1) / beta(a, b)`.", steep="x"),
)
# fmt: on
