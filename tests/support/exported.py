"""Exporting a function, and running it in ONNX Runtime."""

import io

import numpy as np
import onnx
import onnxruntime
from records import leaves

import arrayx as xp

TOLERANCES = {2: 4e-3, 4: 2e-5, 8: 1e-11}  # by the size of an element


def exported(f, args, **options):
    xp.onnx.export(f, args, file := io.BytesIO(), **options)
    onnx.checker.check_model(file.getvalue())
    return file.getvalue()


def in_runtime(model):
    """Return a function of the inputs in order, which gives a list."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options)
    names = [each.name for each in session.get_inputs()]
    return lambda *args: session.run(
        None,
        {name: np.array(x.detach() if isinstance(x, xp.Array) else x) for name, x in zip(names, args, strict=True)},
    )


def arrays_of(tree):
    return [x for x in leaves(tree) if isinstance(x, xp.Array)]


def assert_agree(got, want, slack=1):
    for mine, theirs in zip(got, [np.asarray(y.detach()) for y in arrays_of(want)], strict=True):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        tolerance = slack * TOLERANCES[theirs.itemsize] if theirs.dtype.kind == "f" else 0
        if tolerance:
            scale = float(np.abs(theirs[np.isfinite(theirs)]).clip(max=100).max(initial=1))
            np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(mine, theirs)
