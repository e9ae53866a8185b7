// Reductions of each node's slots.
#include "reduce.cuh"

template <typename Integer>
__device__ __forceinline__ i64 as_integer(Integer value) {
    return value;
}

// Doubles become integers of the same order. The mapping is its own inverse.
__device__ __forceinline__ i64 as_integer(double value) {
    const i64 bits = __double_as_longlong(value);
    return bits < 0 ? bits ^ I64_MAX : bits;
}

// Reduces each line of values[line][slot] into out[line][node], which starts at the neutral value.
template <typename Op, typename Value>
__global__ void __launch_bounds__(THREADS) reduce_segments(const Value* values, i64 n_lines, i64 n_slots,
                                                           const int* node_of, i64 n_nodes, i64* out) {
    const i64 line = blockIdx.x % n_lines, first = first_item(blockIdx.x / n_lines);
    int node[ITEMS];
    i64 value[ITEMS];
    load_nodes(node, node_of, first, n_slots);
    FOR_ITEMS(i)
        value[i] = first + i < n_slots ? as_integer(values[line * n_slots + first + i]) : Op::NEUTRAL;
    reduce_by_node<Op>(node, value, out + line * n_nodes);
}

// Adds each slot's weight to out[label][node].
__global__ void __launch_bounds__(THREADS)
    sum_by_class(const int* labels, const i64* weights, i64 n_slots, i64 n_classes, const int* node_of,
                 i64 n_nodes, i64* out) {
    __shared__ SharedCounter counters[TILE];
    const i64 first = (i64)blockIdx.x * TILE, stop = min(first + TILE, n_slots);
    const i64 first_node = node_of[first], n_sums = (node_of[stop - 1] - first_node + 1) * n_classes;
    // Many sums mean that few slots share one, and then global atomics seldom collide.
    const i64 n_counters = n_sums <= TILE ? n_sums : 0;
    for (int i = threadIdx.x; i < n_counters; i += THREADS) counters[i].clear();
    __syncthreads();
    for (i64 slot = first + threadIdx.x; slot < stop; slot += THREADS) {
        const i64 weight = weights ? weights[slot] : 1;
        if (n_counters) {
            counters[(node_of[slot] - first_node) * n_classes + labels[slot]].add(weight);
        } else {
            Sum::commit(out + labels[slot] * n_nodes + node_of[slot], weight);
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < n_counters; i += THREADS) {
        Sum::commit(out + i % n_classes * n_nodes + first_node + i / n_classes, counters[i].value());
    }
}
