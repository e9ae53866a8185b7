// What a compiled kernel calls in the runtime.
#pragma once

namespace emu {
typedef unsigned long long u64;
struct Index { unsigned x, y, z; };
enum class WarpOp { sync, shuffle, ballot, match };
}  // namespace emu

#pragma GCC visibility push(default)
extern "C" {
// `const`, because they never change for the fiber that asks.
__attribute__((const)) emu::Index emu_thread_idx(), emu_block_idx(), emu_block_dim(), emu_grid_dim();
extern char* emu_dynamic_shared;
int emu_barrier(int line, int vote);
emu::u64 emu_warp(emu::WarpOp op, unsigned mask, emu::u64 value, int source);
void emu_atomic(const void* address, int size);
void emu_sleep();
}
#pragma GCC visibility pop
