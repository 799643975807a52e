"""Wrong arguments and damaged files raise ordinary exceptions, and leak nothing. `make fuzz` searches longer."""

import pytest
from effort import examples, seeds


@pytest.mark.parametrize("kind", ["calls", "files"])
def test_each_case_returns_or_raises_an_ordinary_exception(kind, python):
    cases = seeds(examples(12_000))
    assert f"{len(cases)} cases" in python("-m", "fuzzing", kind, str(len(cases)), str(cases.start))
