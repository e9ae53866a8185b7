// Integer reductions into one word a node. Integers make the result independent of the order of the atomics.
#include "common.cuh"

struct Sum {
    static constexpr i64 NEUTRAL = 0;
    __device__ static i64 combine(i64 a, i64 b) { return (i64)((u64)a + (u64)b); }
    __device__ static void commit(i64* out, i64 value) {
        if (value) atomicAdd((u64*)out, (u64)value);
    }
};

// Max and Min look before they write: a stale look only costs an atomic that changes nothing.
struct Max {
    static constexpr i64 NEUTRAL = -I64_MAX - 1;
    __device__ static i64 combine(i64 a, i64 b) { return a > b ? a : b; }
    __device__ static void commit(i64* out, i64 value) {
        if (value > *(volatile i64*)out) atomicMax(out, value);
    }
};

struct Min {
    static constexpr i64 NEUTRAL = I64_MAX;
    __device__ static i64 combine(i64 a, i64 b) { return a < b ? a : b; }
    __device__ static void commit(i64* out, i64 value) {
        if (value < *(volatile i64*)out) atomicMin(out, value);
    }
};

// The node of each of a thread's items. Items past the end repeat the last node.
__device__ __forceinline__ void load_nodes(int (&node)[ITEMS], const int* node_of, i64 first, i64 n_slots) {
    FOR_ITEMS(i) node[i] = node_of[min(first + i, n_slots - 1)];
}

// Called by whole warps, with nodes that never decrease from item to item and lane to lane.
template <typename Op>
__device__ __forceinline__ void reduce_by_node(const int (&node)[ITEMS], const i64 (&value)[ITEMS],
                                               i64* out) {
    i64 run = Op::NEUTRAL;
    FOR_ITEMS(i) {
        run = Op::combine(run, value[i]);
        if (i + 1 < ITEMS && node[i] != node[(i + 1) % ITEMS]) {
            Op::commit(out + node[i], run);
            run = Op::NEUTRAL;
        }
    }
    const int last = node[ITEMS - 1];
#pragma unroll
    for (int offset = 1; offset < WARP; offset *= 2) {
        const i64 later_run = __shfl_down_sync(ALL_LANES, run, offset);
        const int later_node = __shfl_down_sync(ALL_LANES, last, offset);
        if (lane() + offset < WARP && later_node == last) run = Op::combine(run, later_run);
    }
    const int earlier_node = __shfl_up_sync(ALL_LANES, last, 1);
    if (lane() == 0 || earlier_node != last) Op::commit(out + last, run);
}

// A 64-bit counter in shared memory. Cards have native shared atomics for 32 bits only, so it carries by
// hand.
struct SharedCounter {
    unsigned low, high;

    __device__ void clear() { low = high = 0; }
    __device__ i64 value() const { return (i64)((u64)high << 32 | low); }
    __device__ void add(i64 amount) {
        const unsigned low_part = (unsigned)amount;
        const unsigned carry = atomicAdd(&low, low_part) > ~low_part;
        const unsigned high_part = (unsigned)((u64)amount >> 32) + carry;
        if (high_part) atomicAdd(&high, high_part);
    }
};
