// Cells, segments, and how a block divides its tile.
//
// A block takes a tile of THREADS * ITEMS positions, and each warp an unbroken part of it. A thread's items
// are either striped, WARP apart, so that a warp reads neighbouring addresses, or consecutive. A line has
// under 2**31 positions, so an unsigned holds any position of its last tile. Offsets of lines are 64-bit.
#include "tuning.cuh"

using i64 = long long;
using u64 = unsigned long long;

constexpr int WARP = 32, WARPS = THREADS / WARP;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int TILE = THREADS * ITEMS;
constexpr i64 I64_MAX = 0x7fffffffffffffffLL;

#define FOR_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define FOR_ITEMS(i) FOR_EACH(i, ITEMS)

// The halves of the int64 ordinal << 32 | slot. Its alignment makes it one load.
struct alignas(8) Cell {
    unsigned slot;
    int ordinal;
};
constexpr int MISSING_ORDINAL = 0x7fffffff;

// See gputree/backends/segments.py.
struct Segments {
    const int* node_of;  // [slot]
    const i64* starts;   // [node]
    const i64* ends;     // [node]
    int n_nodes, n_slots;

    // A position past the end stands for the last one.
    __device__ unsigned clamp(unsigned position) const { return min(position, n_slots - 1u); }
    __device__ int node_at(unsigned position) const { return node_of[clamp(position)]; }
    // The offset of a node in one line of a [line][node] array.
    __device__ i64 entry(int line, int node) const { return (i64)line * n_nodes + node; }
};

// Lines of cells to search. A line is one column, or is made of the column that each node picked.
struct SortedColumns {
    const Cell* cells;  // [column][slot]
    const i64* picked;  // [line][node], or null
    int n_lines;

    __device__ const Cell* at(const Segments& nodes, int line, unsigned position) const {
        const int column = picked ? (int)picked[nodes.entry(line, nodes.node_of[position])] : line;
        return cells + (i64)column * nodes.n_slots + position;
    }
};

__device__ __forceinline__ unsigned lane() { return threadIdx.x % WARP; }
__device__ __forceinline__ unsigned warp() { return threadIdx.x / WARP; }
__device__ __forceinline__ unsigned earlier_lanes() { return (1u << lane()) - 1; }
// -1 if there is none.
__device__ __forceinline__ int last_of(unsigned lanes) { return WARP - 1 - __clz(lanes); }
__device__ __forceinline__ i64 global_thread() { return (i64)blockIdx.x * THREADS + threadIdx.x; }

// The first position of this warp, and of this thread's items. Tile 0 gives offsets within any tile.
template <int ITEMS>
__device__ __forceinline__ unsigned first_of_warp(unsigned tile) {
    return (tile * WARPS + warp()) * WARP * ITEMS;
}
template <int ITEMS>
__device__ __forceinline__ unsigned first_striped(unsigned tile) {
    return first_of_warp<ITEMS>(tile) + lane();
}
template <int ITEMS>
__device__ __forceinline__ unsigned first_consecutive(unsigned tile) {
    return (tile * THREADS + threadIdx.x) * ITEMS;
}

// Neighbouring jobs take the same tile of different lines, so that what they gather shares the cache.
struct Job {
    unsigned line, tile;

    __device__ Job(unsigned number, unsigned n_lines) : line(number % n_lines), tile(number / n_lines) {}
};
