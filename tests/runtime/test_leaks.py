"""Calls that return, and calls that are refused, leave no memory and no Python object behind."""

import pytest
from records import RECORDS


@pytest.mark.unsanitized
def test_no_op_leaks(python):
    assert python("-m", "leaks").splitlines() == [f"{len(RECORDS)} records"]
