"""NumPy's functions on arrayx arrays, so that `import arrayx.numpy as np` ports a program.

>>> import arrayx.numpy as np
>>> np.add.outer(np.arange(2), np.r_[0, 10, 20]).sum(0)
Array([ 1, 21, 41])
"""

# ruff: noqa: F403
from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from arrayx._base.naming import publish as _publish
from arrayx._dtypes import KEEP_IN_NUMPY as _KEEP_IN_NUMPY
from arrayx._standard.inspection import __array_namespace_info__
from arrayx.numpy import (
    _bits,
    _creation,
    _errstate,
    _functional,
    _histograms,
    _indices,
    _iterators,
    _joining,
    _numbers,
    _polynomials,
    _products,
    _selection,
    _shapes,
    _signals,
    _sorting,
    _statistics,
    _storing,
    _text,
    _types,
    _ufunc,
    _ufuncs,
    emath,
    exceptions,
    fft,
    lib,
    linalg,
    random,
    testing,
)
from arrayx.numpy._bits import *
from arrayx.numpy._creation import *
from arrayx.numpy._errstate import *
from arrayx.numpy._functional import *
from arrayx.numpy._histograms import *
from arrayx.numpy._indices import *
from arrayx.numpy._iterators import *
from arrayx.numpy._joining import *
from arrayx.numpy._numbers import *
from arrayx.numpy._polynomials import *
from arrayx.numpy._products import *
from arrayx.numpy._selection import *
from arrayx.numpy._shapes import *
from arrayx.numpy._signals import *
from arrayx.numpy._sorting import *
from arrayx.numpy._statistics import *
from arrayx.numpy._storing import *
from arrayx.numpy._text import *
from arrayx.numpy._types import *
from arrayx.numpy._ufunc import *
from arrayx.numpy._ufuncs import *

ComplexWarning = exceptions.ComplexWarning
__version__ = "2.4.0"  # of the NumPy that this follows, for programs that ask
euler_gamma, newaxis, True_, False_ = 0.5772156649015329, None, True, False

__all__ = [
    "ComplexWarning",
    "False_",
    "True_",
    "__array_namespace_info__",
    "e",
    "euler_gamma",
    "inf",
    "nan",
    "newaxis",
    "pi",
]
__all__ += ["emath", "exceptions", "fft", "lib", "linalg", "random", "testing"]
__all__ += _bits.__all__
__all__ += _creation.__all__
__all__ += _errstate.__all__
__all__ += _functional.__all__
__all__ += _histograms.__all__
__all__ += _indices.__all__
__all__ += _iterators.__all__
__all__ += _joining.__all__
__all__ += _numbers.__all__
__all__ += _polynomials.__all__
__all__ += _products.__all__
__all__ += _selection.__all__
__all__ += _shapes.__all__
__all__ += _signals.__all__
__all__ += _sorting.__all__
__all__ += _statistics.__all__
__all__ += _storing.__all__
__all__ += _text.__all__
__all__ += _types.__all__
__all__ += _ufunc.__all__
__all__ += _ufuncs.__all__
_publish(globals(), with_classes=True)

# The names of NumPy that are left out, each with what to do.
_LEFT_OUT = {
    name: advice
    for names, advice in (
        ("str_ bytes_ char strings void rec recarray record ma fromregex", _KEEP_IN_NUMPY),
        ("datetime64 timedelta64 datetime_as_string datetime_data isnat", _KEEP_IN_NUMPY),
        ("busday_count busday_offset busdaycalendar is_busday", _KEEP_IN_NUMPY),
        ("longdouble clongdouble float128 complex256", "Nothing is wider than float64: keep that data in NumPy."),
        ("bmat", "Use block()."),
        ("memmap", "Call asarray() on a numpy.memmap, which shares its memory."),
        ("polynomial", "Use poly1d, polyfit and polyval, or import numpy.polynomial, which takes these arrays."),
    )
    for name in names.split()
}

if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name

    def __getattr__(name: str) -> object:
        raise AttributeError(f"module 'arrayx.numpy' has no attribute {name!r}. {_LEFT_OUT.get(name, '')}".rstrip())
