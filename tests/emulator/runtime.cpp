// The library behind every compiled kernel: launches, barriers, and a check of each memory access.
// Kernels are compiled with -fsanitize=thread only so that they call the hooks below; libtsan is not used.
#include <link.h>

#include "scheduler.h"

using namespace emu;

namespace {
constexpr int accesses_per_turn = 4096;  // a loop that polls memory without sleeping must not hang the grid

struct Touch { u64 block_epoch, time; unsigned thread; };
struct History { Touch read, write; };  // of the shared-memory word that starts at one byte
History* histories;
int accesses_left;

// Two touches are ordered by a barrier between them or, inside a warp, by a __syncwarp.
void check_order(const Touch& earlier, const char* now, const char* then, void* site) {
    if (earlier.block_epoch != block->epoch || earlier.thread == thread->index) return;
    if (earlier.thread / 32 == thread->index / 32 && thread->warp_epoch > earlier.time) return;
    fail(site, "race: it %s shared memory that thread %u %s, with no barrier between", now, earlier.thread, then);
}

// Two writes are let pass, as many threads may set one flag. An atomic counts as a read.
void check_shared(u64 offset, u64 size, bool writes, void* site) {
    if (!Range{0, launch.static_bytes}.holds(offset, size) &&
        !Range{dynamic_offset, launch.dynamic_bytes}.holds(offset, size))
        fail(site, "out of bounds: %s outside shared memory", writes ? "write" : "read");
    History& history = histories[(block - slots) * shared_bytes + offset];
    if (writes) check_order(history.read, "writes", "read", site);
    else check_order(history.write, "reads", "wrote", site);
    (writes ? history.write : history.read) = {block->epoch, last_epoch, thread->index};
}

[[noreturn]] void fail_global(u64 address, u64 size, bool writes, void* site) {
    u64 nearest = 0, least = ~0ull;
    for (u64 i = 0; i < launch.n_arguments; ++i) {
        u64 distance = address < words[i] ? words[i] - address : address - words[i] - extents[i] + size;
        if (extents[i] && distance < least) nearest = i, least = distance;
    }
    const char* access = writes ? "write" : "read";
    if (least > 1 << 20) fail(site, "out of bounds: %s of %llu bytes at address %#llx", access, size, address);
    fail(site, "out of bounds: %s of %llu bytes at offset %lld of argument %llu, which has %llu bytes", access,
         size, (long long)(address - words[nearest]), nearest, extents[nearest]);
}

bool in_arguments(u64 address, u64 size) {
    for (u64 i = 0; i < launch.n_arguments; ++i)
        if (Range{words[i], extents[i]}.holds(address, size)) return true;
    return false;
}

inline void check(const void* pointer, u64 size, u64 alignment, bool writes, void* site) {
    u64 address = u64(pointer);
    if (!thread || thread->stack.holds(address, size)) return;
    if (address & (alignment - 1)) fail(site, "misaligned access of %llu bytes", size);
    if (!--accesses_left) accesses_left = accesses_per_turn, ++idle_turns, sleep(site);
    u64 offset = address - u64(block->shared);
    if (offset < shared_bytes) return check_shared(offset, size, writes, site);
    if (!in_arguments(address, size)) {
        if (!writes && (launch.image.holds(address, size) || pointer == &emu_dynamic_shared)) return;
        fail_global(address, size, writes, site);
    }
    if (!writes) return;
    idle_turns = 0;
    if (random_below(16)) return;
    quantum = 0;  // other blocks get to look between two writes of one thread
    make_ready(thread);
    run_others();
}

struct Layout { Range image; u64 static_bytes; };

int read_layout(dl_phdr_info* library, size_t, void* result) {
    Layout found{{library->dlpi_addr, 0}, 0};
    for (auto* part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; ++part) {
        if (part->p_type == PT_LOAD) found.image.size = part->p_vaddr + part->p_memsz;
        if (part->p_type == PT_TLS) found.static_bytes = part->p_memsz;
    }
    Layout& layout = *(Layout*)result;
    if (!found.image.holds(layout.image.start, 1)) return 0;
    layout = found;
    return 1;
}
}  // namespace

// Given the address of a kernel's entry in image.start, fills in its library's extent and shared bytes.
EXPORT void emu_layout(Layout* layout) { dl_iterate_phdr(read_layout, layout); }

// Returns the fault, which is empty if there was none.
EXPORT const char* emu_launch(const Launch* request) {
    if (!slots) {
        slots = (Block*)reserve(max_resident * sizeof(Block));
        histories = (History*)reserve(max_resident * shared_bytes * sizeof(History));
    }
    launch = *request;
    words = (const u64*)(request + 1);
    extents = words + launch.n_arguments;
    random_state = launch.seed * 0x9E3779B97F4A7C15ull;
    accesses_left = accesses_per_turn;
    fault[0] = idle_turns = 0;
    unstarted.resize(launch.blocks);
    std::iota(unstarted.begin(), unstarted.end(), 0);
    for (unsigned i = launch.blocks; i > 1; --i) std::swap(unstarted[i - 1], unstarted[random_below(i)]);
    n_resident = std::min(launch.blocks, std::min<u64>(launch.resident, max_resident));
    create_fibers();
    for (unsigned slot = 0; slot < n_resident; ++slot) block = resident[slot] = slots + slot, start_block();
    change_block();
    thread = take_ready();
    switch_fiber(&host_stack_pointer, thread->stack_pointer);
    thread = nullptr;
    return fault;
}

EXPORT void* emu_fault_site() { return fault_site; }

Index emu_thread_idx() { return {thread->index, 0, 0}; }
Index emu_block_idx() { return {block->index, 0, 0}; }
Index emu_block_dim() { return {unsigned(launch.threads), 1, 1}; }
Index emu_grid_dim() { return {unsigned(launch.blocks), 1, 1}; }
void emu_sleep() { sleep(CALLER); }

// Returns the sum of the block's votes.
int emu_barrier(int line, int vote) {
    if (block->n_at_barrier && block->barrier_line != line)
        fail(CALLER, "divergent barrier: other threads wait at line %d", block->barrier_line);
    block->barrier_line = line;
    block->votes += vote;
    if (++block->n_at_barrier == launch.threads) {
        for (unsigned i = 0; i < launch.threads; ++i) block->threads[i].value = block->votes, make_ready(block->threads + i);
        block->n_at_barrier = block->votes = 0;
        block->epoch = ++last_epoch;
    }
    run_others();
    return thread->value;
}

u64 emu_warp(WarpOp op, unsigned mask, u64 value, int source) {
    unsigned lane = thread->index % 32, lanes = launch.threads - (thread->index - lane);
    if (!(mask >> lane & 1)) fail(CALLER, "warp operation whose mask %#x leaves out the caller", mask);
    if (lanes < 32) mask &= (1u << lanes) - 1;
    thread->op = op, thread->mask = mask, thread->value = value, thread->source = source, thread->caller = CALLER;
    unsigned arrived = block->in_warp_op[thread->index / 32] |= 1u << lane;
    if ((arrived & mask) == mask) release_warp();
    run_others();
    return thread->value;
}

void emu_atomic(const void* address, int size) {
    if (thread->stack.holds(u64(address), size)) fail(CALLER, "atomic on a local variable");
    make_ready(thread);
    run_others();
    check(address, size, size, false, CALLER);
}

EXPORT void* __wrap___tls_get_addr(const u64* module_and_offset) { return block->shared + module_and_offset[1]; }

#define ACCESS_HOOKS(size, alignment)                                                               \
    EXPORT void __tsan_read##size(void* address) { check(address, size, alignment, false, CALLER); } \
    EXPORT void __tsan_write##size(void* address) { check(address, size, alignment, true, CALLER); }
ACCESS_HOOKS(1, 1) ACCESS_HOOKS(2, 2) ACCESS_HOOKS(4, 4) ACCESS_HOOKS(8, 8) ACCESS_HOOKS(16, 8)
EXPORT void __tsan_read_range(void* address, u64 size) { check(address, size, 1, false, CALLER); }
EXPORT void __tsan_write_range(void* address, u64 size) { check(address, size, 1, true, CALLER); }
EXPORT void __tsan_init() {}

EXPORT void __ubsan_handle_out_of_bounds(void*, long index) {
    fail(CALLER, "out of bounds: index %ld of a shared or local array", index);
}
EXPORT void __ubsan_handle_divrem_overflow() { fail(CALLER, "integer division by zero"); }
EXPORT void __ubsan_handle_shift_out_of_bounds() { fail(CALLER, "shift by the type's width or more"); }
EXPORT void __ubsan_handle_missing_return() { fail(CALLER, "a function ends without returning a value"); }
