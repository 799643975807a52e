"""The tests of the kernels, again on each other instruction set that this CPU has."""

from pathlib import Path

import pytest

from arrayx._ffi import lib

KERNEL_TESTS = [
    "../array/test_indexing.py::test_a_reversed_slice_is_an_operand_like_any_other",
    "../array/test_indexing.py::test_an_update_by_its_own_transpose_reads_the_old_values",
    "../array/test_interchange.py::test_a_reversed_view_is_imported_with_its_values",
    "../array/test_interchange.py::test_arithmetic_on_swapped_bytes_has_their_values",
    "../compiling/test_kernels.py",
    "../transforms/test_functions.py::test_a_write_to_a_slice_reroutes_the_gradient_of_the_whole",
    "../transforms/test_functions.py::test_an_element_that_is_gathered_again_collects_every_share",
    "../transforms/test_functions.py::test_an_operand_may_be_overwritten_after_its_use",
    "../transforms/test_functions.py::test_asarray_and_astype_do_not_detach",
    "../transforms/test_hard_points.py",
    "../transforms/test_repeated_values.py::test_repeated_values_do_not_spoil_the_vector_of_a_simple_one",
    "../transforms/test_scaling.py::test_grad_walks_and_frees_a_chain_deeper_than_pythons_stack",
    "../transforms/test_zeros.py::test_a_cotangent_of_zero_keeps_the_second_derivative",
    "../transforms/test_zeros.py::test_the_branch_that_where_leaves_out_gives_no_nan",
    "test_accuracy.py",
    "test_determinism.py",
    "test_elementwise.py",
    "test_large_matrices.py",
    "test_layer_rows.py",
    "test_long_lines.py",
    "test_long_sorts.py",
    "test_records.py::test_matches_numpy",
    "test_wide_ranges.py::test_a_norm_whose_squares_overflow_or_underflow",
    "test_wide_ranges.py::test_a_range_of_integers_that_a_double_cannot_hold",
]
OTHERS = [name for name in lib.ax_available_isas().split() if name != lib.ax_isa_name()]


@pytest.mark.parametrize("name", OTHERS)
def test_the_kernels_pass(name, python):
    """They use 1, 2 and 5 threads. Most special functions are the same code for every set."""
    files = [f"{Path(__file__).parent}/{each}" for each in KERNEL_TESTS]
    settings = {"ARRAYX_SIMD": name, "ARRAYX_TEST_EXAMPLES": "25", "ARRAYX_TEST_ROUND": str(1 + OTHERS.index(name))}
    options = ["-qx", "-p", "no:cacheprovider", "-k", "not (special or zeta)"]
    assert " passed" in python("-m", "pytest", *options, *files, **settings)
