"""The tests of the kernels, again on each other instruction set that this CPU has."""

from pathlib import Path

import pytest
from effort import IS_THOROUGH

from arrayx._ffi import lib

KERNEL_TESTS = [
    "../array/test_indexing.py::test_a_reversed_slice_is_an_operand_like_any_other",
    "../array/test_indexing.py::test_an_update_by_its_own_transpose_reads_the_old_values",
    "../array/test_interchange.py::test_a_reversed_view_is_imported_with_its_values",
    "../array/test_interchange.py::test_arithmetic_on_swapped_bytes_has_their_values",
    "../compiling/test_kernels.py",
    "../compiling/test_machine_code.py",
    "../transforms/test_functions.py::test_a_write_to_a_slice_reroutes_the_gradient_of_the_whole",
    "../transforms/test_functions.py::test_an_element_that_is_gathered_again_collects_every_share",
    "../transforms/test_functions.py::test_an_operand_may_be_overwritten_after_its_use",
    "../transforms/test_functions.py::test_asarray_and_astype_do_not_detach",
    "../transforms/test_hard_points.py",
    "../transforms/test_repeated_values.py::test_repeated_values_do_not_spoil_the_vector_of_a_simple_one",
    "../transforms/test_scaling.py::test_grad_walks_and_frees_a_chain_deeper_than_pythons_stack",
    "../transforms/test_zeros.py::test_a_cotangent_of_zero_keeps_the_second_derivative",
    "../transforms/test_zeros.py::test_the_branch_that_where_leaves_out_gives_no_nan",
    "../published/test_weight_kernels.py",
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
THOROUGH_TESTS = ["test_records.py::test_gives_the_same_bits_on_any_number_of_threads_and_leaks_nothing"]
OTHERS = [name for name in lib.ax_available_isas().split() if name != lib.ax_isa_name()]


@pytest.mark.parametrize("name", lib.ax_available_isas().split()[:-1])
def test_the_kernels_pass_without_the_instructions_for_dot_products(name, python):
    file = f"{Path(__file__).parents[1]}/published/test_weight_kernels.py"
    assert " passed" in python(
        "-m", "pytest", "-qx", "-p", "no:cacheprovider", file, ARRAYX_SIMD=name, ARRAYX_SIMD_DOTS="0"
    )


@pytest.mark.parametrize("name", OTHERS)
def test_the_kernels_pass(name, python):
    """They use 1, 2 and 5 threads. Only a thorough run has time for the special functions, most of which are the same
    code for every set, and for all of the usual examples.
    """
    files = [f"{Path(__file__).parent}/{each}" for each in KERNEL_TESTS + THOROUGH_TESTS * IS_THOROUGH]
    share, chosen = ("100", []) if IS_THOROUGH else ("25", ["-k", "not (special or zeta)"])
    settings = {"ARRAYX_SIMD": name, "ARRAYX_TEST_EXAMPLES": share, "ARRAYX_TEST_ROUND": str(1 + OTHERS.index(name))}
    assert " passed" in python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *chosen, *files, **settings)
