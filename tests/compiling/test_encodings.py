"""Capstone reads what each emitter writes as the instructions that were meant. Every host can write for every CPU."""

import ctypes
import re
from functools import cache
from importlib import import_module

import pytest
from effort import examples, seeds
from emulation import emitter_named
from random_ir import RandomRoutine

from arrayx._compiler.machine.builder import BYTES, F32, F64, I32, I64, Address, Builder
from arrayx._table.machine import Code, Division, Rounding, When

pytestmark = pytest.mark.unsanitized
NAMES = ["avx2", "avx512", "neon"]

# For each code its kinds, its operands, and an instruction among those for AVX2, for AVX-512, and for NEON.
# `{s}` is the suffix of the kind on x86-64.
REALS, INTEGERS = (F32, F64), (I32, I64)
EXPECTED = [
    (Code.ADD, REALS, 2, "vadd{s}", "vadd{s}", "fadd"),
    (Code.SUBTRACT, REALS, 2, "vsub{s}", "vsub{s}", "fsub"),
    (Code.MULTIPLY, REALS, 2, "vmul{s}", "vmul{s}", "fmul"),
    (Code.DIVIDE, REALS, 2, "vdiv{s}", "vdiv{s}", "fdiv"),
    (Code.ROOT, REALS, 1, "vsqrt{s}", "vsqrt{s}", "fsqrt"),
    (Code.MULTIPLY_ADD, REALS, 3, "vfmadd231{s}", "vfmadd231{s}", "fmla|fmadd"),
    (Code.SMALLER, REALS, 2, "vmin{s}", "vmin{s}", "fcmgt"),
    (Code.LARGER, REALS, 2, "vmax{s}", "vmax{s}", "fcmgt"),
    (Code.EQUAL, REALS, 2, "vcmpeq{s}", "vcmpeq{s}", "fcmeq"),
    (Code.UNEQUAL, REALS, 2, "vcmpneq{s}", "vcmpneq{s}", "fcmeq"),
    (Code.LESS, REALS, 2, "vcmplt_oq{s}", "vcmplt_oq{s}", "fcmgt"),
    (Code.AT_MOST, REALS, 2, "vcmple_oq{s}", "vcmple_oq{s}", "fcmge"),
    (Code.GREATER, REALS, 2, "vcmpgt_oq{s}", "vcmpgt_oq{s}", "fcmgt"),
    (Code.AT_LEAST, REALS, 2, "vcmpge_oq{s}", "vcmpge_oq{s}", "fcmge"),
    (Code.AND, REALS, 2, "vandps", "vandps", "and"),
    (Code.OR, REALS, 2, "vorps", "vorps", "orr"),
    (Code.XOR, REALS, 2, "vxorps", "vxorps", "eor"),
    (Code.AND_NOT, REALS, 2, "vandnps", "vandnps", "bic"),
    (Code.ADD, INTEGERS, 2, "vpadd{s}", "vpadd{s}", "add"),
    (Code.SUBTRACT, INTEGERS, 2, "vpsub{s}", "vpsub{s}", "sub"),
    (Code.MULTIPLY, [I32], 2, "vpmulld", "vpmulld", "mul"),
    (Code.MULTIPLY_HIGH, [I32], 2, "vpmuludq", "vpmuludq", "umull2"),
    (Code.MULTIPLY_HALVES, [I64], 2, "vpmuludq", "vpmuludq", "umull"),
    (Code.SMALLER, [I32], 2, "vpminsd", "vpminsd", "smin"),
    (Code.LARGER, [I32], 2, "vpmaxsd", "vpmaxsd", "smax"),
    (Code.EQUAL, INTEGERS, 2, "vpcmpeq{s}", "vpcmpeq{s}", "cmeq"),
    (Code.GREATER, INTEGERS, 2, "vpcmpgt{s}", "vpcmpgt{s}", "cmgt"),
    (Code.AND, INTEGERS, 2, "vpand", "vpand{s}?", "and"),
    (Code.OR, INTEGERS, 2, "vpor", "vpor{s}?", "orr"),
    (Code.XOR, INTEGERS, 2, "vpxor", "vpxor{s}?", "eor"),
    (Code.AND_NOT, INTEGERS, 2, "vpandn", "vpandn{s}?", "bic"),
    (Code.SHIFT_LEFT, INTEGERS, 1, "vpsll{s}", "vpsll{s}", "shl"),
    (Code.SHIFT_RIGHT, INTEGERS, 1, "vpsrl{s}", "vpsrl{s}", "ushr"),
    (Code.SHIFT_SIGNED, [I32], 1, "vpsrad", "vpsrad", "sshr"),
    (Code.SHIFT_LEFT, INTEGERS, 2, "vpsllv{s}", "vpsllv{s}", "[su]shl"),
    (Code.SHIFT_RIGHT, INTEGERS, 2, "vpsrlv{s}", "vpsrlv{s}", "ushl"),
    (Code.SHIFT_SIGNED, [I32], 2, "vpsravd", "vpsravd", "sshl"),
    (Code.ROUND, REALS, 1, "vround{s}", "v(round|rndscale){s}", "frintz"),
    (Code.SELECT, range(4), 3, "vblendvp[sd]", "vpternlogd", "bsl"),
    (Code.SPLAT, INTEGERS, 1, "vpbroadcast{s}", "vpbroadcast{s}", "dup"),
]
CONVERSIONS = [
    (F32, F64, "vcvt(ps2pd|ss2sd)", "fcvtl"),
    (F64, F32, "vcvt(pd2ps|sd2ss)", "fcvtn"),
    (F32, I32, "vcvttps2dq", "fcvtzs"),
    (F64, I32, "vcvttpd2dq", "fcvtzs"),
    (I32, F32, "vcvtdq2ps", "scvtf"),
    (I32, F64, "vcvtdq2pd", "scvtf"),
    (I32, I64, "vpmovsxdq", "sshll"),
    (I64, I32, "vshufps|vpmovqd", "xtn"),
]
# What to do with two words, and the instructions that it takes on x86-64 and on aarch64.
ON_WORDS = [
    (lambda b, x, y: b.word_op(Code.OR, x, y), "or", "orr"),
    (lambda b, x, y: b.word_op(Code.XOR, x, y), "xor", "eor"),
    (lambda b, x, y: b.word_op(Code.ADD, x, y, extra=1), "add", "adds"),
    (lambda b, x, y: b.word_op(Code.MULTIPLY, x, y, extra=1), "imul", "smulh mul cmp ccmp"),
    (lambda b, x, y: b.word_op(Code.DIVIDE, x, y), "cqo idiv", "sdiv"),
    (lambda b, x, y: b.word_op(Code.DIVIDE, x, y, Division.UNSIGNED | Division.REMAINDER), "xor div", "udiv msub"),
    (lambda b, x, y: b.word_op(Code.MULTIPLY_HIGH, x, y), "mulx", "umulh"),
    (lambda b, x, y: b.word_op(Code.SHIFT_LEFT, x, y), "shlx", "lsl"),
    (lambda b, x, y: b.word_op(Code.SHIFT_RIGHT, x, y), "shrx", "lsr"),
    (lambda b, x, y: b.word_op(Code.SHIFT_SIGNED, x, b.word(5)), "sar", "asr"),
    (lambda b, x, y: b.extended(x, 2, True), "movsx", "sxth"),
    (lambda b, x, y: b.load_word(Address(x, 0, y, scale=2), 4, True), "movsxd", "ldrsw"),
    (lambda b, x, y: b.compare(x, y) or b.select_word(When.LESS, x, y), "cmp cmov(l|ge)", "cmp csel"),
    (lambda b, x, y: b.compare(x, y) or b.truth(When.BELOW), "cmp setb movzx", "cmp cset"),
    (lambda b, x, y: b.truncated(b.from_word(x, F32), F32), "vcvtsi2ss vcvttss2si", "scvtf fcvtzs"),
    (lambda b, x, y: b.compare(*[b.from_word(x, F64)] * 2, F64) or b.truth(When.EXCEEDS), "vucomisd seta", "fcmp cset"),
]
# What the CPU may lack, and what belongs to the system.
FORBIDDEN = {"avx2": r"zmm|\bk\d|mm(1[6-9]|[23]\d)", "avx512": r"\bk[02-7]|\{z\}|1to|sae", "neon": r"\b[xw]18\b"}


@cache
def reader(name):
    """Capstone's way of loading its library ends a process with AddressSanitizer, which collects this file too."""
    cs = import_module("capstone")
    return cs.Cs(cs.CS_ARCH_ARM64, cs.CS_MODE_ARM) if name == "neon" else cs.Cs(cs.CS_ARCH_X86, cs.CS_MODE_64)


def listing(builder):
    routine = builder.finish("test")
    code = ctypes.string_at(routine.entry, routine.code_bytes)
    found = list(reader(builder.emitter.name).disasm_lite(code, 0))
    end = sum(size for _, size, _, _ in found)
    assert end == len(code), code[end:][:16].hex(" ")
    return [(name, operands) for _, _, name, operands in found]


def operands_in(name, pattern, lanes, code, kind, source, count, number):
    """Return the operands of the one instruction on registers for floats and vectors that has such a name."""
    b = Builder(emitter_named(name))
    start = b.argument(0)
    b.set_lanes(lanes, 1, I64)
    xs = [b.load_bytes(source, BYTES[source], Address(start, 64 * k, stride=BYTES[source])) for k in range(count)]
    b.store_bytes(kind, BYTES[kind], Address(start, stride=BYTES[kind]), b.op(code, kind, *xs, number=number))
    b.leave(start)
    found = [text for each, text in listing(b) if re.fullmatch(pattern, each) and re.search(r"mm|\b[vsd]\d", text)]
    assert found, (pattern, kind, lanes, listing(b))
    return found[0]


@pytest.mark.parametrize("name", NAMES)
def test_each_code_is_its_instruction_at_its_width(name):
    full = emitter_named(name).vector_bytes
    for code, kinds, count, *patterns in EXPECTED:
        for kind in kinds:
            for lanes in {1, full // 8, full // BYTES[kind]}:
                suffix = ("s" if lanes == 1 else "p") + "sd"[kind] if kind in REALS else "dq"[kind - I32]
                pattern = patterns[NAMES.index(name)].format(s=suffix)
                text = operands_in(name, pattern, lanes, code, kind, kind, count, Rounding.TOWARDS_ZERO)
                if name != "neon":
                    assert set(re.findall("([xyz])mm", text)[:1]) == {"xyz"[lanes * BYTES[kind] // 32]}, (pattern, text)
                elif lanes > 1 and ".16b" not in text and code not in (Code.MULTIPLY_HIGH, Code.SPLAT):
                    assert f".{lanes}{'sd'[BYTES[kind] // 8]}" in text, (pattern, text)


@pytest.mark.parametrize("name", NAMES)
def test_each_conversion_is_its_instruction(name):
    for source, kind, *patterns in CONVERSIONS:
        for lanes in (1, emitter_named(name).vector_bytes // 8):
            assert operands_in(name, patterns[name == "neon"], lanes, Code.CONVERT, kind, source, 1, source)


@pytest.mark.parametrize("name", NAMES)
def test_each_op_on_words_is_its_instructions(name):
    for emit, *patterns in ON_WORDS:
        b = Builder(emitter_named(name))
        b.leave(emit(b, b.argument(0), b.argument(1)))
        found = " ".join(each for each, _ in listing(b) if each != "mov")
        assert re.search(f" {patterns[name == 'neon']} ", found), found


@pytest.mark.parametrize("name", NAMES)
def test_what_a_usual_jump_skips_comes_after_the_end(name):
    b = Builder(emitter_named(name))
    x, onwards = b.argument(0), b.new_label()
    b.jump_if(x, When.LESS, b.word(7), onwards, is_usual=True)
    b.move_word(b.times(x, 77), out=x)
    b.label(onwards)
    b.leave(x)
    found = " ".join(each for each, _ in listing(b))
    assert re.search(r"b\.ge .* ret .*mul .*b$" if name == "neon" else "jge .* ret imul .*jmp$", found), found


@pytest.mark.parametrize("name", NAMES)
def test_all_of_a_random_routine_is_instructions_that_the_cpu_has(name):
    for seed in seeds(examples(60)):
        text = "\n".join(map(" ".join, listing(RandomRoutine(emitter_named(name), seed, [(1 << 40, [])]).builder)))
        assert not re.search(FORBIDDEN[name], text), seed
