"""What a variable holds where paths join, and after the statement, is what it would be eagerly.

PYTEST_DONT_REWRITE, as a function whose `assert` is rewritten no longer matches its source.
"""

import numpy
import pytest

import arrayx as xp
import arrayx.numpy as np
from arrayx._procedures.statements import Failed

VALUES = [numpy.random.default_rng(seed).normal(size=70).round(3) * scale for seed, scale in ((0, 1), (1, 2), (2, 0.1))]


def root_of(parents, i):
    while parents[i] != i:
        i = parents[i]
    return i


def indices_of_two_widths(x):
    parents, edges = np.arange(8), (abs(x) * 1000 % 8).astype(np.int32).reshape(-1, 2)
    for a, b in edges:
        last = root_of(parents, a)
        parents[last] = root_of(parents, b)
    return parents, last


def floats_of_two_widths(x):
    best = x.astype(np.float32)[0]
    for item in x:
        if item > best + 1:
            best = item
        x[0] += best / 3
    return best


def narrow_integers_still_wrap(x):
    k, wide = np.int8(100), np.arange(70)
    for i in range(70):
        x[i] = k + k
        if i > 3:
            k = wide[i] + 100
    return k


def truths_and_elements(x):
    kept = 0
    for item in x:
        kept = (item > 1 and item) or kept
    return kept


def a_sum_that_may_stay_an_integer(x):
    total = 0
    for item in x:
        if item > 1:
            total += item
    return total, total // 2


def an_integer_at_first_makes_integer_arrays(x):
    total = 1
    for i in range(70):
        filled, paired = np.full(2, total), np.array([total, total])
        filled[0] = paired[0] = 0.5
        x[i] += filled[0] + paired[0] + np.asarray(total).itemsize
        total = total + x[i].astype(np.float32)
    return total


def a_list_that_may_stay_the_same_one(x):
    first = pair = [x[0], 1.0]
    for item in x:
        if item > 1:
            pair = [item, 2.0]
    pair[1] = 5.0
    return first, pair, pair is first


def a_dictionary_of_each_turn(x):
    first = state = {"mean": x[:2], "count": 0}
    for item in x:
        state = {"mean": state["mean"] / 2 + item, "count": state["count"] + 1}
    return first, state


def the_best_list_and_the_latest(x):
    best = latest = [x[:2] * 1, x[2:4] * 1]
    for item in x:
        if item > 0:
            best = latest
        latest = [part / 2 + item for part in latest]
    return best, latest


def a_number_or_an_element_given_to_functions(x):
    best, narrow, pairs = 0, x.astype(np.float32), np.zeros((70, 2))
    for i in range(70):
        if narrow[i] > best + 1:
            best = narrow[i]
        pairs[i] = np.sqrt(best + 2), np.float64(best)
    return pairs


def a_search_that_may_find_nothing(x):
    def above(limit):
        for i in range(70):
            if x[i] > limit:
                return i
        return None

    total = 0
    for item in x:
        total += 100 if above(item - 1) > 3 else 0
        if above(item) is None:
            total += 1
    return total


def a_transposed_result_is_copied_by_reshape(x):
    for i in range(70):
        made = x.reshape(7, 10).T * i
        x[i] = 0
    made.reshape(-1)[1] = 1000
    return made, made.strides


def a_carried_array_keeps_its_order(x):
    carried = x.reshape(7, 10).T
    for _ in range(300):
        carried = carried / 2 + 1
    return carried.ravel(order="K")


def a_broadcast_result_stays_read_only(x):
    for i in range(70):
        spread = np.broadcast_to(x[i] * 2, (3,))
        x[i] = 1
    return spread, spread.flags.writeable


def swapped_arguments_stay_themselves(x):
    a, b = x, x * 2
    for _ in range(int(x[0] > 0) + 40):
        b[1:] = a[:-1]
        a, b = b, a
    return a is x, b is x


def items_of_views_in_turn(x):
    total, rows = np.zeros(2), np.tile(x, 4).reshape(140, 2)
    for i in range(69, 0, -1):
        total = total / 2 + rows[2 * i - 1] * x[i] + i
    return total, i


def two_variables_with_one_new_list(x):
    first = second = [x[0]]
    for item in x:
        if item > 1:
            first = second = [item]
    first.append(3)
    return second


def identities_of_lists(x):
    first, count = [x[0]], 0
    for item in x[:3]:
        chosen = first if item > 0 else [item]
        count += chosen is first
    return count


def a_list_changes_after_a_join(x):
    for i in range(3):
        own = [x[i]]
        chosen = own if x[i] > 0 else [-x[i]]
        own[0] = 7.0
        x[i] = chosen[0]


def a_row_is_kept_and_written(x):
    rows = x.reshape(35, 2)
    best = rows[0]
    for row in rows:
        if row[0] > best[0]:
            best = row
    best *= 0


def the_last_column_is_a_view(x):
    grid = np.tile(x, 3).reshape(2, 105)
    columns = grid.T
    for column in columns:
        column[0] += 1
    for j in range(35):
        if (item := grid[:, j])[0] > 1.1:
            break
    column[0], item[1] = 77, 88
    return item, grid


def a_slice_is_kept_and_written(x):
    for i in range(69):
        part = x[::2] if x[i] > 0 else x[1::2]
    part *= 0


def a_scalar_of_numpys(x):
    factor = numpy.float32(2)
    for item in x:
        if item > 0:
            factor = factor * numpy.float32(0.5)
    return factor


def described(thing):
    if type(thing) in (tuple, list, dict):
        return type(thing), [described(item) for item in (thing.items() if type(thing) is dict else thing)]
    return (thing.dtype, thing.tolist()) if isinstance(thing, xp.Array) else repr(thing)


def assert_same(compiled, function):
    for values in VALUES:
        x, y = np.array(values), np.array(values)
        assert described((compiled(x), x)) == described((function(y), y))


@pytest.mark.parametrize(
    "function",
    [
        indices_of_two_widths,
        floats_of_two_widths,
        narrow_integers_still_wrap,
        truths_and_elements,
        a_sum_that_may_stay_an_integer,
        an_integer_at_first_makes_integer_arrays,
        a_list_that_may_stay_the_same_one,
        a_dictionary_of_each_turn,
        a_transposed_result_is_copied_by_reshape,
        a_carried_array_keeps_its_order,
        a_broadcast_result_stays_read_only,
        swapped_arguments_stay_themselves,
        the_best_list_and_the_latest,
        a_number_or_an_element_given_to_functions,
        a_search_that_may_find_nothing,
        items_of_views_in_turn,
        a_row_is_kept_and_written,
        the_last_column_is_a_view,
    ],
)
def test_a_loop_is_compiled_and_never_fails(function, monkeypatch):
    monkeypatch.setattr(Failed, "__init__", lambda self, reason, origin: pytest.fail(reason))
    assert_same(compiled := xp.compile(function), function)
    explanation = str(compiled.explain())
    assert "the loop is compiled" in explanation
    assert "unrolled" not in explanation


@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
@pytest.mark.parametrize(
    "function",
    [
        two_variables_with_one_new_list,
        identities_of_lists,
        a_list_changes_after_a_join,
        a_slice_is_kept_and_written,
        a_scalar_of_numpys,
    ],
)
def test_what_a_copy_would_change_is_left_to_python(function):
    assert_same(xp.compile(function), function)
