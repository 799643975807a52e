/* The scalar functions behind the special rows of the op table. Where SciPy has the function, values at poles and
 * outside the domain are SciPy's. All are pure, and every loop has a fixed bound. */
#pragma once

#include <stdint.h>

/* logistic.c */
double ax_expit(double x);
double ax_log_expit(double x);
double ax_logit(double x);
double ax_xlogy(double x, double y);
double ax_entr(double x);
double ax_rel_entr(double x, double y);

/* activations.c. The approximate GELU is x expit(LINEAR x + CUBIC x^3). */
#define AX_NORMAL_PEAK 0.3989422804014327
#define AX_GELU_LINEAR (4 * AX_NORMAL_PEAK)
#define AX_GELU_CUBIC (0.044715 * AX_GELU_LINEAR)
static inline double ax_chain_product(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }
double ax_silu(double x);
double ax_gelu(double x);
double ax_gelu_tanh(double x);
double ax_silu_slope(double x);
double ax_gelu_slope(double x);
double ax_gelu_tanh_slope(double x);

/* normal.c */
double ax_erfinv(double x);
double ax_ndtr(double x);
double ax_log_ndtr(double x);
double ax_inverse_mills(double x);
double ax_ndtri(double p);

/* gamma.c */
double ax_gammaln(double x);
double ax_psi(double x);
double ax_polygamma(double n, double x);

/* zeta.c: the derivative in `s` of a whole order from 0 to 64, and NaN for any other. */
double ax_riemann_zeta(double order, double s);
double ax_hurwitz_zeta(double order, double s, double q);

/* bessel.c: for a whole order from -64 to 64, and NaN for any other. */
double ax_bessel_i(double order, double x);
double ax_bessel_ie(double order, double x);

/* incomplete.c */
double ax_gammainc(double a, double x);
double ax_gammaincc(double a, double x);
double ax_gamma_density(double a, double x);
double ax_betainc(double a, double b, double x);
double ax_beta_density(double a, double b, double x);

/* variates.c */
double ax_gamma_variate(double shape, double normal, double seed);
double ax_poisson_variate(double mean, double seed);
double ax_binomial_variate(double n, double p, double seed);
double ax_zipf_variate(double a, double seed);
double ax_vonmises_variate(double kappa, double seed);
uint64_t ax_hypergeometric_variate(uint64_t urn, uint64_t sample, uint64_t bits);
