"""The instructions that `native/machine/` turns into machine code.

One is seven words: its head, the registers `out`, `a`, `b` and `c`, a `number`, and an `extra`. The head has, a byte
each, a `Code`, a `Kind`, the lanes, the copies, the bytes of an element in memory, and a scale of up to 3.

There is no limit to the registers. One may be set more than once, but it must be set on every way to a use, and before
a loop that carries it. Loops nest, and are entered at their label.

An instruction with several copies stands for so many, side by side. A register with the `SPREAD` bit is another, the
next, in each, and memory is met that many lanes further on.

The lanes are one, or as many as fill a vector with elements of 4 bytes or of 8. On a full vector of I32, a size of 1 or
2 makes ADD, SUBTRACT, SMALLER, LARGER, EQUAL and GREATER work on the signed elements of that size that are packed in
it, and a size of 2 also MULTIPLY.

COMPARE sets the *condition*, and so do the ADD, SUBTRACT and MULTIPLY of words with an `extra` of 1. It lasts through
the SELECT and TRUTH of words that come next, and one JUMP_IF.
"""


class Kind:
    """A word is an address or a counter, in a general register. A mask is integers with all bits set, or none."""

    F32, F64, I32, I64, WORD = range(5)


class Code:
    CONSTANT = 0  # the bits of `number`, plus the lane times `extra`. It holds everywhere, and is never set again.
    MOVE = 1
    # Memory is at a + (b << scale) + number, and `extra` further for each lane. `a` may be the frame, and `b` absent.
    LOAD = 2  # a narrow integer is extended with zeros, or with its sign for a word whose `extra` is 1
    STORE = 3  # `c`, which fits if the memory is narrow
    PREFETCH = 4
    GATHER = 5  # each lane from `a`, plus its lane of the I64 `b`
    # Words have the first six, with `number` for an absent `b`. Their ADD without an `extra` gives any address.
    ADD, SUBTRACT, MULTIPLY, AND = range(6, 10)  # I64 has no MULTIPLY
    OR, XOR = 10, 11
    AND_NOT = 12  # ~a & b
    DIVIDE = (
        13  # of words, towards zero, and as the bits of `Division` in `extra` say. There must be a quotient that fits.
    )
    ROOT = 14
    MULTIPLY_ADD = 15  # a * b + c, rounded once
    MULTIPLY_HALVES = 16  # the I64 product of the unsigned low halves
    MULTIPLY_HIGH = 17  # the high half of the unsigned product of words, or of I32 with one `b` in all lanes
    SMALLER, LARGER = 18, 19  # `b` if they are equal or unordered. Not for I64.
    ROUND = 20  # by the `Rounding` in `number`
    # By `b`, or without one by `number`, which is less than the width. Where `b` is not, a lane gets anything.
    # I64 has no SHIFT_SIGNED.
    SHIFT_LEFT, SHIFT_RIGHT, SHIFT_SIGNED = range(21, 24)
    # These give masks. Integers are signed, and have the first two.
    EQUAL, GREATER, UNEQUAL, LESS, AT_MOST, AT_LEAST = range(24, 30)
    SELECT = 30  # `b` where the mask `c` is set, and `a` elsewhere. For words, if the condition is `When` in `extra`.
    # From the kind in `number`: between floats, between integers, or between a float and I32, where it fits.
    # With `extra`, from the F32 lanes after the first `lanes`. A word comes from the low bytes of a word, as LOAD would
    # give them, or from one float, towards zero. Where that does not fit, it is the lowest word.
    CONVERT = 31
    SPLAT = 32  # the first lane in all
    EXCHANGE = 33  # each lane with the one whose place in bytes differs by the bit in `number`
    TO_WORD, FROM_WORD = 34, 35  # the first lane of an I64. The second also gives the nearest float.
    LABEL, JUMP = 36, 37  # each names its label by `extra`
    # If the word `a` is `When` in `c` to `b`, or without one to `number`. Without `a`, if the condition is so. With a
    # size of 1 it is nearly always taken, and the instructions up to its label are put out of the way.
    JUMP_IF = 38
    # The C function at `number`, with the `extra` words at `Frame.PASSED`, and then zeros. It may give a word. With a
    # real kind and one lane, it is instead a function of `a` and `b`.
    CALL = 39
    RETURN = 40  # the word `a`
    ANY_LANE = 41  # a word that is not zero if a lane of the mask `a` is set
    COMPARE = 42  # the words `a` and `b`, or without one `number`. With an `extra` of 4 or 8, two floats of that size.
    TRUTH = 43  # the word 1 if the condition is `When` in `extra`, and else 0


class Rounding:
    NEAREST, DOWN, UP, TOWARDS_ZERO = range(4)


class Division:
    UNSIGNED, REMAINDER = 1, 2


class When:
    """Each is the opposite of the one that differs in the last bit."""

    EQUAL, UNEQUAL, LESS, AT_LEAST = range(4)
    BELOW, NOT_BELOW = 4, 5  # unsigned
    OVERFLOWED, FITS = 6, 7  # of signed arithmetic
    EXCEEDS, NOT_EXCEEDS, REACHES, NOT_REACHES = range(8, 12)  # > and >= of floats, which a NaN fails


class Register:
    ABSENT, FRAME = -1, -2
    POOL = -3  # of constants, in the instructions that an emitter gets
    SPREAD = 1 << 30


class Frame:
    """Offsets in the memory that a routine is given to work in."""

    ARGUMENTS = 0  # three words
    PASSED = 24  # five words
    LOCALS = 64


ENUMERATIONS = {
    Kind: ("ax_lane_kind", "AX_KIND_{}"),
    Code: ("ax_code", "AX_CODE_{}"),
    Rounding: ("ax_rounding", "AX_ROUND_{}"),
    Division: ("ax_division", "AX_DIVISION_{}"),
    When: ("ax_when", "AX_WHEN_{}"),
    Register: ("ax_register", "AX_REGISTER_{}"),
    Frame: ("ax_frame_part", "AX_FRAME_{}"),
}
