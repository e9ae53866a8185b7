// The search for splits: one pass of segmented prefix sums over the sorted columns scores every cut of every
// node. A block takes one tile of one column, whatever nodes it holds.
#include "channels.cuh"
#include "gains.cuh"
#include "lookback.cuh"
#include "reduce.cuh"

// A thread's cuts, one after each of its cells, and the sums on their left.
struct Cuts {
    const i64* totals;   // [channel][node]
    const i64* bases;    // [channel][node]: the totals of the nodes before, the same in every column
    const i64* missing;  // [channel][node] for this column's missing rows, or null if they go right
    bool missing_left;   // otherwise they are ignored
    u64* chains;         // [channel][tile]
    i64 n_nodes, n_tiles, tile;
    int slot[ITEMS];  // -1 past the end
    int node[ITEMS];
    bool allowed[ITEMS];

    __device__ i64 entry(int row, int item) const { return row * n_nodes + node[item]; }

    // From the sum along the whole column up to this item's cut.
    __device__ Division divide(int channel, int item, u64 running) const {
        const i64 at = entry(channel, item);
        const Division plain = {unwrap(running - (u64)bases[at]), totals[at]};
        if (!missing) return plain;
        return missing_left ? Division{plain.left + missing[at], plain.whole}
                            : Division{plain.left, plain.whole - missing[at]};
    }

    // Called by the whole block, with each item's amount as a function of its index.
    template <typename Amount>
    __device__ void scan(int channel, Division (&result)[ITEMS], Amount amount) const {
        u64 running[ITEMS], own = 0;
        FOR_ITEMS(i) running[i] = own += slot[i] < 0 ? 0 : (u64)amount(i);
        const u64 before = sum_before(own, chains + channel * n_tiles, tile);
        FOR_ITEMS(i) result[i] = divide(channel, i, before + running[i]);
    }
};

__device__ __forceinline__ bool both_sides_reach(Division division, i64 least) {
    return division.left >= least && division.right() >= least;
}

template <typename Terms>
__device__ __forceinline__ void add_class_gains(double (&gain)[ITEMS], const Cuts& cuts, const Channels& rows,
                                                const Division (&weight)[ITEMS], const double* scales,
                                                const i64* majority) {
    for (int output = 0; output < rows.n_outputs; ++output) {
        int label[ITEMS], commonest[ITEMS];
        i64 own_weight[ITEMS];
        double scale[ITEMS];
        Terms terms[ITEMS];
        FOR_ITEMS(i) {
            label[i] = rows.label(output, max(cuts.slot[i], 0));
            own_weight[i] = rows.weight(max(cuts.slot[i], 0));
            scale[i] = scales ? scales[cuts.entry(output, i)] : 0.0;
            commonest[i] = majority ? (int)majority[cuts.entry(output, i)] : -1;
        }
        for (int k = 0; k < rows.n_classes; ++k) {
            Division of_class[ITEMS];
            cuts.scan(rows.class_channel(output, k), of_class,
                      [&](int i) { return label[i] == k ? own_weight[i] : 0; });
            FOR_ITEMS(i)
                if (cuts.allowed[i]) terms[i].add(of_class[i], scale[i], k == commonest[i]);
        }
        FOR_ITEMS(i)
            if (cuts.allowed[i]) gain[i] += terms[i].gain(weight[i], scale[i]);
    }
}

// The usual scans have variants of their own, which need far fewer registers: one output, and no
// monotonic constraint. Each option allows those before it.
enum class Options { none, weights, missing, any };

// The most blocks that can share a multiprocessor with no registers spilled. They hide each other's
// look-back.
__device__ constexpr int resident_blocks(Formula formula, Options options) {
    if (by_class(formula)) return options == Options::none ? 2 : 1;
    return options == Options::any ? 1 : options == Options::missing ? 2 : 3;
}

// Writes either each (column, node)'s best gain into `best`, which starts at NO_GAIN, or all to `cut_gains`.
template <Formula FORMULA, Options OPTIONS>
__global__ void __launch_bounds__(THREADS, resident_blocks(FORMULA, OPTIONS))
    scan(const i64* cells, i64 n_columns, const int* node_of, i64 n_nodes, const i64* weights,
         const i64* sums, const int* labels, i64 n_slots, int n_sums, int n_outputs, int n_classes,
         const i64* totals, const i64* bases, const i64* missing, bool missing_left, const double* factors,
         const i64* majority, double l2, i64 min_rows, const i64* min_weight, const double* bounds,
         const signed char* directions, u64* ticket, u64* chains, double* best, double* cut_gains) {
    constexpr bool BY_CLASS = by_class(FORMULA);
    if constexpr (OPTIONS != Options::any) {
        directions = nullptr;
        n_sums = BY_CLASS ? 0 : 1;
        n_outputs = BY_CLASS ? 1 : 0;
        if (!BY_CLASS) factors = nullptr;
    }
    if constexpr (OPTIONS < Options::missing) missing = nullptr;
    if constexpr (OPTIONS == Options::none) weights = majority = nullptr;
    const Channels rows = {weights, sums, labels, n_slots, n_sums, n_outputs, n_classes};
    // Neighbouring tickets take the same slots of different columns, so their gathers share the cache.
    const i64 job = take_ticket(ticket), column = job % n_columns, tile = job / n_columns;
    const i64 n_tiles = (n_slots + TILE - 1) / TILE, first = first_item(tile);
    cells += column * n_slots;
    if (missing) missing += column * rows.count() * n_nodes;
    Cuts cuts = {totals,  bases,   missing, missing_left, chains + column * rows.count() * n_tiles,
                 n_nodes, n_tiles, tile};
    load_nodes(cuts.node, node_of, first, n_slots);

    Division weight[ITEMS];
    FOR_ITEMS(i) {
        const i64 cell = cells[min(first + i, n_slots - 1)], next = cells[min(first + i + 1, n_slots - 1)];
        cuts.slot[i] = first + i < n_slots ? slot_of(cell) : -1;
        weight[i] = cuts.divide(0, i, first + i + 1);
        cuts.allowed[i] = rank_of(cell) != rank_of(next) && both_sides_reach(weight[i], min_rows);
    }
    if (weights) cuts.scan(1, weight, [&](int i) { return weights[cuts.slot[i]]; });
    if (min_weight)
        FOR_ITEMS(i) cuts.allowed[i] &= both_sides_reach(weight[i], min_weight[cuts.node[i]]);

    double gain[ITEMS] = {};
    for (int output = 0; output < n_sums; ++output) {
        Division sum[ITEMS];
        cuts.scan(rows.sum_channel(output), sum, [&](int i) { return rows.sum(output, cuts.slot[i]); });
        FOR_ITEMS(i) {
            if (FORMULA == Formula::poisson) cuts.allowed[i] &= both_sides_reach(sum[i], 1);
            if (!cuts.allowed[i]) continue;
            if (directions) {
                const int direction = directions[column * n_nodes + cuts.node[i]];
                cuts.allowed[i] = order_allowed(sum[i], weight[i], direction, bounds[cuts.entry(0, i)],
                                                bounds[cuts.entry(1, i)]);
            }
            if constexpr (!BY_CLASS) {
                const double part = output_gain<FORMULA>(sum[i], weight[i], l2);
                gain[i] += factors ? part * factors[cuts.entry(output, i)] : part;
            }
        }
    }
    if constexpr (FORMULA == Formula::gini)
        add_class_gains<GiniTerms>(gain, cuts, rows, weight, factors, majority);
    if constexpr (FORMULA == Formula::entropy)
        add_class_gains<EntropyTerms>(gain, cuts, rows, weight, factors, majority);

    i64 gain_bits[ITEMS];  // gains order as their bits do, above NO_GAIN
    FOR_ITEMS(i) {
        if (FORMULA == Formula::quadratic && cuts.allowed[i]) gain[i] *= quadratic_factor(weight[i]);
        if (FORMULA == Formula::newton) cuts.allowed[i] &= gain[i] > 0;
        gain[i] = !cuts.allowed[i] ? NO_GAIN : gain[i] > 0 ? gain[i] : 0.0;
        gain_bits[i] = __double_as_longlong(gain[i]);
        if (cut_gains && first + i < n_slots) cut_gains[column * n_slots + first + i] = gain[i];
    }
    if (best) reduce_by_node<Max>(cuts.node, gain_bits, (i64*)best + column * n_nodes);
}
