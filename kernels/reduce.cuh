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
    __device__ static i64 combine(i64 a, i64 b) { return max(a, b); }
    __device__ static void commit(i64* out, i64 value) {
        if (value > *(volatile i64*)out) atomicMax(out, value);
    }
};

struct Min {
    static constexpr i64 NEUTRAL = I64_MAX;
    __device__ static i64 combine(i64 a, i64 b) { return min(a, b); }
    __device__ static void commit(i64* out, i64 value) {
        if (value < *(volatile i64*)out) atomicMin(out, value);
    }
};

// Called by whole warps. Combines value(position) over the warp's part of a tile, and calls
// commit(node, result) at least once for each node there. A null `node_of` stands for one node.
template <typename Op, typename Value, typename Commit>
__device__ __forceinline__ void reduce_by_node(const Segments& nodes, unsigned tile, Value value,
                                               Commit commit) {
    const unsigned start = first_of_warp<ITEMS>(tile), stop = start + WARP * ITEMS;
    if (start >= nodes.n_slots) return;
    const auto node_at = [&](unsigned position) { return nodes.node_of ? nodes.node_at(position) : 0; };
    i64 run = Op::NEUTRAL;
    if (const int node = node_at(start); stop <= nodes.n_slots && node == node_at(stop - 1)) {
        FOR_ITEMS(i) run = Op::combine(run, value((i64)(start + lane()) + i * WARP));
        FOR_EACH(step, 5) run = Op::combine(run, __shfl_down_sync(ALL_LANES, run, 1 << step));
        if (lane() == 0) commit(node, run);
        return;
    }
    // Each thread commits the nodes that end among its items, and the warp joins up what is left.
    const unsigned first = first_consecutive<ITEMS>(tile);
    int node[ITEMS];
    i64 values[ITEMS];
    FOR_ITEMS(i) {
        node[i] = node_at(first + i);
        values[i] = first + i < nodes.n_slots ? value(first + i) : Op::NEUTRAL;
    }
    FOR_ITEMS(i) {
        run = Op::combine(run, values[i]);
        if (i + 1 < ITEMS && node[i] != node[(i + 1) % ITEMS]) {
            commit(node[i], run);
            run = Op::NEUTRAL;
        }
    }
    const int last = node[ITEMS - 1];
    const unsigned same_node = __match_any_sync(ALL_LANES, last);
    FOR_EACH(step, 5) {
        const i64 later = __shfl_down_sync(ALL_LANES, run, 1 << step);
        if (same_node >> lane() >> (1 << step)) run = Op::combine(run, later);
    }
    if (!(same_node & earlier_lanes())) commit(last, run);
}

// A lane and the others of its warp that hold the same key.
struct Peers {
    unsigned lanes;

    template <typename Key>
    __device__ explicit Peers(Key key) : lanes(__match_any_sync(ALL_LANES, key)) {}

    __device__ bool is_last() const { return lanes >> lane() == 1; }
    __device__ int count_through() const { return __popc(lanes & earlier_lanes()) + 1; }

    // This lane's value plus those of its earlier peers. Each round doubles the peers that a sum covers.
    template <typename Integer>
    __device__ Integer sum_through(Integer value) const {
        for (int earlier = last_of(lanes & earlier_lanes()); __any_sync(ALL_LANES, earlier >= 0);) {
            const Integer its_sum = __shfl_sync(ALL_LANES, value, earlier);
            const int its_earlier = __shfl_sync(ALL_LANES, earlier, earlier);
            if (earlier >= 0) value += its_sum, earlier = its_earlier;
        }
        return value;
    }
};

// 64-bit counters in shared memory. Cards have native shared atomics for 32 bits only, so these carry by
// hand. Keeping the halves apart spreads each over all the banks.
template <int N>
struct SharedCounters {
    unsigned low[N], high[N];

    __device__ void clear(int i) { low[i] = high[i] = 0; }
    __device__ i64 value(int i) const { return (i64)((u64)high[i] << 32 | low[i]); }
    // For a counter that cannot reach 2**32.
    __device__ void add_small(int i, unsigned amount) { atomicAdd(low + i, amount); }
    __device__ void add(int i, i64 amount) {
        const unsigned low_part = (unsigned)amount;
        const unsigned carry = atomicAdd(low + i, low_part) > ~low_part;
        const unsigned high_part = (unsigned)((u64)amount >> 32) + carry;
        if (high_part) atomicAdd(high + i, high_part);
    }
};
