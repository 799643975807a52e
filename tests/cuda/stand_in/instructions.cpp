/* What each instruction computes, as the PTX manual states it. An approximate one is computed exactly. */
#include "machine.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cuda.h>
#include <limits>
#include <utility>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using f16 = _Float16;

template <class T> constexpr int BITS = 8 * sizeof(T);
template <class T> constexpr bool IS_SIGNED = std::is_signed_v<T>;
template <class T> using Wide = std::conditional_t<IS_SIGNED<T>, int64_t, u64>;

template <class T> static T value_of(Word word) {
    if constexpr (std::is_same_v<T, bool>) return word & 1;
    else if constexpr (std::is_integral_v<T>) return T(word);
    else if constexpr (sizeof(T) == 2) return std::bit_cast<T>(u16(word));
    else if constexpr (sizeof(T) == 4) return std::bit_cast<T>(u32(word));
    else return std::bit_cast<T>(word);
}

/* Single precision has one NaN. */
template <class T> static Word word_of(T x) {
    if constexpr (std::is_integral_v<T>) return x;
    else if constexpr (sizeof(T) == 2) return x != x ? 0x7fff : std::bit_cast<u16>(x);
    else if constexpr (sizeof(T) == 4) return x != x ? 0x7fffffff : std::bit_cast<u32>(x);
    else return std::bit_cast<u64>(x);
}

template <class F, class R, class... A> static Handler lanewise(R (F::*)(A...) const) {
    return [](Warp &warp, const Instruction &i, Mask mask) {
        [&]<size_t... K>(std::index_sequence<K...>) {
            Word *out = warp[i.operands[0]];
            const Word *in[] = {warp[i.operands[K + 1]]...};
            each_lane(mask, [&](int lane) { out[lane] = word_of<R>(F{}(value_of<A>(in[K][lane])...)); });
        }(std::index_sequence_for<A...>{});
    };
}

template <class F> static Handler lanewise(F) { return lanewise(&F::operator()); }

#define WHEN(condition, parameters, expression)                                                                        \
    if (condition) return lanewise([] parameters { return expression; })
#define AS(name, T)                                                                                                    \
    if (type == name) return f.template operator()<T>()

template <class F> static Handler for_integer(std::string type, F f) {
    if (type[0] == 'b' && type != "bf16") type[0] = 'u';
    AS("u8", u8);
    AS("u16", u16);
    AS("u32", u32);
    AS("u64", u64);
    AS("s8", int8_t);
    AS("s16", int16_t);
    AS("s32", int32_t);
    AS("s64", int64_t);
    return nullptr;
}

template <class F> static Handler for_real(const std::string &type, F f) {
    AS("f32", float);
    AS("f64", double);
    return nullptr;
}

int bits_in(const std::string &type) {
    if (type == "pred") return 8;
    for (const char *bits : {"8", "16", "32", "64"})
        if (type.size() > 1 && std::strchr("busf", type[0]) && type.substr(1) == bits) return std::stoi(bits);
    return 0;
}

bool Mnemonic::take(const std::string &modifier) { return std::erase(modifiers, modifier); }

template <class T> static T high_product(T a, T b) {
    return (std::conditional_t<IS_SIGNED<T>, __int128, unsigned __int128>(a) * b) >> BITS<T>;
}

template <class T> static T field(T a, u8 at, u8 length) {
    if (!length) return 0;
    if (at >= BITS<T>) return a < 0 ? -1 : 0;
    int kept = std::min<int>(length, BITS<T> - at);
    return Wide<T>(u64(a) << (64 - at - kept)) >> (64 - kept);
}

static u64 with_field(u64 part, u64 whole, u8 at, u8 length) {
    u64 mask = at > 63 ? 0 : (length > 63 ? ~u64(0) : (u64(1) << length) - 1) << at;
    return (whole & ~mask) | (part << (at & 63) & mask);
}

static u32 permuted(u32 a, u32 b, u32 choices) {
    u32 result = 0;
    for (int place = 0; place < 32; place += 8, choices >>= 4) {
        int8_t byte = (u64(b) << 32 | a) >> 8 * (choices & 7);
        result |= u32(u8(choices & 8 ? byte >> 7 : byte)) << place;
    }
    return result;
}

/* `count` has a bit each for taking a carry, for giving one, and for subtracting. */
template <class T> static void add_with_carry(Warp &warp, const Instruction &i, Mask mask) {
    using U = std::make_unsigned_t<T>;
    each_lane(mask, [&](int lane) {
        unsigned __int128 a = U(warp[i.operands[1]][lane]), b = U(warp[i.operands[2]][lane]);
        b += i.count & 1 ? warp[CARRY][lane] : 0;
        auto total = i.count & 4 ? a - b : a + b;
        if (i.count & 2) warp[CARRY][lane] = total >> BITS<T> & 1;
        warp[i.operands[0]][lane] = U(total);
    });
}

template <class T> static Handler comparison(Mnemonic &m) {
    WHEN(m.take("eq"), (T a, T b), a == b);
    WHEN(m.take("ne"), (T a, T b), a < b || a > b);
    WHEN(m.take("lt") || m.take("lo"), (T a, T b), a < b);
    WHEN(m.take("le") || m.take("ls"), (T a, T b), a <= b);
    WHEN(m.take("gt") || m.take("hi"), (T a, T b), a > b);
    WHEN(m.take("ge") || m.take("hs"), (T a, T b), a >= b);
    if constexpr (std::is_floating_point_v<T>) {
        WHEN(m.take("equ"), (T a, T b), !(a < b || a > b));
        WHEN(m.take("neu"), (T a, T b), a != b);
        WHEN(m.take("ltu"), (T a, T b), !(a >= b));
        WHEN(m.take("leu"), (T a, T b), !(a > b));
        WHEN(m.take("gtu"), (T a, T b), !(a <= b));
        WHEN(m.take("geu"), (T a, T b), !(a < b));
        WHEN(m.take("num"), (T a, T b), a == a && b == b);
        WHEN(m.take("nan"), (T a, T b), a != a || b != b);
    }
    return nullptr;
}

template <class T> static Handler on_integers(Mnemonic &m, int *count) {
    const std::string &name = m.name;
    if constexpr (sizeof(T) == 1) return nullptr;
    else {
        if (name == "setp") return comparison<T>(m);
        if (bool gives = m.take("cc"); gives || name == "addc" || name == "subc") {
            *count = (name.size() == 4) + 2 * gives + 4 * name.starts_with("sub");
            return add_with_carry<T>;
        }
        WHEN(name == "add", (T a, T b), T(a + b));
        WHEN(name == "sub", (T a, T b), T(a - b));
        WHEN(name == "mul" && m.take("lo"), (T a, T b), T(a * b));
        WHEN(name == "mul" && m.take("hi"), (T a, T b), high_product(a, b));
        WHEN(name == "mul" && m.take("wide"), (T a, T b), Wide<T>(a) * b);
        WHEN(name == "div", (T a, T b), T(!b ? -1 : IS_SIGNED<T> && b == T(-1) ? -a : a / b));
        WHEN(name == "rem", (T a, T b), T(!b ? -1 : IS_SIGNED<T> && b == T(-1) ? 0 : a % b));
        WHEN(name == "neg", (T a), T(-a));
        WHEN(name == "abs", (T a), T(a < 0 ? -a : a));
        WHEN(name == "min", (T a, T b), std::min(a, b));
        WHEN(name == "max", (T a, T b), std::max(a, b));
        WHEN(name == "shl", (T a, u32 n), T(n < BITS<T> ? a << n : 0));
        WHEN(name == "shr", (T a, u32 n), T(n < BITS<T> ? a >> n : a < 0 ? -1 : 0));
        WHEN(name == "bfe", (T a, u8 at, u8 length), field(a, at, length));
        WHEN(name == "clz", (T a), std::countl_zero(std::make_unsigned_t<T>(a)));
        WHEN(name == "popc", (T a), std::popcount(std::make_unsigned_t<T>(a)));
        return nullptr;
    }
}

template <class T> static Handler on_reals(Mnemonic &m) {
    const std::string &name = m.name;
    constexpr Word SIGN = Word(1) << (BITS<T> - 1);
    m.take("rn"), m.take("full");
    bool is_approximate = m.take("approx");
    if (name == "setp") return comparison<T>(m);
    WHEN(name == "add", (T a, T b), a + b);
    WHEN(name == "sub", (T a, T b), a - b);
    WHEN(name == "mul", (T a, T b), a * b);
    WHEN(name == "div", (T a, T b), a / b);
    WHEN(name == "fma", (T a, T b, T c), std::fma(a, b, c));
    WHEN(name == "sqrt", (T a), std::sqrt(a));
    WHEN(name == "rcp", (T a), 1 / a);
    WHEN(name == "rsqrt" && is_approximate, (T a), T(1 / std::sqrt(double(a))));
    WHEN(name == "ex2" && is_approximate, (T a), std::exp2(a));
    WHEN(name == "lg2" && is_approximate, (T a), std::log2(a));
    WHEN(name == "sin" && is_approximate, (T a), std::sin(a));
    WHEN(name == "cos" && is_approximate, (T a), std::cos(a));
    WHEN(name == "min", (T a, T b), a == b && std::signbit(a) ? a : b <= a || a != a ? b : a);
    WHEN(name == "max", (T a, T b), a == b && !std::signbit(a) ? a : b >= a || a != a ? b : a);
    WHEN(name == "neg", (Word a), a ^ SIGN);
    WHEN(name == "abs", (Word a), a & ~SIGN);
    WHEN(name == "copysign", (Word a, Word b), (a & SIGN) | (b & ~SIGN));
    WHEN(name == "testp" && m.take("finite"), (T a), std::isfinite(a));
    WHEN(name == "testp" && m.take("infinite"), (T a), std::isinf(a));
    WHEN(name == "testp" && m.take("notanumber"), (T a), std::isnan(a));
    /* The parser's own, for the modifiers of other instructions. */
    WHEN(name == "flush", (T a), std::fpclassify(a) == FP_SUBNORMAL ? std::copysign(T(0), a) : a);
    WHEN(name == "saturate", (T a), a > 1 ? T(1) : a > 0 ? a : T(0));
    WHEN(name == "round" && m.take("rni"), (T a), std::nearbyint(a));
    WHEN(name == "round" && m.take("rzi"), (T a), std::trunc(a));
    WHEN(name == "round" && m.take("rmi"), (T a), std::floor(a));
    WHEN(name == "round" && m.take("rpi"), (T a), std::ceil(a));
    return nullptr;
}

template <class To, class From> static To clamped(From x) {
    using Limits = std::numeric_limits<To>;
    if (x != x) return sizeof(To) == 8 || sizeof(From) == 8 ? To(u64(1) << (BITS<To> - 1)) : 0;
    return x <= From(Limits::min()) ? Limits::min() : x >= From(Limits::max()) ? Limits::max() : To(x);
}

static Handler conversion(Mnemonic &m) {
    const std::string &to = m.types[0], &from = m.types[1];
    m.take("rn");
    WHEN(to == "f16" && from == "f32", (float x), f16(x));
    WHEN(to == "f32" && from == "f16", (f16 x), float(x));
    auto to_any = [&]<class From>() {
        if (to[0] == 'f') return for_real(to, []<class To>() { return lanewise([](From x) { return To(x); }); });
        return for_integer(to, []<class To>() {
            if constexpr (std::is_integral_v<From>) return lanewise([](From x) { return To(x); });
            else return lanewise([](From x) { return clamped<To>(x); });
        });
    };
    return from[0] == 'f' ? for_real(from, to_any) : for_integer(from, to_any);
}

/* The address is the first operand, and `count` elements follow. */
template <class T, bool is_load> static void transfer(Warp &warp, const Instruction &i, Mask mask) {
    const Word *addresses = warp[i.operands[0]];
    Word last = 0;
    char *bytes = nullptr;
    each_lane(mask, [&](int lane) {
        Word address = addresses[lane] + i.offset;
        if (!bytes || address != last || address >> SPACE_BITS == LOCAL)
            bytes = warp.memory(i.space, last = address, i.count * sizeof(T), lane);
        for (int k = 0; k < i.count; k++) {
            Word &word = warp[i.operands[k + 1]][lane];
            T element = T(word);
            if constexpr (is_load) std::memcpy(&element, bytes + k * sizeof(T), sizeof(T)), word = element;
            else std::memcpy(bytes + k * sizeof(T), &element, sizeof(T));
        }
    });
}

/* The operands are the result, whether it came from another lane, the value, the distance, the bounds and the mask. */
static void shuffle_by_xor(Warp &warp, const Instruction &i, Mask mask) {
    Lanes sent;
    std::copy_n(warp[i.operands[2]], WARP, sent.begin());
    each_lane(mask, [&](int lane) {
        int other = lane ^ (warp[i.operands[3]][lane] & 31);
        if (u32(warp[i.operands[4]][lane]) != 31 || u32(warp[i.operands[5]][lane]) != mask || !(mask >> other & 1))
            throw Fault{CUDA_ERROR_LAUNCH_FAILED, "a shuffle that is not of a whole warp"};
        warp[i.operands[0]][lane] = sent[other], warp[i.operands[1]][lane] = 1;
    });
}

Handler handler_for(Mnemonic &m, int *count) {
    const std::string &name = m.name;
    if (name == "trap") return [](Warp &, const Instruction &, Mask) { throw Fault{CUDA_ERROR_LAUNCH_FAILED, "a trap"}; };
    if (m.types.empty()) return nullptr;
    std::string type = m.types.back();
    if (name == "ld" || name == "st")
        return for_integer(type[0] == 'f' ? "u" + type.substr(1) : type,
                           [&]<class T>() -> Handler { return name == "ld" ? transfer<T, true> : transfer<T, false>; });
    if (name == "shfl") return m.take("sync") && m.take("bfly") ? shuffle_by_xor : nullptr;
    if (name == "cvt") return m.types.size() == 2 ? conversion(m) : nullptr;
    WHEN(name == "mov", (Word a), a);
    WHEN(name == "selp", (Word a, Word b, bool c), c ? a : b);
    WHEN(name == "and", (Word a, Word b), a & b);
    WHEN(name == "or", (Word a, Word b), a | b);
    WHEN(name == "xor", (Word a, Word b), a ^ b);
    WHEN(name == "not", (Word a), ~a);
    WHEN(name == "bfi", (Word a, Word b, u8 at, u8 length), with_field(a, b, at, length));
    WHEN(name == "prmt", (u32 a, u32 b, u32 c), permuted(a, b, c));
    if (name == "shf") {
        bool is_left = m.take("l"), wraps = m.take("wrap");
        m.take("r"), m.take("clamp");
        WHEN(is_left && wraps, (u32 a, u32 b, u32 n), (u64(b) << 32 | a) << (n & 31) >> 32);
        WHEN(is_left, (u32 a, u32 b, u32 n), (u64(b) << 32 | a) << std::min(n, 32u) >> 32);
        WHEN(wraps, (u32 a, u32 b, u32 n), (u64(b) << 32 | a) >> (n & 31));
        WHEN(true, (u32 a, u32 b, u32 n), (u64(b) << 32 | a) >> std::min(n, 32u));
    }
    if (type[0] == 'f') return for_real(type, [&]<class T>() { return on_reals<T>(m); });
    return for_integer(type, [&]<class T>() { return on_integers<T>(m, count); });
}
