"""The rows that are not elementwise."""

from .rows import Rule, defdevice, deftensor, defvalue

VIEW, LINEAR, NONLINEAR, NONE = Rule.VIEW, Rule.LINEAR, Rule.NONLINEAR, Rule.NONE

_REDUCE = "x: array, /, *, axis: ints = None, keepdims: bool = False"
_ACCUMULATE = "x: array, /, *, axis: ints = None, dtype: dtype = None, keepdims: bool = False"
_LOCATE = "x: array, /, *, axis: int = None, keepdims: bool = False"
_SCAN = "x: array, /, *, axis: int = None, dtype: dtype = None, include_initial: bool = False"
_SORT = "x: array, /, *, axis: int = -1, descending: bool = False, stable: bool = True"
_FOURIER = "x: array, /, n: int, axis: int, inverse: bool, scale: float"

# fmt: off
ROWS = (
    # Creation
    defdevice("empty", "shape: ints, *",
              "Return an array whose elements are not set."),
    defdevice("zeros", "shape: ints, *",
              "Return an array of zeros."),
    defdevice("ones", "shape: ints, *",
              "Return an array of ones."),
    defdevice("full", "shape: ints, fill_value: scalar, *",
              "Return an array with `fill_value` in every element."),
    defdevice("eye", "n_rows: int, n_cols: int = None, /, *, k: int = 0",
              "Return a matrix with ones on the `k`th diagonal and zeros elsewhere."),
    defdevice("arange", "start: scalar, /, stop: scalar = None, step: scalar = 1, *",
              "Return the values from `start` up to but excluding `stop`, `step` apart."),
    defdevice("linspace", "start: scalar, stop: scalar, /, num: int, *, endpoint: bool = True",
              "Return `num` evenly spaced values from `start` to `stop`."),

    # Views
    deftensor("subview", "x: array, key: key, /", VIEW,
              "Return the view that integers, slices, `None` and `...` select."),
    deftensor("reshape", "x: array, /, shape: ints, *, copy: bool = None", VIEW,
              "Return the same elements in a new shape, as a view where possible. One length may be -1."),
    deftensor("permute_dims", "x: array, /, axes: ints", VIEW,
              "Return a view whose `i`th axis is axis `axes[i]` of `x`."),
    deftensor("matrix_transpose", "x: array, /", VIEW,
              "Return a view with the last two axes swapped."),
    deftensor("broadcast_to", "x: array, /, shape: ints", VIEW,
              "Return a read-only view of `x` broadcast to `shape`."),
    deftensor("expand_dims", "x: array, /, axis: ints = 0", VIEW,
              "Return a view with axes of length 1 at the given positions of the result."),
    deftensor("squeeze", "x: array, /, axis: ints = None", VIEW,
              "Return a view without the given axes of length 1, or without all of them."),
    deftensor("flip", "x: array, /, *, axis: ints = None", VIEW,
              "Return a view reversed along the given axes, or along all."),
    deftensor("diagonal", "x: array, /, *, offset: int = 0", VIEW,
              "Return a read-only view of a diagonal of each matrix. A positive `offset` is above the main one."),
    deftensor("real", "x: array, /", VIEW,
              "Return a view of the real part."),
    deftensor("imag", "x: array, /", VIEW,
              "Return a view of the imaginary part, or read-only zeros for real `x`."),
    deftensor("strided", "x: array, shape: ints, strides: ints, offset: int, /", VIEW,
              "Return a view that replaces the last axis with `shape`. Strides and offset count its elements."),
    deftensor("bitcast", "x: array, dtype: dtype, /", NONE,
              "Return a view of the same bytes as `dtype`. A different item size rescales a dense last axis."),

    # Copies and writes
    deftensor("cast", "x: array, dtype: dtype, /, *, row_major: bool = False", LINEAR,
              "Return a dense copy as `dtype`, with its axes in the memory order of `x` unless `row_major`."),
    deftensor("transfer", "x: array, device: device, /", LINEAR,
              "Return a copy on `device`."),
    deftensor("concat", "arrays: arrays, /, *, axis: int | None = 0", LINEAR,
              "Join arrays along an existing axis, or flattened if `axis` is None."),
    deftensor("stack", "arrays: arrays, /, *, axis: int = 0", LINEAR,
              "Join arrays of one shape along a new axis."),
    deftensor("assign", "x: array, value: operand, /", LINEAR,
              "Write `value`, broadcast and cast, into `x`.", returns="none"),
    deftensor("update", "x: array, op: op, value: operand, /", NONLINEAR,
              "Write `op(x, value)` into `x`, where `op` names a binary elementwise row.", returns="none"),

    # Indexing by arrays
    deftensor("gather", "x: array, indices: arrays, axis: int, /", LINEAR,
              "Index consecutive axes, from `axis` on, with integer arrays that broadcast together."),
    deftensor("place", "x: array, indices: arrays, axis: int, value: operand, /", LINEAR,
              "Write `value` to the elements that `gather` would read. Of repeated indices, the last wins.",
              returns="none"),
    deftensor("accumulate", "x: array, indices: arrays, axis: int, value: operand, /", LINEAR,
              "Add `value` to the elements that `gather` would read. Repeated indices all count.", returns="none"),
    deftensor("compress", "x: array, mask: array, /", LINEAR,
              "Return, in one dimension, the elements where a mask of the same shape is true."),
    deftensor("masked_fill", "x: array, mask: array, value: operand, /", LINEAR,
              "Write `value` where `mask` is true. Both broadcast to the shape of `x`.", returns="none"),
    deftensor("coordinates", "x: array, /", NONE,
              "Return the indices of the nonzero elements, with one row per axis."),
    deftensor("repeat_indices", "counts: array, /", NONE,
              "Return each index `i` of a vector, `counts[i]` times."),

    # Reductions and scans
    deftensor("sum", _ACCUMULATE, LINEAR,
              "Return the sum over the given axes. Booleans and small integers widen to 64 bits."),
    deftensor("prod", _ACCUMULATE, NONLINEAR,
              "Return the product over the given axes. Booleans and small integers widen to 64 bits."),
    deftensor("mean", _REDUCE, LINEAR,
              "Return the arithmetic mean over the given axes."),
    deftensor("var", "x: array, /, *, axis: ints = None, correction: float = 0.0, keepdims: bool = False", NONLINEAR,
              "Return the sum of squared deviations over the given axes, divided by `N - correction`."),
    deftensor("euclidean_norm", _REDUCE, NONLINEAR,
              "Return the root of the sum of squared magnitudes, without needless overflow or underflow."),
    deftensor("max", _REDUCE, NONLINEAR,
              "Return the largest element over the given axes, or NaN if there is one."),
    deftensor("min", _REDUCE, NONLINEAR,
              "Return the smallest element over the given axes, or NaN if there is one."),
    deftensor("all", _REDUCE, NONE,
              "Return whether every element over the given axes is nonzero."),
    deftensor("any", _REDUCE, NONE,
              "Return whether some element over the given axes is nonzero."),
    deftensor("count_nonzero", _REDUCE, NONE,
              "Return the number of nonzero elements over the given axes."),
    deftensor("argmax", _LOCATE, NONE,
              "Return the index of the first largest element or NaN, along an axis or in the flattened array."),
    deftensor("argmin", _LOCATE, NONE,
              "Return the index of the first smallest element or NaN, along an axis or in the flattened array."),
    deftensor("cumulative_sum", _SCAN, LINEAR,
              "Return the running sums along an axis, which a vector may omit."),
    deftensor("cumulative_prod", _SCAN, NONLINEAR,
              "Return the running products along an axis, which a vector may omit."),

    # Order
    deftensor("sort", _SORT, NONLINEAR,
              "Return a copy sorted along an axis. NaN counts as largest, and the sort is always stable."),
    deftensor("argsort", _SORT, NONE,
              "Return the indices that sort along an axis. NaN counts as largest, and ties keep their order."),
    deftensor("bisect", "ordered: array, values: array, right: bool, /", NONE,
              "Return where each value would go in an ascending vector: before its equals, or to their right."),

    # Linear algebra, on the last two axes
    deftensor("matmul", "x1: array, x2: array, /", LINEAR,
              "Return the matrix product, broadcasting over leading axes.", operator="matmul"),
    deftensor("cholesky", "x: array, /, *, upper: bool = False", NONLINEAR,
              "Return the Cholesky factor of Hermitian positive definite matrices, reading that triangle alone."),
    deftensor("solve", "x1: array, x2: array, /", NONLINEAR,
              "Return `y` such that `x1 @ y == x2`. A one-dimensional `x2` is a single right-hand side."),
    deftensor("inv", "x: array, /", NONLINEAR,
              "Return the inverse of square matrices."),
    deftensor("det", "x: array, /", NONLINEAR,
              "Return the determinant of square matrices."),
    deftensor("slogdet", "x: array, /", NONLINEAR,
              "Return the sign of the determinant and the logarithm of its magnitude.", returns="arrays"),
    deftensor("qr", 'x: array, /, *, mode: str = "reduced"', NONLINEAR,
              'Return `Q` and `R`; `mode` is "reduced" or "complete".', returns="arrays"),
    deftensor("svd", "x: array, /, *, full_matrices: bool = True", NONLINEAR,
              "Return `U`, the descending singular values, and `Vh`.", returns="arrays"),
    deftensor("svdvals", "x: array, /", NONLINEAR,
              "Return the singular values, in descending order."),
    deftensor("eigh", "x: array, /", NONLINEAR,
              "Return the ascending eigenvalues and the eigenvectors of Hermitian matrices.", returns="arrays"),
    deftensor("eigvalsh", "x: array, /", NONLINEAR,
              "Return the ascending eigenvalues of Hermitian matrices, reading the lower triangle alone."),
    deftensor("eig", "x: array, /", NONLINEAR,
              "Return the complex eigenvalues and unit right eigenvectors of square matrices.", returns="arrays"),
    deftensor("eigvals", "x: array, /", NONLINEAR,
              "Return the complex eigenvalues of square matrices."),

    # Fourier transforms of length `n` along one axis, with the input cut or zero-padded to fit
    deftensor("fft_c2c", _FOURIER, LINEAR,
              "Return `scale` times the transform of complex data. `inverse` makes the exponent positive."),
    deftensor("fft_r2c", _FOURIER, LINEAR,
              "Return the first `n // 2 + 1` terms of `fft_c2c` for real data."),
    deftensor("fft_c2r", _FOURIER, LINEAR,
              "Return the real `fft_c2c` of Hermitian data, given its first `n // 2 + 1` terms."),

    # Values
    defvalue("item", "x: array, /",
             "Return the only element as a Python scalar.", returns="scalar"),
    defvalue("is_contiguous", "x: array, /",
             "Return whether the elements lie densely in row-major order.", returns="bool"),
)
# fmt: on
