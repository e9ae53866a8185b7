// Runs a grid on one CPU thread: a fiber for each CUDA thread, taken in seeded random order.
#pragma once
#include <sys/mman.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

#include "kernel.h"

// Saves the callee-saved registers and the stack pointer, and resumes another fiber's.
extern "C" void switch_fiber(void** save, void* resume);
asm(".text; .hidden switch_fiber; .globl switch_fiber; switch_fiber:"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

namespace {
constexpr int max_threads = 1024, max_resident = 64;
constexpr u64 stack_bytes = 64 * 1024 + 192;  // not a power of two: stack tops would share a cache set
constexpr u64 max_shared_bytes = 64 * 1024;
constexpr int idle_limit = 20000;  // turns spent waiting, with no write to global memory, that mean deadlock
constexpr u64 poison = 0xA5;

struct Range {
    u64 start, size;
    bool holds(u64 address, u64 bytes) const { return address - start < size && address - start + bytes <= size; }
};

// Written by launch.py. After it come the size of each shared variable, and the Range of each array.
struct Launch {
    u64 (*run_thread)(char* const* parameters);
    u64 blocks, threads, resident, seed, is_ours, n_shared, n_arrays;
};

struct Outcome {
    u64 instructions, float64_operations, global_bytes, line;
    char fault[400];
};

struct Thread {
    void* stack_pointer;
    Range local;
    u32 index;
    int line;  // where it waits
    // The warp operation that it waits in. The value is its operand, and afterwards its result.
    WarpOp op;
    u32 mask;
    int source;
    u64 value;
    u64 warp_epoch;  // when it last passed a __syncwarp
};

struct Block {
    Thread threads[max_threads];
    Thread *ready[max_threads], *asleep[max_threads];
    u32 index, n_ready, n_asleep, n_alive, n_at_barrier;
    u32 in_warp_op[max_threads / 32];
    u64 most_float64[max_threads / 32];  // of any lane that has ended, in each warp
    int barrier_line;
    u64 epoch;  // changes at every barrier
    alignas(64) char shared[max_shared_bytes];
};

Launch launch;
char* const* parameters;
Outcome* outcome;
u64 shared_bytes;  // in use in each block
Block *slots, *resident[max_resident];
Block* block;  // the running one
Thread* thread;
std::vector<u32> unstarted;
u32 n_resident;
int turns_left, idle_turns;
u64 random_state, last_epoch;
void* host_stack_pointer;

u32 random_below(u32 n) {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return (random_state >> 32) * n >> 32;
}

void* reserve(u64 bytes) {
    void* memory = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) perror("emulator"), abort();
    return memory;
}

[[noreturn]] void end_launch() {
    switch_fiber(&thread->stack_pointer, host_stack_pointer);
    __builtin_unreachable();
}

[[noreturn]] __attribute__((format(printf, 2, 3))) void fail(int line, const char* format, ...) {
    auto& fault = outcome->fault;
    int used = snprintf(fault, sizeof fault, "block %u, thread %u: ", block->index, thread->index);
    va_list values;
    va_start(values, format);
    vsnprintf(fault + used, sizeof fault - used, format, values);
    va_end(values);
    outcome->line = line;
    end_launch();
}

void make_ready(Thread* waiting) { block->ready[block->n_ready++] = waiting; }

void start_block() {
    block->index = unstarted.back();
    unstarted.pop_back();
    block->n_ready = block->n_asleep = block->n_at_barrier = 0;
    block->n_alive = launch.threads;
    block->epoch = ++last_epoch;
    memset(block->in_warp_op, 0, sizeof block->in_warp_op);
    memset(block->most_float64, 0, sizeof block->most_float64);
    memset(block->shared, poison, shared_bytes);
    for (u32 i = 0; i < launch.threads; ++i) make_ready(block->threads + i);
}

// Turns differ widely in length, so that one block often gets far ahead of another.
void change_block() {
    block = resident[random_below(n_resident)];
    turns_left = 2 << random_below(13);
}

[[noreturn]] void fail_stuck() {
    for (u32 i = 0; i < launch.threads; ++i)
        if (block->in_warp_op[i / 32] >> i % 32 & 1) {
            thread = block->threads + i;
            fail(thread->line, "divergent warp operation: of mask %#x, only lanes %#x arrive", thread->mask,
                 block->in_warp_op[i / 32]);
        }
    fail(block->barrier_line, "divergent barrier: %u threads wait, and the rest have returned", block->n_at_barrier);
}

Thread* take_ready() {
    Thread*& drawn = block->ready[random_below(block->n_ready)];
    Thread* taken = drawn;
    drawn = block->ready[--block->n_ready];
    return taken;
}

// Runs other threads, and returns when this one is drawn again.
void run_others() {
    if (--turns_left <= 0) change_block();
    while (!block->n_ready) {
        if (!block->n_asleep) fail_stuck();
        if (++idle_turns > idle_limit) {
            thread = block->asleep[0];
            fail(thread->line, "deadlock: it waits for a write that no resident block makes");
        }
        while (block->n_asleep) make_ready(block->asleep[--block->n_asleep]);
        change_block();
    }
    Thread* previous = thread;
    thread = take_ready();
    if (thread != previous) switch_fiber(&previous->stack_pointer, thread->stack_pointer);
}

void sleep(int line) {
    thread->line = line;
    block->asleep[block->n_asleep++] = thread;
    run_others();
}

void retire_block() {
    idle_turns = 0;
    if (!unstarted.empty()) return start_block();
    u32 slot = 0;
    while (resident[slot] != block) ++slot;
    resident[slot] = resident[--n_resident];
    if (!n_resident) end_launch();
    change_block();
}

// A fiber serves the same thread index in every block that its slot takes.
[[noreturn]] void fiber_main() {
    for (;;) {
        const u64 n_instructions = launch.run_thread(parameters);
        outcome->instructions += n_instructions;
        if (!--block->n_alive) retire_block();
        run_others();
    }
}

void create_fibers() {
    static char* stacks;
    static u64 reserved;
    u64 needed = n_resident * launch.threads * stack_bytes;
    if (needed > reserved) {
        if (stacks) munmap(stacks, reserved);
        stacks = (char*)reserve(reserved = needed);
    }
    char* top = stacks;
    for (u32 slot = 0; slot < n_resident; ++slot)
        for (u32 i = 0; i < launch.threads; ++i) {
            Thread& fresh = slots[slot].threads[i];
            fresh.index = i;
            void** frame = (void**)(top += stack_bytes);
            frame[-2] = (void*)fiber_main;  // switch_fiber pops six registers and returns here
            fresh.stack_pointer = frame - 8;
        }
}

u64 warp_result(const Thread& asking, const Thread* warp, const u64* values) {
    if (asking.op == SHUFFLE)
        return asking.mask >> asking.source & 1 ? values[asking.source] : poison * 0x0101010101010101;
    u32 lanes = 0;
    for (u32 left = asking.mask; left; left &= left - 1) {
        int lane = __builtin_ctz(left);
        lanes |= u32(values[lane] == (asking.op == MATCH ? values[&asking - warp] : 1)) << lane;
    }
    return lanes;
}

// Completes the running thread's warp operation, if every lane of its mask has made the same call.
void release_warp() {
    Thread* warp = block->threads + thread->index / 32 * 32;
    u64 values[32];
    for (u32 left = thread->mask; left; left &= left - 1) {
        const Thread& other = warp[__builtin_ctz(left)];
        if (other.mask != thread->mask || other.op != thread->op) return;
        values[&other - warp] = other.value;
    }
    block->in_warp_op[thread->index / 32] &= ~thread->mask;
    u64 result = warp_result(*thread, warp, values);
    bool per_lane = thread->op == SHUFFLE || thread->op == MATCH;
    ++last_epoch;
    for (u32 left = thread->mask; left; left &= left - 1) {
        Thread& other = warp[__builtin_ctz(left)];
        other.value = per_lane ? warp_result(other, warp, values) : result;
        if (other.op == SYNC) other.warp_epoch = last_epoch;
        make_ready(&other);
    }
}
}  // namespace
