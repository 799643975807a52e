"""The numbers that C and Python share. The build makes an enumeration of each class, as `ENUMERATIONS` says."""


class Error:
    TYPE, VALUE, INDEX, AXIS, OVERFLOW, ZERO_DIVISION, MEMORY, BUFFER, LINALG, IMPORT, RUNTIME = range(11)


class Selection:
    """What a key selects."""

    ADVANCED, VIEW, ELEMENT, VIEW_OF_SCALAR = range(4)


class Fold:
    SUM, PROD, MAX, MIN, ARGMAX, ARGMIN = range(6)
    DEVIATIONS = 6  # the sum of (x - operand)^2
    SCALED_SQUARES = 7  # the sum of (x * operand)^2
    BY_LOOP = 8  # by any elementwise row's loop
    COUNT = 9


class Next:
    """What a program does next, and the words that follow; see `native/programs/words.h`."""

    END = 0
    CONFORM = 1  # form: copies the slot's array to that layout, if it has another
    ALLOCATE = 2  # form
    FREE = 3  # slot
    COPY = 4  # view to, view from
    GUARD = 5  # view of one boolean, its expected value, the guard's number, or -1 if a failure is an error
    CALL = 6  # the row's place in the table, count, arguments..., count, the results' slots...
    KERNEL = 7  # length, and the words of a fused kernel
    BANDED = 8  # length, and the words that `native/programs/bands.c` describes
    GENERATED = 9  # length, and the words that `native/machine/tiles.c` describes
    ALIAS = 10  # slot, and the view to put there
    MOVE = 11  # slot from, slot to
    SCAN = 12  # turns, count, and so many slots, each with the bytes by which it moves after a turn; a body
    REPEAT = 13  # the slot of one boolean; a body, which runs while that is true
    BRANCH = 14  # view of one int64, count, bodies...
    CALLBACK = 15  # the host's function, count, views..., count, the results' forms...
    ROUTINE = 16  # length, and the words that `native/programs/routines.c` describes
    PROCEDURE = 17  # length, the host's function for a failure, and the words of `native/programs/procedures.h`
    SETTLE = 18  # nothing later can fail, so what procedures have written is no longer to be put back
    WRITTEN = 19  # the slot of an input that the program has written to


class Outcome:
    """How a routine on small arrays ends. It gives up on values that only the core's own rows handle."""

    DONE, GAVE_UP, INTERRUPTED = range(3)


class Undo:
    """How an operand that a procedure writes to is put back, if the program then fails or is stopped."""

    NEVER, BY_COPY, BY_JOURNAL = range(3)
    IMPOSSIBLE = 3  # so the procedure finishes before a signal is handled


class Given:
    """An argument of a call is one of these, and then its words."""

    NULL, FLAG, DTYPE = range(3)
    WORD = 3  # an integer, flag, device or the bits of a double, by value
    NUMBER = 4  # an index into the run's numbers, and an amount to add
    WORDS = 5  # count, words...: a pointer to an integer or to text
    INTS = 6  # count, items...
    SCALAR, SCALAR_OPERAND = 7, 8  # kind, negative, huge, bits, real, imag
    ARRAY, ARRAY_OPERAND = 9, 10  # view
    ARRAYS = 11  # count, views...
    SCALAR_AT, REAL_AT = 12, 13  # the view of one element, which is passed as a scalar or as a double


class Extent:
    """For what a register of a fused kernel holds a value."""

    EACH_ELEMENT, EACH_ROW, WHOLE_TILE, EACH_COLUMN = range(4)


class Do:
    """The opcode of an `ax_instruction`."""

    LOAD = 0  # `out` from operand `a`. If `held`, the register is its own, so a tile that recurs is loaded once
    TARGET = 1  # the next instruction may compute in operand `a`, where its result is then stored
    STORE = 2  # `out` to operand `a`
    LOOP = 3  # `out` from `a`, `b` and `c`, or fewer. `detail` is the loop; it takes one element of input `held`
    LINK = 4  # the same by link `detail`. Input i has one element if `held` has bit i
    CAST = 5  # `out` from `a`, whose dtype is `detail`
    SPREAD = 6  # each element of `out` from its row in `a`
    FOLD = 7  # `out` from the lines of `a`, or all of it, by fold `detail` on dtype `b`. `c` is a divisor, or the loop


class Held:
    FLEETING = 1  # of a link: only the next one reads its result


class By:
    """How a step of a compiled function's guards and stores finds its value."""

    SAME, CONSTANT, ITEM, ATTRIBUTE, INHERITED, CALL = range(6)


class Check:
    """What that step checks. No two values that pass OBJECT or LAYOUT are the same object."""

    ANY, IS, EQUALS, TYPE, OBJECT, ALIAS, LAYOUT = range(7)


# The name of each type in C, and the pattern of its members' names.
ENUMERATIONS = {
    Error: ("ax_error_kind", "AX_{}_ERROR"),
    Selection: ("ax_selection", "AX_SELECTS_{}"),
    Fold: ("ax_fold", "AX_FOLD_{}"),
    Next: ("ax_step", "AX_STEP_{}"),
    Outcome: ("ax_outcome", "AX_OUTCOME_{}"),
    Undo: ("ax_undoing", "AX_UNDO_{}"),
    Given: ("ax_given", "AX_GIVEN_{}"),
    Extent: ("ax_extent", "AX_{}"),
    Do: ("ax_opcode", "AX_DO_{}"),
    Held: ("ax_held", "AX_{}"),
    By: ("ax_fetch", "AX_BY_{}"),
    Check: ("ax_check", "AX_CHECK_{}"),
}
