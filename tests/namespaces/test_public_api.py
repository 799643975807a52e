"""The names and signatures that programs may rely on."""

import inspect
from pathlib import Path

import public_api
import pytest

import arrayx as xp

DATA = Path(__file__).parents[1] / "data"
MODULES = public_api.public_modules()


def test_the_public_names_and_signatures_are_the_pinned_ones():
    """`make generate` only adds lines. A released one may gain optional parameters, and must otherwise stay."""
    pinned, present = set((DATA / "public_api.txt").read_text().splitlines()), set(public_api.signatures())
    assert not pinned - present, "these are gone or changed"
    assert not present - pinned, "these are new: run `make generate`"


def test_the_reference_is_current():
    assert public_api.PAGE.read_text() == public_api.reference(), "run `make generate`"


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_a_module_exports_only_documented_public_names(module):
    assert module.__doc__
    assert len(set(module.__all__)) == len(module.__all__)
    for name in module.__all__:
        value = getattr(module, name)
        assert not name.startswith("_") or name in ("__array_api_version__", "__array_namespace_info__")
        if inspect.ismodule(value):
            assert value in MODULES
        elif callable(value):
            assert value.__doc__, name
            assert value.__module__.startswith("arrayx"), name


def test_completion_offers_the_public_names_and_no_others():
    offered = {name for name in dir(xp) if not name.startswith("__")}
    assert offered >= {"compile", "nn", "special", "sum"}
    assert all(getattr(xp, name) in MODULES for name in offered - set(xp.__all__))


def test_listing_the_namespace_does_not_join_a_job(python):
    code = "import arrayx, inspect, sys; inspect.getmembers(arrayx); print('arrayx.distributed' in sys.modules)"
    assert python("-c", code) == "False"
