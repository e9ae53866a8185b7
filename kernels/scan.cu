// The search for splits: one pass of segmented prefix sums over the sorted columns scores every cut of every
// node. A block takes one tile of one column, whatever nodes it holds.
#include "channels.cuh"
#include "lookback.cuh"
#include "objectives.cuh"
#include "reduce.cuh"

struct NodeSums {
    const i64* totals;   // [channel][node]
    const i64* bases;    // [channel][node]: the totals of the nodes before, the same in every column
    const i64* missing;  // [column][channel][node] for the missing rows, or null if they go right
    bool missing_left;   // otherwise they are ignored
};

struct ScanResult {
    double* gains;  // [column][slot] if per_cut; otherwise the best of each [column][node], from NO_GAIN up
    bool per_cut;
};

// A thread's cuts, one after each of its cells, and the sums on their left.
struct Cuts {
    NodeSums sums;  // with the missing rows of this column only
    u64* chains;    // [channel][tile]
    i64 n_nodes, n_tiles, tile;
    int slot[ITEMS];  // -1 past the end
    int node[ITEMS];
    bool allowed[ITEMS];

    // Where this item's node lies in one line of a [line][node] array.
    __device__ i64 entry(int line, int item) const { return line * n_nodes + node[item]; }

    // From the sum along the whole column up to this item's cut.
    __device__ Sides divide(int channel, int item, u64 running) const {
        const i64 at = entry(channel, item);
        const Sides plain = {unwrap(running - (u64)sums.bases[at]), sums.totals[at]};
        if (!sums.missing) return plain;
        return sums.missing_left ? Sides{plain.left + sums.missing[at], plain.whole}
                                 : Sides{plain.left, plain.whole - sums.missing[at]};
    }

    // Called by the whole block, with each item's amount as a function of its index.
    template <typename Amount>
    __device__ void scan(int channel, Sides (&result)[ITEMS], Amount amount) const {
        u64 running[ITEMS], own = 0;
        FOR_ITEMS(i) running[i] = own += slot[i] < 0 ? 0 : (u64)amount(i);
        const u64 before = sum_before(own, chains + channel * n_tiles, tile);
        FOR_ITEMS(i) result[i] = divide(channel, i, before + running[i]);
    }
};

template <typename Gain>
__device__ __forceinline__ void add_class_gains(double (&gain)[ITEMS], const Gain& formula, const Cuts& cuts,
                                                const Channels& rows, const Sides (&weight)[ITEMS]) {
    for (int output = 0; output < rows.n_outputs; ++output) {
        int label[ITEMS];
        i64 own_weight[ITEMS];
        typename Gain::Terms terms[ITEMS];
        FOR_ITEMS(i) {
            label[i] = rows.label(output, max(cuts.slot[i], 0));
            own_weight[i] = rows.weight(max(cuts.slot[i], 0));
            terms[i] = formula.no_terms(cuts.node[i], cuts.entry(output, i));
        }
        for (int k = 0; k < rows.n_classes; ++k) {
            Sides of_class[ITEMS];
            cuts.scan(rows.class_channel(output, k), of_class,
                      [&](int i) { return label[i] == k ? own_weight[i] : 0; });
            FOR_ITEMS(i)
                if (cuts.allowed[i]) terms[i].add(of_class[i], k);
        }
        FOR_ITEMS(i)
            if (cuts.allowed[i]) gain[i] += terms[i].gain(weight[i]);
    }
}

// The usual scans have variants of their own, which need far fewer registers: one output, and no
// monotonic constraint. Each option allows those before it.
enum class Options { none, weights, missing, any };

// The most blocks that can share a multiprocessor with no registers spilled. They hide each other's
// look-back.
template <typename Gain>
__device__ constexpr int resident_blocks(Options options) {
    if constexpr (Gain::BY_CLASS) {
        return options <= Options::weights && sizeof(typename Gain::Terms) <= 32 ? 2 : 1;
    } else {
        return options == Options::any ? 1 : options == Options::missing ? 2 : 3;
    }
}

template <typename Gain, Options OPTIONS>
__global__ void __launch_bounds__(THREADS, resident_blocks<Gain>(OPTIONS))
    scan(SortedColumns columns, Channels rows, NodeSums sums, Gain formula, Limits limits, Chains chains,
         ScanResult out) {
    // Telling the compiler what this variant never meets lets it drop that code.
    if constexpr (OPTIONS != Options::any) {
        limits.directions = nullptr;
        rows.n_sums = Gain::BY_CLASS ? 0 : 1;
        rows.n_outputs = Gain::BY_CLASS ? 1 : 0;
        if constexpr (!Gain::BY_CLASS) formula.output_factors = nullptr;
    }
    if constexpr (OPTIONS < Options::missing) sums.missing = nullptr;
    if constexpr (OPTIONS == Options::none) rows.weights = nullptr;
    // Neighbouring tickets take the same slots of different columns, so their gathers share the cache.
    const i64 job = take_ticket(chains), column = job % columns.n_columns, tile = job / columns.n_columns;
    const i64 n_slots = rows.n_slots, n_nodes = columns.n_nodes;
    const i64 n_tiles = (n_slots + TILE - 1) / TILE, first = first_item(tile);
    const i64* cells = columns.cells + column * n_slots;
    if (sums.missing) sums.missing += column * rows.count() * n_nodes;
    Cuts cuts = {sums, chains.words + column * rows.count() * n_tiles, n_nodes, n_tiles, tile};
    load_nodes(cuts.node, columns.node_of, first, n_slots);

    Sides weight[ITEMS];  // the number of rows, until weights replace it
    FOR_ITEMS(i) {
        const i64 cell = cells[min(first + i, n_slots - 1)], next = cells[min(first + i + 1, n_slots - 1)];
        cuts.slot[i] = first + i < n_slots ? slot_of(cell) : -1;
        weight[i] = cuts.divide(0, i, first + i + 1);
        cuts.allowed[i] = ordinal_of(cell) != ordinal_of(next) && weight[i].both_reach(limits.min_rows);
    }
    if (rows.weights)
        cuts.scan(rows.weight_channel(), weight, [&](int i) { return rows.weights[cuts.slot[i]]; });
    if (limits.min_weight)
        FOR_ITEMS(i) cuts.allowed[i] &= weight[i].both_reach(limits.min_weight[cuts.node[i]]);

    double gain[ITEMS] = {};
    for (int output = 0; output < rows.n_sums; ++output) {
        Sides sum[ITEMS];
        cuts.scan(rows.sum_channel(output), sum, [&](int i) { return rows.amount(output, cuts.slot[i]); });
        FOR_ITEMS(i) {
            if constexpr (!Gain::BY_CLASS) cuts.allowed[i] &= formula.allows(sum[i]);
            if (!cuts.allowed[i]) continue;
            if (limits.directions)
                cuts.allowed[i] = limits.allow_values(sum[i], weight[i], column, cuts.node[i], n_nodes);
            if constexpr (!Gain::BY_CLASS) {
                const double part = formula.of_output(sum[i], weight[i]);
                const double* factors = formula.output_factors;
                gain[i] += factors ? part * factors[cuts.entry(output, i)] : part;
            }
        }
    }
    if constexpr (Gain::BY_CLASS) add_class_gains(gain, formula, cuts, rows, weight);

    i64 gain_bits[ITEMS];  // gains order as their bits do, above NO_GAIN
    FOR_ITEMS(i) {
        gain[i] = cuts.allowed[i] ? formula.finish(gain[i], weight[i]) : NO_GAIN;
        gain_bits[i] = __double_as_longlong(gain[i]);
        if (out.per_cut && first + i < n_slots) out.gains[column * n_slots + first + i] = gain[i];
    }
    if (!out.per_cut) reduce_by_node<Max>(cuts.node, gain_bits, (i64*)out.gains + column * n_nodes);
}
