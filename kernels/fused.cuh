// The parts of the kernels that gputree/backends/cuda/fusion writes. A kernel is a run of sections:
//
//     if (const Tile<...> tile(block, n_lines, length); tile.exists) {
//         auto c0 = <a collector>;
//         FOR_POSITIONS(i, tile) { <loads, arithmetic and stores>; c0.add(...); }
//         c0.finish(tile);
//         return;
//     }
#include "lookback.cuh"
#include "matrix.cuh"

// A block's part of one line. Collectors need each thread's positions to be consecutive. Otherwise
// neighbouring threads take neighbouring positions, which suits the memory better.
template <bool CONSECUTIVE>
struct Tile {
    static constexpr int SIZE = THREADS * FUSED_ITEMS, STEP = CONSECUTIVE ? 1 : THREADS;
    bool exists;
    unsigned line, number, count;
    i64 length, first, stop;

    // The blocks of this section are taken off `block`, which leaves its number among the later sections.
    __device__ Tile(unsigned& block, unsigned n_lines, i64 length) : length(length) {
        count = (u64)(length + SIZE - 1) / SIZE;
        exists = block < n_lines * count;
        if (!exists) {
            block -= n_lines * count;
            return;
        }
        line = block % n_lines, number = block / n_lines;
        first = (i64)number * SIZE + threadIdx.x * (CONSECUTIVE ? FUSED_ITEMS : 1);
        stop = min(first + STEP * FUSED_ITEMS, length);
    }

    // Called by the whole block. The sum of `own` over the earlier threads of the line, modulo 2**62.
    __device__ u64 earlier_sum(u64 own, u64* chains) const {
        __syncthreads();  // another collector may still be reading the shared memory that this uses
        const u64 running = warp_running_sum(own, lane()), of_warp = __shfl_sync(ALL_LANES, running, WARP - 1);
        return sum_before_warp(of_warp, chains + line * count, number) + running - own;
    }
};

#define FOR_POSITIONS(i, tile) _Pragma("unroll 1") for (i64 i = tile.first; i < tile.stop; i += tile.STEP)

// Both reductions start from zero, and take integers, so that the order of the atomics does not matter.
struct Add {
    __device__ static u64 combine(u64 a, u64 b) { return a + b; }
    __device__ static void commit(u64* out, u64 value) { atomicAdd(out, value); }
};

struct Greatest {
    __device__ static u64 combine(u64 a, u64 b) { return a > b ? a : b; }
    __device__ static void commit(u64* out, u64 value) {
        if (value > *(volatile u64*)out) atomicMax(out, value);
    }
};

// A thread commits the segments that end among its positions, and the warp joins up what is left.
template <typename Op>
struct Reduction {
    u64* out = nullptr;
    int segment = -1;
    u64 run = 0;

    __device__ void add(u64* line, int own_segment, u64 value) {
        if (own_segment != segment && run) Op::commit(line + segment, run), run = 0;
        out = line, segment = own_segment, run = Op::combine(run, value);
    }

    __device__ void finish(const Tile<true>&) {
        const unsigned peers = __match_any_sync(ALL_LANES, segment);
        FOR_EACH(step, 5) {
            const u64 later = __shfl_down_sync(ALL_LANES, run, 1 << step);
            if (peers >> lane() >> (1 << step)) run = Op::combine(run, later);
        }
        if (run && !(peers & earlier_lanes())) Op::commit(out + segment, run);
    }
};

// A thread first writes its own running sums, and then adds what came before it.
struct RunningSums {
    i64* out;
    u64* chains;
    u64 sum = 0;

    __device__ void add(const Tile<true>& tile, i64 i, i64 value) { out[tile.line * tile.length + i] = sum += value; }

    __device__ void finish(const Tile<true>& tile) {
        const u64 before = tile.earlier_sum(sum, chains);
        i64* const line = out + tile.line * tile.length;
        FOR_POSITIONS(i, tile) line[i] = unwrap(line[i] + before);
    }
};

// The positions where a mask holds.
struct Selection {
    i64* out;
    u64* chains;
    unsigned holds = 0;

    __device__ void add(const Tile<true>& tile, i64 i, bool is_chosen) { holds |= is_chosen << (int)(i - tile.first); }

    __device__ void finish(const Tile<true>& tile) {
        u64 place = tile.earlier_sum(__popc(holds), chains);
        for (; holds; holds &= holds - 1) out[place++] = tile.first + __ffs(holds) - 1;
    }
};

// NumPy's functions, where those of C++ differ: in NaNs, in equal zeros, and in how a division rounds.
template <typename T>
__device__ T minimum_of(T a, T b) { return a < b || a != a ? a : b; }
template <typename T>
__device__ T maximum_of(T a, T b) { return a > b || a != a ? a : b; }
template <typename T>
__device__ T fmin_of(T a, T b) { return a < b || b != b ? a : b; }
template <typename T>
__device__ T fmax_of(T a, T b) { return a > b || b != b ? a : b; }
template <typename T>
__device__ T invert_of(T a) { return ~a; }
__device__ inline bool invert_of(bool a) { return !a; }
template <typename T>
__device__ T absolute_of(T a) { return a < 0 ? -a : a; }
__device__ inline double absolute_of(double a) { return fabs(a); }
template <typename T>
__device__ T sign_of(T a) { return a != a ? a : (a > 0) - (a < 0); }
template <typename T>
__device__ T floor_divide_of(T a, T b) { return b ? a / b - ((a ^ b) < 0 && a % b) : 0; }
template <typename T>
__device__ T remainder_of(T a, T b) { return b ? a % b + ((a ^ b) < 0 && a % b ? b : 0) : 0; }

template <bool RIGHT, typename T, typename Sought>
__device__ i64 search_sorted(const T* ascending, i64 length, Sought value) {
    i64 low = 0;
    for (i64 high = length; low < high;) {
        const i64 middle = (low + high) >> 1;
        if (RIGHT ? ascending[middle] <= value : ascending[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
