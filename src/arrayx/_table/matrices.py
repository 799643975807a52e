"""Linear algebra on the last two axes, and Fourier transforms along one."""

from typing import Unpack

from .rows import Facts, Row, Rule, deftensor

LINEAR, NONLINEAR = Rule.LINEAR, Rule.NONLINEAR


def _on_matrix(name: str, options: str, cost: str, doc: str, returns: str = "array", **facts: Unpack[Facts]) -> Row:
    """`cost` is the arithmetic for one matrix, whose longer side is `m` and whose shorter is `n`."""
    facts = {"batching": "trailing_axes", "flops": f"by_kind(x) * per_matrix(x, lambda m, n: {cost})", **facts}
    return deftensor(name, "x: array, /" + (options and f", *, {options}"), NONLINEAR, doc, returns=returns, **facts)


def _fourier(name: str, kind: str, cost: float, doc: str) -> Row:
    """Declare a transform of length `n`, for which the input is cut or padded with zeros."""
    signature, flops = "x: array, /, n: int, axis: int, inverse: bool, scale: float", f"{cost} * passes(out, n, axis)"
    core = f"ax_fourier(AX_{kind}, x, n, axis, inverse, scale)"
    return deftensor(name, signature, LINEAR, doc, batching="fourier", flops=flops, core=core)


# fmt: off
ROWS = (
    deftensor("matmul", "x1: array, x2: array, /", LINEAR,
              "Return the matrix product, broadcasting over leading axes.", operator="matmul", public=True,
              batching="matrices", flops="by_kind(x1, x2) * 2 * out.size * x1.shape[-1]"),
    _on_matrix("cholesky", "upper: bool = False", "n**3 / 3",
               "Return the Cholesky factor of Hermitian positive definite matrices, reading that triangle alone.",
               fails_by="values"),
    deftensor("solve", "x1: array, x2: array, /", NONLINEAR,
              "Return `y` such that `x1 @ y == x2`. A one-dimensional `x2` is a single right-hand side.",
              batching="matrices", fails_by="values",
              flops="by_kind(x1, x2) * (per_matrix(x1, lu) + 2 * x1.shape[-1] * out.size)"),
    deftensor("triangular_solve", "x1: array, x2: array, lower: bool, unit: bool, /", NONLINEAR,
              "Like `solve`, reading one triangle of `x1`, and if `unit`, taking its diagonal as ones.",
              batching="matrices", fails_by="values", flops="by_kind(x1, x2) * x1.shape[-1] * out.size"),
    _on_matrix("pivoted_lu", "", "lu(m, n)",
               "Return both LU factors in one matrix, and the row that each row was swapped with.", "arrays"),
    deftensor("row_order", "pivots: array, rows: int, /", Rule.NONE,
              "Return the order in which the swaps along the last axis leave so many rows.",
              batching="trailing_axes", fails_by="values"),
    _on_matrix("inv", "", "2 * n**3",
               "Return the inverse of square matrices.", fails_by="values", core="ax_solve(x, NULL)"),
    _on_matrix("det", "", "lu(m, n)",
               "Return the determinant of square matrices.", core="ax_determinant(x, false)"),
    _on_matrix("slogdet", "", "lu(m, n)",
               "Return the sign of the determinant and the logarithm of its magnitude.", "arrays",
               core="ax_determinant(x, true)"),
    _on_matrix("qr", 'mode: str = "reduced"', "4 * lu(m, n)",
               'Return `Q` and `R`; `mode` is "reduced" or "complete".', "arrays"),
    _on_matrix("svd", "full_matrices: bool = True", "14 * m * n**2 + 8 * n**3",
               "Return `U`, the descending singular values, and `Vh`.", "arrays",
               fails_by="values", core="ax_svd(x, true, full_matrices)"),
    _on_matrix("svdvals", "", "4 * lu(m, n)",
               "Return the singular values, in descending order.", fails_by="values", core="ax_svd(x, false, false)"),
    _on_matrix("eigh", "", "9 * n**3",
               "Return the ascending eigenvalues and the eigenvectors of Hermitian matrices.", "arrays",
               fails_by="values", core="ax_eigh(x, true)"),
    _on_matrix("eigvalsh", "", "4 * n**3 / 3",
               "Return the ascending eigenvalues of Hermitian matrices, reading the lower triangle alone.",
               fails_by="values", core="ax_eigh(x, false)"),
    _on_matrix("eig", "", "25 * n**3",
               "Return the complex eigenvalues and unit right eigenvectors of square matrices.", "arrays",
               fails_by="values", core="ax_eig(x, true)"),
    _on_matrix("eigvals", "", "10 * n**3",
               "Return the complex eigenvalues of square matrices.", fails_by="values", core="ax_eig(x, false)"),

    _fourier("fft_c2c", "COMPLEX_TO_COMPLEX", 5,
             "Return `scale` times the transform of complex data. `inverse` makes the exponent positive."),
    _fourier("fft_r2c", "REAL_TO_COMPLEX", 2.5,
             "Return the first `n // 2 + 1` terms of `fft_c2c` for real data."),
    _fourier("fft_c2r", "COMPLEX_TO_REAL", 2.5,
             "Return the real `fft_c2c` of Hermitian data, given its first `n // 2 + 1` terms."),
)
# fmt: on
