/* A GPU that interprets PTX, a warp at a time. The parser makes a `Module`, and `run_grid` runs one of its kernels. */
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

constexpr int WARP = 32;
using Word = uint64_t;
using Mask = uint32_t;
using Lanes = std::array<Word, WARP>;
using Operand = int32_t; /* a register, or the complement of a constant's place */

/* One range of addresses holds every space, so `cvta` changes nothing. None is an address of the host. Each variable in
 * shared memory and each allocation has a window to itself, and so an overrun cannot land in another. */
enum Space { GENERIC, SHARED, LOCAL, DATA, PARAMETERS, GLOBAL };
constexpr int SPACE_BITS = 28, VARIABLE_BITS = 20, ALLOCATION_BITS = 36;
constexpr Word FIRST_ALLOCATION = Word(1) << 48;
constexpr Word start_of(Space space) { return Word(space) << SPACE_BITS; }

enum Special { THREAD_ID, BLOCK_ID, THREADS, BLOCKS, LANE_ID, CARRY, SPECIALS }; /* the first registers */
enum Flow { NEXT, JUMP, JUMP_TO_REGISTER, JUMP_BY_TABLE, EXIT, BARRIER, SHUFFLE };

struct Fault {
    int code; /* a CUresult */
    std::string what;
};

struct Warp;
struct Instruction;
using Handler = void (*)(Warp &, const Instruction &, Mask);

struct Instruction {
    Handler run = nullptr;
    Flow flow = NEXT;
    Operand operands[6] = {}, guard = 0;
    bool is_guarded = false, is_guard_negated = false;
    Space space = GENERIC;
    int count = 0, rounding = 0, target = 0;
    int64_t offset = 0;
};

struct Module;

struct Kernel {
    const Module *module;
    int entry;
    uint32_t most_threads = 1024;
    size_t parameter_bytes = 0;
};

struct Module {
    std::vector<Instruction> code;
    std::vector<std::vector<int>> tables;
    std::vector<Lanes> constants;
    std::vector<char> data;
    std::vector<size_t> shared; /* the size of each variable */
    std::map<std::string, Kernel> kernels;
    size_t local_bytes = 0;
    int registers = SPECIALS, device = 0;
};

struct Block {
    const Module &module;
    const std::vector<char> &parameters;
    std::vector<std::vector<char>> shared;
};

struct Warp {
    Block *block;
    Lanes *registers;
    const Lanes *constants;
    char *local;
    int places[WARP];
    Mask present, alive, at_barrier;

    Word *operator[](Operand x) const { return const_cast<Word *>((x < 0 ? constants[~x] : registers[x]).data()); }
    char *memory(Space space, Word address, size_t bytes, int lane) const;
};

/* An instruction's name, such as `cvt.rn.f32.s64`, in its parts. */
struct Mnemonic {
    std::string name;
    std::vector<std::string> modifiers, types;

    bool take(const std::string &modifier); /* Any that is left in the end makes the instruction unknown. */
};

int bits_in(const std::string &type);                 /* 0 if it is no type */
Handler handler_for(Mnemonic &mnemonic, int *number); /* NULL if there is none; sets the instruction's `count` */
void parse(const std::string &ptx, Module &module);
void run_grid(const Kernel &kernel, const std::vector<char> &parameters, uint32_t blocks, uint32_t threads);
char *allocated_memory(Word address, size_t bytes, int device); /* NULL unless they are within one of its allocations */

template <class F> inline void each_lane(Mask mask, F f) {
    if (mask == ~Mask(0))
        for (int lane = 0; lane < WARP; lane++) f(lane);
    else
        for (; mask; mask &= mask - 1) f(__builtin_ctz(mask));
}
