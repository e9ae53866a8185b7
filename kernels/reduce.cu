// Reductions of each node's slots, for up to four arrays in one launch.
#include "reduce.cuh"

// The launch code lists these in the same order.
enum Kind { COUNT, SUM, LEAST, GREATEST, LEAST_REAL, GREATEST_REAL, FIRST_HIT };

struct Reduction {
    const void* values;  // [line][slot]
    i64* results;        // [line][node], which start at the neutral value
    int kind, n_lines, n_slots;
};

// Maps the bits of doubles to integers of the same order, and back.
__device__ __forceinline__ i64 reorder(i64 bits) { return bits ^ (bits >> 63 & I64_MAX); }

// The results hold doubles. As unsigned integers, the negative ones lie above the others, in reverse order.
template <bool IS_MAX>
__device__ __forceinline__ void commit_real(i64* out, i64 ordered) {
    const i64 seen = reorder(*(volatile i64*)out), bits = reorder(ordered);
    if (IS_MAX && ordered > seen) bits >= 0 ? atomicMax(out, bits) : atomicMin((u64*)out, (u64)bits);
    if (!IS_MAX && ordered < seen) bits >= 0 ? atomicMin(out, bits) : atomicMax((u64*)out, (u64)bits);
}

__global__ void __launch_bounds__(THREADS)
    reduce_segments(Segments nodes, Reduction a, Reduction b, Reduction c, Reduction d) {
    const Job job(blockIdx.x, a.n_lines + b.n_lines + c.n_lines + d.n_lines);
    Reduction own = a;
    int line = job.line;
    if (line >= own.n_lines) line -= own.n_lines, own = b;
    if (line >= own.n_lines) line -= own.n_lines, own = c;
    if (line >= own.n_lines) line -= own.n_lines, own = d;
    nodes.n_slots = own.n_slots;
    const bool* const mask = (const bool*)own.values + (i64)line * own.n_slots;
    const i64* const words = (const i64*)own.values + (i64)line * own.n_slots;
    i64* const out = own.results + nodes.entry(line, 0);

    const auto word = [&](i64 at) { return words[at]; };
    const auto real = [&](i64 at) { return reorder(words[at]); };
    const auto add = [&](int node, i64 sum) { Sum::commit(out + node, sum); };
    switch (own.kind) {
        case COUNT:
            return reduce_by_node<Sum>(nodes, job.tile, [&](i64 at) { return (i64)mask[at]; }, add);
        case SUM:
            return reduce_by_node<Sum>(nodes, job.tile, word, add);
        case LEAST:
            return reduce_by_node<Min>(nodes, job.tile, word,
                                       [&](int node, i64 x) { Min::commit(out + node, x); });
        case GREATEST:
            return reduce_by_node<Max>(nodes, job.tile, word,
                                       [&](int node, i64 x) { Max::commit(out + node, x); });
        case LEAST_REAL:
            return reduce_by_node<Min>(nodes, job.tile, real,
                                       [&](int node, i64 x) { commit_real<false>(out + node, x); });
        case GREATEST_REAL:
            return reduce_by_node<Max>(nodes, job.tile, real,
                                       [&](int node, i64 x) { commit_real<true>(out + node, x); });
        case FIRST_HIT:
            return reduce_by_node<Min>(
                nodes, job.tile, [&](i64 at) { return mask[at] ? at : Min::NEUTRAL; },
                [&](int node, i64 hit) { Min::commit(out + node, min(hit, nodes.ends[node] - 1)); });
    }
}

// Adds each slot's weight to out[label][node].
__global__ void __launch_bounds__(THREADS)
    sum_by_class(Segments nodes, const int* labels, const i64* weights, i64 n_classes, i64* out) {
    __shared__ SharedCounters<TILE> counters;
    const unsigned first = blockIdx.x * TILE, last = nodes.clamp(first + TILE - 1);
    const int first_node = nodes.node_of[first], width = nodes.node_of[last] - first_node + 1;
    // Many sums mean that few slots share one, and then global atomics seldom collide.
    const int n_counters = width * n_classes <= TILE ? width * n_classes : 0;
    for (int i = threadIdx.x; i < n_counters; i += THREADS) counters.clear(i);
    __syncthreads();
    for (unsigned slot = first + threadIdx.x; slot <= last; slot += THREADS) {
        const i64 weight = weights ? weights[slot] : 1;
        if (n_counters) {
            counters.add(labels[slot] * width + (nodes.node_of[slot] - first_node), weight);
        } else {
            Sum::commit(out + nodes.entry(labels[slot], nodes.node_of[slot]), weight);
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < n_counters; i += THREADS)
        Sum::commit(out + nodes.entry(i / width, first_node + i % width), counters.value(i));
}
