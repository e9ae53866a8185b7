#include "tuning.cuh"

using i64 = long long;
using u64 = unsigned long long;

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int TILE = THREADS * ITEMS;
constexpr i64 I64_MAX = 0x7fffffffffffffffLL;

// A cell is ordinal << 32 | slot.
constexpr int MISSING_ORDINAL = 0x7fffffff;
__device__ __forceinline__ int ordinal_of(i64 cell) { return (int)(cell >> 32); }
__device__ __forceinline__ int slot_of(i64 cell) { return (int)(cell & 0x7fffffff); }
__device__ __forceinline__ i64 make_cell(int ordinal, int slot) {
    return (i64)((u64)(unsigned)ordinal << 32 | (u64)slot);
}

struct SortedColumns {
    const i64* cells;    // [column][slot]
    const int* node_of;  // [slot]
    i64 n_columns, n_nodes;
};

__device__ __forceinline__ int lane() { return threadIdx.x % WARP; }
__device__ __forceinline__ i64 global_thread() { return (i64)blockIdx.x * THREADS + threadIdx.x; }

// The first of the ITEMS consecutive positions that this thread takes in a tile.
__device__ __forceinline__ i64 first_item(i64 tile) { return tile * TILE + threadIdx.x * ITEMS; }

#define FOR_ITEMS(i) _Pragma("unroll") for (int i = 0; i < ITEMS; ++i)
