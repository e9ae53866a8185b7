// Runs a grid on one CPU thread: a fiber for each CUDA thread, taken in seeded random order.
#pragma once
#include <sys/mman.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

#include "runtime.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

// Saves the callee-saved registers and the stack pointer, and resumes another fiber's.
extern "C" void switch_fiber(void** save, void* resume);
asm(".text; .hidden switch_fiber; .globl switch_fiber; switch_fiber:"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

char* emu_dynamic_shared;

namespace emu {
constexpr int max_threads = 1024, max_resident = 64;
constexpr u64 stack_bytes = 64 * 1024 + 192;  // not a power of two: stack tops would share a cache set
constexpr u64 dynamic_offset = 64 * 1024, shared_bytes = 2 * dynamic_offset;
constexpr int idle_limit = 20000;  // turns spent waiting, with no write to global memory, that mean deadlock
constexpr u64 poison = 0xA5;

struct Range {
    u64 start, size;
    bool holds(u64 address, u64 bytes) const { return address - start < size && address - start + bytes <= size; }
};

struct Launch {  // mirrored in launch.py
    void (*entry)(const u64*);
    u64 blocks, threads, static_bytes, dynamic_bytes, resident, seed, n_arguments;
    Range image;  // the kernel's own code and constants
};

struct Thread {
    void *stack_pointer, *caller;
    Range stack;
    u64 value, warp_epoch;
    unsigned index, mask;
    int source;
    WarpOp op;
};

struct Block {
    Thread threads[max_threads];
    Thread *ready[max_threads], *asleep[max_threads];
    unsigned index, n_ready, n_asleep, n_alive, n_at_barrier;
    unsigned in_warp_op[max_threads / 32];
    int barrier_line, votes;
    u64 epoch;  // changes at every barrier
    alignas(64) char shared[shared_bytes];
};

Launch launch;
const u64* words;     // the kernel's arguments...
const u64* extents;   // ...and the bytes that each one points to
Block *slots, *block, *resident[max_resident];
Thread* thread;       // null outside a launch
std::vector<unsigned> unstarted;
unsigned n_resident;
int quantum, idle_turns;
u64 random_state, last_epoch;
void *host_stack_pointer, *fault_site;
char fault[400];

inline unsigned random_below(unsigned n) {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return (random_state >> 32) * n >> 32;
}

inline void* reserve(u64 bytes) {
    void* memory = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) perror("emulator"), abort();
    return memory;
}

[[noreturn]] inline void end_launch() {
    switch_fiber(&thread->stack_pointer, host_stack_pointer);
    __builtin_unreachable();
}

[[noreturn]] __attribute__((format(printf, 2, 3))) inline void fail(void* site, const char* format, ...) {
    int used = snprintf(fault, sizeof fault, "block %u, thread %u: ", block->index, thread->index);
    va_list values;
    va_start(values, format);
    vsnprintf(fault + used, sizeof fault - used, format, values);
    va_end(values);
    fault_site = site;
    end_launch();
}

inline void make_ready(Thread* waiting) { block->ready[block->n_ready++] = waiting; }

inline void start_block() {
    block->index = unstarted.back();
    unstarted.pop_back();
    block->n_ready = block->n_asleep = block->n_at_barrier = block->votes = 0;
    block->n_alive = launch.threads;
    block->epoch = ++last_epoch;
    memset(block->in_warp_op, 0, sizeof block->in_warp_op);
    memset(block->shared, poison, launch.static_bytes);
    memset(block->shared + dynamic_offset, poison, launch.dynamic_bytes);
    for (unsigned i = 0; i < launch.threads; ++i) make_ready(block->threads + i);
}

// Turns differ widely in length, so that one block often gets far ahead of another.
inline void change_block() {
    block = resident[random_below(n_resident)];
    emu_dynamic_shared = block->shared + dynamic_offset;
    quantum = 2 << random_below(13);
}

[[noreturn]] inline void fail_stuck() {
    for (unsigned i = 0; i < launch.threads; ++i)
        if (block->in_warp_op[i / 32] >> i % 32 & 1) {
            thread = block->threads + i;
            fail(thread->caller, "divergent warp operation: of mask %#x, only lanes %#x arrive", thread->mask,
                 block->in_warp_op[i / 32]);
        }
    fail(0, "divergent barrier: %u threads wait at line %d, and the rest have returned", block->n_at_barrier,
         block->barrier_line);
}

inline Thread* take_ready() {
    Thread*& drawn = block->ready[random_below(block->n_ready)];
    Thread* taken = drawn;
    drawn = block->ready[--block->n_ready];
    return taken;
}

// Runs other threads, and returns when this one is drawn again.
inline void run_others() {
    if (--quantum <= 0) change_block();
    while (!block->n_ready) {
        if (!block->n_asleep) fail_stuck();
        if (++idle_turns > idle_limit) {
            thread = block->asleep[0];
            fail(thread->caller, "deadlock: it waits for a write that no resident block makes");
        }
        while (block->n_asleep) make_ready(block->asleep[--block->n_asleep]);
        change_block();
    }
    Thread* previous = thread;
    thread = take_ready();
    if (thread != previous) switch_fiber(&previous->stack_pointer, thread->stack_pointer);
}

inline void sleep(void* site) {
    thread->caller = site;
    block->asleep[block->n_asleep++] = thread;
    run_others();
}

inline void retire_block() {
    idle_turns = 0;
    if (!unstarted.empty()) return start_block();
    unsigned slot = 0;
    while (resident[slot] != block) ++slot;
    resident[slot] = resident[--n_resident];
    if (!n_resident) end_launch();
    change_block();
}

// A fiber serves the same thread index in every block that its slot takes.
[[noreturn]] inline void fiber_main() {
    for (;;) {
        launch.entry(words);
        if (!--block->n_alive) retire_block();
        run_others();
    }
}

inline void create_fibers() {
    static char* stacks;
    static u64 reserved;
    u64 needed = n_resident * launch.threads * stack_bytes;
    if (needed > reserved) {
        if (stacks) munmap(stacks, reserved);
        stacks = (char*)reserve(reserved = needed);
    }
    char* top = stacks;
    for (unsigned slot = 0; slot < n_resident; ++slot)
        for (unsigned i = 0; i < launch.threads; ++i) {
            Thread& fresh = slots[slot].threads[i];
            fresh.index = i;
            fresh.stack = {u64(top), stack_bytes};
            void** frame = (void**)(top += stack_bytes);
            frame[-2] = (void*)fiber_main;  // switch_fiber pops six registers and returns here
            fresh.stack_pointer = frame - 8;
        }
}

inline u64 warp_result(const Thread& asking, const Thread* warp, const u64* values) {
    if (asking.op == WarpOp::shuffle)
        return asking.mask >> asking.source & 1 ? values[asking.source] : poison * 0x0101010101010101;
    unsigned lanes = 0;
    for (unsigned left = asking.mask; left; left &= left - 1) {
        int lane = __builtin_ctz(left);
        lanes |= unsigned(values[lane] == (asking.op == WarpOp::match ? values[&asking - warp] : 1)) << lane;
    }
    return lanes;
}

// Completes the running thread's warp operation, if every lane of its mask has made the same call.
inline void release_warp() {
    Thread* warp = block->threads + thread->index / 32 * 32;
    u64 values[32];
    for (unsigned left = thread->mask; left; left &= left - 1) {
        const Thread& other = warp[__builtin_ctz(left)];
        if (other.mask != thread->mask || other.op != thread->op) return;
        values[&other - warp] = other.value;
    }
    block->in_warp_op[thread->index / 32] &= ~thread->mask;
    u64 result = warp_result(*thread, warp, values);
    bool per_lane = thread->op == WarpOp::shuffle || thread->op == WarpOp::match;
    ++last_epoch;
    for (unsigned left = thread->mask; left; left &= left - 1) {
        Thread& other = warp[__builtin_ctz(left)];
        other.value = per_lane ? warp_result(other, warp, values) : result;
        if (other.op == WarpOp::sync) other.warp_epoch = last_epoch;
        make_ready(&other);
    }
}
}  // namespace emu
