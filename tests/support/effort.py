"""How much the seeded tests search. Runs on other builds and instruction sets take fewer examples, and other ones."""

import os
import random

PERCENT = int(os.environ.get("ARRAYX_TEST_EXAMPLES", "100"))
ROUND = int(os.environ.get("ARRAYX_TEST_ROUND", "0"))
IS_THOROUGH = os.environ.get("ARRAYX_TEST_THOROUGH") == "1"  # as in CI, which has more time than `make test`
IS_FULL = PERCENT >= 100  # only then can a test count on having met each kind of case


def examples(usual, thorough=None):
    """Return this run's share of a count. A thorough run starts from the second count, if there is one."""
    return max(1, (thorough if IS_THOROUGH and thorough else usual) * PERCENT // 100)


def seeds(count):
    return range(ROUND * 1_000_000, ROUND * 1_000_000 + count)


def some(items):
    """Return all the items, or in a shorter run, a share of them that the round chooses."""
    items = list(items)
    return items if IS_FULL else random.Random(ROUND).sample(items, examples(len(items)))
