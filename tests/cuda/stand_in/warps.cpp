/* Runs a grid. Each warp goes as far as it can before the next starts, and the order of blocks and of warps turns round
 * with every launch, so a missing barrier gives a wrong result. */
#include "machine.hpp"

#include <algorithm>
#include <cfenv>
#include <climits>
#include <cuda.h>

constexpr char POISON = char(0xff);

char *Warp::memory(Space space, Word address, size_t bytes, int lane) const {
    if (space == SHARED) address = uint32_t(address);
    Space found = address >> 32 ? GLOBAL : Space(address >> SPACE_BITS);
    size_t at = address - start_of(found), variable = at >> VARIABLE_BITS, within = at % (1 << VARIABLE_BITS);
    const Module &module = block->module;
    const char *p = nullptr;
    if (found == GLOBAL)
        p = allocated_memory(address, bytes, module.device);
    else if (found == SHARED && variable < module.shared.size() && within + bytes <= module.shared[variable])
        p = &block->shared[variable][within];
    else if (found == LOCAL && at + bytes <= module.local_bytes)
        p = local + lane * module.local_bytes + at;
    else if (found == DATA && at + bytes <= module.data.size())
        p = &module.data[at];
    else if (found == PARAMETERS && at + bytes <= block->parameters.size())
        p = &block->parameters[at];
    bool is_in_space = space == GENERIC || space == found || (space == GLOBAL && found == DATA) ||
                       (space == PARAMETERS && found == LOCAL);
    if (!p || !is_in_space) throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal address, " + std::to_string(address)};
    if (address & (bytes - 1)) throw Fault{CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned address"};
    return const_cast<char *>(p);
}

static Mask guarded(const Warp &warp, const Instruction &i, Mask mask) {
    if (!i.is_guarded) return mask;
    const Word *guard = warp[i.guard];
    Mask truths = 0;
    for (int lane = 0; lane < WARP; lane++) truths |= Mask(guard[lane] & 1) << lane;
    return mask & (i.is_guard_negated ? ~truths : truths);
}

/* Runs some lanes that are at one place, until they part or reach the place of `others`. Returns those that then wait
 * for a shuffle. */
static Mask run_together(Warp &warp, Mask mask, int place, int others) {
    const Module &module = warp.block->module;
    for (; place < others; place++) {
        const Instruction &i = module.code[place];
        Mask active = guarded(warp, i, mask);
        if (!active) continue;
        if (i.flow == NEXT || (i.flow == SHUFFLE && active == warp.present)) {
            if (i.rounding) std::fesetround(i.rounding);
            i.run(warp, i, active);
            if (i.rounding) std::fesetround(FE_TONEAREST);
            continue;
        }
        if (i.flow == JUMP && active == mask) {
            place = i.target - 1;
            continue;
        }
        each_lane(mask, [&](int lane) { warp.places[lane] = place + 1; });
        each_lane(active, [&](int lane) {
            Word given = warp[i.operands[0]][lane];
            if (i.flow == JUMP) warp.places[lane] = i.target;
            if (i.flow == JUMP_TO_REGISTER) warp.places[lane] = given;
            if (i.flow == JUMP_BY_TABLE) warp.places[lane] = module.tables[i.target].at(uint32_t(given));
            if (i.flow == SHUFFLE) warp.places[lane] = place;
        });
        if (i.flow == EXIT) warp.alive &= ~active;
        if (i.flow == BARRIER) warp.at_barrier |= active;
        return i.flow == SHUFFLE ? active : 0;
    }
    each_lane(mask, [&](int lane) { warp.places[lane] = place; });
    return 0;
}

/* The lanes that are furthest behind go first, so that those which have parted meet again. */
static void run_to_barrier(Warp &warp) {
    Mask shuffling = 0;
    while (Mask ready = warp.alive & ~warp.at_barrier & ~shuffling) {
        int first = INT_MAX, second = INT_MAX;
        Mask mask = 0;
        each_lane(ready, [&](int lane) { first = std::min(first, warp.places[lane]); });
        each_lane(ready, [&](int lane) {
            mask |= Mask(warp.places[lane] == first) << lane;
            second = warp.places[lane] == first ? second : std::min(second, warp.places[lane]);
        });
        shuffling |= run_together(warp, mask, first, second);
        if (shuffling == warp.present && std::count(warp.places, warp.places + WARP, warp.places[0]) == WARP)
            shuffling = 0;
    }
    if (shuffling) throw Fault{CUDA_ERROR_LAUNCH_FAILED, "a shuffle that part of a warp missed"};
}

static void run_block(std::vector<Warp> &warps) {
    for (int barrier = 0; barrier >= 0;) {
        barrier = -1;
        for (Warp &warp : warps) {
            warp.at_barrier = 0;
            run_to_barrier(warp);
            each_lane(warp.at_barrier, [&](int lane) {
                if (barrier >= 0 && barrier != warp.places[lane])
                    throw Fault{CUDA_ERROR_LAUNCH_FAILED, "threads at different barriers"};
                barrier = warp.places[lane];
            });
        }
    }
}

void run_grid(const Kernel &kernel, const std::vector<char> &parameters, uint32_t blocks, uint32_t threads) {
    static std::vector<Lanes> registers;
    static bool is_backward;
    is_backward = !is_backward;
    const Module &module = *kernel.module;
    std::vector<Warp> warps((threads + WARP - 1) / WARP);
    std::vector<char> local(warps.size() * WARP * module.local_bytes, POISON);
    registers.resize(std::max(registers.size(), warps.size() * module.registers));
    Block block{module, parameters, std::vector<std::vector<char>>(module.shared.size())};
    for (uint32_t turn = 0; turn < blocks; turn++) {
        for (size_t k = 0; k < module.shared.size(); k++) block.shared[k].assign(module.shared[k], POISON);
        for (size_t k = 0; k < warps.size(); k++) {
            uint32_t first = WARP * (is_backward ? warps.size() - 1 - k : k);
            Mask present = threads - first < WARP ? (Mask(1) << (threads - first)) - 1 : ~Mask(0);
            Lanes *own = &registers[k * module.registers];
            char *memory = local.data() + first * module.local_bytes;
            warps[k] = {&block, own, module.constants.data(), memory, {}, present, present, 0};
            std::fill_n(warps[k].places, WARP, kernel.entry);
            for (int lane = 0; lane < WARP; lane++) own[THREAD_ID][lane] = first + lane, own[LANE_ID][lane] = lane;
            own[BLOCK_ID].fill(is_backward ? blocks - 1 - turn : turn);
            own[THREADS].fill(threads), own[BLOCKS].fill(blocks);
        }
        run_block(warps);
    }
}
