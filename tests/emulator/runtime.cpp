// The library behind every translated kernel: launches, barriers, and a check of each memory access.
#include <algorithm>

#include "scheduler.h"

namespace {
constexpr int accesses_per_turn = 4096;  // a loop that polls memory without sleeping must not hang the grid
const char* const access_names[] = {"read", "write", "atomic"};

struct Touch { u64 block_epoch, time; u32 thread; };
struct History { Touch read, write; };  // of the shared-memory word that starts at one byte
History* histories;
std::vector<Range> shared_variables;  // where each lies in Block::shared
const Range* arrays;
int accesses_left;

// Two touches are ordered by a barrier between them or, inside a warp, by a __syncwarp.
// CuPy's own kernels are not checked, because its nonzero counts on a shuffle to order them.
void check_order(const Touch& earlier, const char* now, const char* then, int line) {
    if (!launch.is_ours || earlier.block_epoch != block->epoch || earlier.thread == thread->index) return;
    if (earlier.thread / 32 == thread->index / 32 && thread->warp_epoch > earlier.time) return;
    fail(line, "race: it %s shared memory that thread %u %s, with no barrier between", now, earlier.thread, then);
}

// Two writes are let pass, as many threads may set one flag. An atomic counts as a read.
char* shared_access(Access access, u64 address, u64 size, int line) {
    const u64 variable = u32(address) / SHARED_STEP - 1, offset = address % SHARED_STEP;
    if (variable >= launch.n_shared || offset + size > shared_variables[variable].size)
        fail(line, "out of bounds: %s outside a shared array", access_names[access]);
    const u64 place = shared_variables[variable].start + offset;
    History& history = histories[(block - slots) * max_shared_bytes + place];
    if (access == WRITE) check_order(history.read, "writes", "read", line);
    else check_order(history.write, "reads", "wrote", line);
    (access == WRITE ? history.write : history.read) = {block->epoch, last_epoch, thread->index};
    return block->shared + place;
}

[[noreturn]] void fail_global(Access access, u64 address, u64 size, int line) {
    for (u64 margin = 8; margin < 1 << 20; margin *= 2)  // name the nearest array
        for (const Range* array = arrays; array < arrays + launch.n_arrays; ++array)
            if (Range{array->start - margin, array->size + 2 * margin}.holds(address, 1))
                fail(line, "out of bounds: %s of %llu bytes at offset %lld of an array of %llu bytes",
                     access_names[access], size, s64(address - array->start), array->size);
    fail(line, "out of bounds: %s of %llu bytes at address %#llx", access_names[access], size, address);
}

void check_global(Access access, u64 address, u64 size, int line) {
    // The arrays ascend. The last one that starts by this address holds it, unless views overlap.
    const Range* array = std::upper_bound(arrays, arrays + launch.n_arrays, address,
                                          [](u64 address, const Range& range) { return address < range.start; });
    while (array > arrays && !array[-1].holds(address, size)) --array;
    if (array == arrays) fail_global(access, address, size, line);
    if (access != ATOMIC) outcome->global_bytes += size;
    if (access != WRITE) return;
    idle_turns = 0;
    if (random_below(16)) return;
    turns_left = 0;  // other blocks get to look between two writes of one thread
    make_ready(thread);
    run_others();
}
}  // namespace

extern "C" void emu_launch(const Launch* request, char* const* values, Outcome* result) {
    if (!slots) {
        slots = (Block*)reserve(max_resident * sizeof(Block));
        histories = (History*)reserve(max_resident * max_shared_bytes * sizeof(History));
    }
    launch = *request, parameters = values, outcome = result;
    const u64* sizes = (const u64*)(request + 1);
    arrays = (const Range*)(sizes + launch.n_shared);
    shared_variables.clear();
    shared_bytes = 0;
    for (u64 i = 0; i < launch.n_shared; ++i) {
        shared_variables.push_back({shared_bytes, sizes[i]});
        shared_bytes += (sizes[i] + 15) / 16 * 16;
    }
    random_state = launch.seed * 0x9E3779B97F4A7C15ull;
    accesses_left = accesses_per_turn;
    idle_turns = 0;
    unstarted.resize(launch.blocks);
    std::iota(unstarted.begin(), unstarted.end(), 0);
    for (u32 i = launch.blocks; i > 1; --i) std::swap(unstarted[i - 1], unstarted[random_below(i)]);
    n_resident = std::min(launch.blocks, std::min<u64>(launch.resident, max_resident));
    create_fibers();
    for (u32 slot = 0; slot < n_resident; ++slot) block = resident[slot] = slots + slot, start_block();
    change_block();
    thread = take_ready();
    switch_fiber(&host_stack_pointer, thread->stack_pointer);
}

Position emu_begin(void* local_memory, u64 local_bytes) {
    thread->local = {u64(memset(local_memory, poison, local_bytes)), local_bytes};
    return {thread->index, block->index, u32(launch.threads), u32(launch.blocks)};
}

// An idle lane saves no time, so a warp is charged as if all its lanes did as much as the busiest.
void emu_end(u64 float64_operations) {
    u64& most = block->most_float64[thread->index / 32];
    if (float64_operations <= most) return;
    outcome->float64_operations += 32 * (float64_operations - most);
    most = float64_operations;
}

// Returns where the access goes. No other thread runs until the caller has made it, so atomics are whole.
char* emu_access(Space space, Access access, u64 address, u64 size, int line) {
    if (address & (size - 1)) fail(line, "misaligned access of %llu bytes", size);
    if (space == GENERIC)
        space = address & SHARED_WINDOW ? SHARED : thread->local.holds(address, size) ? LOCAL : GLOBAL;
    if (access == ATOMIC) make_ready(thread), run_others();
    if (!--accesses_left) accesses_left = accesses_per_turn, ++idle_turns, sleep(line);
    if (space == SHARED) return shared_access(access, address, size, line);
    if (space == GLOBAL) check_global(access, address, size, line);
    else if (access == ATOMIC || !thread->local.holds(address, size))
        fail(line, "out of bounds: %s outside the local arrays", access_names[access]);
    return (char*)address;
}

void emu_barrier(int line) {
    if (block->n_at_barrier && block->barrier_line != line)
        fail(line, "divergent barrier: other threads wait at another one");
    block->barrier_line = line;
    if (++block->n_at_barrier == launch.threads) {
        for (u32 i = 0; i < launch.threads; ++i) make_ready(block->threads + i);
        block->n_at_barrier = 0;
        block->epoch = ++last_epoch;
    }
    run_others();
}

u64 emu_warp(WarpOp op, u32 mask, u64 value, int source, int line) {
    const u32 lane = thread->index % 32, n_lanes = launch.threads - (thread->index - lane);
    if (!(mask >> lane & 1)) fail(line, "warp operation whose mask %#x leaves out the caller", mask);
    if (n_lanes < 32) mask &= (1u << n_lanes) - 1;
    thread->op = op, thread->mask = mask, thread->value = value, thread->line = line;
    thread->source = source < 0 ? lane : source;
    const u32 arrived = block->in_warp_op[thread->index / 32] |= 1u << lane;
    if ((arrived & mask) == mask) release_warp();
    run_others();
    return thread->value;
}

void emu_sleep(int line) { sleep(line); }

// PTX gives a wide shift a result, and CuPy relies on that. In our own C++ it is undefined.
void emu_undefined(Undefined what, int line) {
    const char* const faults[] = {"integer division by zero", "shift by the type's width or more", "trap"};
    if (what != WIDE_SHIFT || launch.is_ours) fail(line, "%s", faults[what]);
}
