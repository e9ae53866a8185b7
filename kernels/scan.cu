// The search for splits: one pass over the sorted columns scores every cut of every node. A block takes one
// tile of one line, whatever nodes it holds, in three steps:
//
// 1. With striped items, it reads the cells and writes to shared memory what each adds to the left side.
// 2. It turns those into running sums within each node.
// 3. With consecutive items, each thread scores the cut after each of its cells.
#include "classes.cuh"
#include "node_sums.cuh"
#include "objectives.cuh"
#include "screen.cuh"

struct ScanResult {
    double* gains;  // [line][slot] if per_cut; otherwise the best of each [line][node], from NO_GAIN up
    bool per_cut;
};

// The usual scans have variants of their own, which take fewer instructions and less shared memory: one
// output, and no monotonic constraint. Each option allows those before it.
enum class Options { none, weights, missing, any };

// std::conditional, which NVRTC lacks.
template <bool IS_FIRST, typename First, typename Second>
struct Either {
    using Type = First;
};
template <typename First, typename Second>
struct Either<false, First, Second> {
    using Type = Second;
};

template <typename Gain, Options OPTIONS>
struct TileScan {
    static constexpr int ITEMS = Gain::BY_CLASS ? CLASS_ITEMS : SUM_ITEMS, SIZE = THREADS * ITEMS;
    static constexpr int N_TERMS = Gain::N_TERMS;  // a formula over sums has the sum for its one term
    static constexpr bool HAS_WEIGHTS = OPTIONS != Options::none;
    using Weight = typename Either<!HAS_WEIGHTS || Gain::HAS_SMALL_WEIGHTS, int, i64>::Type;

    struct Shared {
        union {
            i64 lines[HAS_WEIGHTS + N_TERMS][SIZE];  // the weight, if there is one, and the terms
            Weight counters[WARPS][Gain::BY_CLASS ? CLASS_BATCH : 1];
        };
        int floors[SIZE];
        bool is_gap[SIZE];  // whether the cell's value differs from the next
    };

    // All that the cuts of one node share. `left` is what lies left of the node's first cell.
    struct Node {
        At at;
        int rows_before, n_rows;  // the rows left of this thread's first cell, and all that are divided
        unsigned n_choices;       // how many numbers of left rows min_rows allows
        i64 min_weight;
        Sides weight, terms[N_TERMS];
        float rough_weight, rough_terms[N_TERMS];  // of the whole
    };

    Shared& shared;
    const Segments nodes;
    const Channels rows;
    const NodeSums sums;
    const Gain formula;
    const Limits limits;
    const Job job;
    const int n_tiles;
    u64* chains;  // this line's words that are still unused
    const Stretch<ITEMS> own;
    unsigned slot[ITEMS];  // striped

    // Step 1.

    __device__ void read_cells(const SortedColumns& columns) {
        const unsigned first = first_striped<ITEMS>(job.tile);
        const auto read = [&](int i, const Cell* cell, bool has_next) {
            const Cell value = *cell;
            slot[i] = value.slot;
            shared.is_gap[first_striped<ITEMS>(0) + i * WARP] = value.ordinal != cell[has_next].ordinal;
        };
        if (!columns.picked && (job.tile + 1) * SIZE < nodes.n_slots) {
            const Cell* const cells = columns.at(nodes, job.line, first);
            FOR_ITEMS(i) read(i, cells + i * WARP, true);
        } else {
            FOR_ITEMS(i) {
                const unsigned position = nodes.clamp(first + i * WARP);
                read(i, columns.at(nodes, job.line, position), position + 1 < nodes.n_slots);
            }
        }
    }

    __device__ i64& striped(int line, int item) const {
        return shared.lines[line][first_striped<ITEMS>(0) + item * WARP];
    }

    // Step 2 follows each of these two.

    __device__ void add_up_sums(int output) {
        const i64* const amounts = rows.summands(rows.sum_channel(output));
        if constexpr (HAS_WEIGHTS)
            FOR_ITEMS(i) striped(0, i) = rows.weight(slot[i]);
        FOR_ITEMS(i) striped(HAS_WEIGHTS, i) = amounts[slot[i]];
        add_up<HAS_WEIGHTS + 1>();
    }

    // A cell moves its weight from right to left in its own class. Where missing rows do not go right, their
    // changes are meaningless, but they come last in their node, after every allowed cut.
    __device__ void add_up_terms(int output) {
        LabelledCells<Weight, ITEMS> cells = {};
        FOR_ITEMS(i) {
            cells.label[i] = rows.label(output, slot[i]);
            cells.weight[i] = rows.weight(slot[i]);
            cells.node[i] = nodes.node_at(first_striped<ITEMS>(job.tile) + i * WARP);
        }
        weigh_classes(cells, rows.weights != nullptr, rows.n_classes, nodes, shared.counters, chains,
                      job.tile);
        chains += (i64)rows.n_classes * n_tiles;
        FOR_ITEMS(i) {
            const int label = cells.label[i], node = cells.node[i];
            const At at = {node, nodes.entry(output, node)};
            const Sides start = sums.start(nodes.entry(rows.class_channel(output, label), node));
            const i64 left = start.left + cells.through[i];
            const auto after = formula.class_terms(at, label, {left, start.whole});
            const auto before = formula.class_terms(at, label, {left - cells.weight[i], start.whole});
            if constexpr (HAS_WEIGHTS) striped(0, i) = cells.weight[i];
            FOR_EACH(t, N_TERMS) striped(HAS_WEIGHTS + t, i) = after.of[t] - before.of[t];
        }
        add_up<HAS_WEIGHTS + N_TERMS>();
    }

    template <int N_LINES>
    __device__ void add_up() {
        sum_within_nodes<N_LINES>(shared.lines, own, chains, n_tiles, job.tile);
        chains += N_LINES * n_tiles;
    }

    __device__ void add_up(int output) {
        if constexpr (Gain::BY_CLASS) {
            add_up_terms(output);
        } else {
            add_up_sums(output);
        }
    }

    // Step 3.

    __device__ i64& consecutive(int line, int item) const {
        return shared.lines[line][first_consecutive<ITEMS>(0) + item];
    }

    __device__ Node read_node(int output, int node, bool by_class = Gain::BY_CLASS) const {
        const Sides n_rows = sums.start(node);
        const unsigned rows_before = own.first - (unsigned)nodes.starts[node] + (unsigned)n_rows.left;
        Node result = {{node, nodes.entry(output, node)}, (int)rows_before, (int)n_rows.whole};
        result.n_choices = max(n_rows.whole + 1 - 2LL * limits.min_rows, 0LL);
        result.min_weight = limits.min_weight ? limits.min_weight[node] : 0;
        result.weight = HAS_WEIGHTS ? sums.start(nodes.entry(rows.weight_channel(), node)) : n_rows;
        result.rough_weight = rough((Weight)result.weight.whole);
        FOR_EACH(t, N_TERMS) {
            result.terms[t] = by_class ? Sides{sums.term(nodes, output, false, t, node),
                                               sums.term(nodes, output, true, t, node)}
                                       : sums.start(nodes.entry(rows.sum_channel(output), node));
            result.rough_terms[t] = rough(result.terms[t].whole);
        }
        return result;
    }

    __device__ int rows_left(const Node& node, int item) const {
        return (unsigned)node.rows_before + item + 1;
    }

    __device__ Sides weight(const Node& node, int item) const {
        if constexpr (HAS_WEIGHTS) return {node.weight.left + consecutive(0, item), node.weight.whole};
        return {rows_left(node, item), node.n_rows};
    }

    __device__ Sides term(const Node& node, int item, int index) const {
        const i64 left = node.terms[index].left + consecutive(HAS_WEIGHTS + index, item);
        return {left & Gain::TERM_MASK, node.terms[index].whole};
    }

    __device__ bool is_allowed(const Node& node, int item) const {
        // With too few rows on the left, the difference wraps round.
        bool allowed = (unsigned)rows_left(node, item) - limits.min_rows < node.n_choices &&
                       shared.is_gap[first_consecutive<ITEMS>(0) + item];
        if constexpr (HAS_WEIGHTS) allowed = allowed && weight(node, item).both_reach(node.min_weight);
        if constexpr (!Gain::BY_CLASS) allowed = allowed && formula.allows(term(node, item, 0));
        return allowed;
    }

    __device__ double gain_of_output(const Node& node, int item) const {
        if constexpr (Gain::BY_CLASS) {
            Terms<N_TERMS> terms, whole;
            FOR_EACH(t, N_TERMS) terms.of[t] = term(node, item, t).left, whole.of[t] = node.terms[t].whole;
            return formula.of_output(node.at, weight(node, item), terms, whole);
        } else {
            const double gain = formula.of_output(term(node, item, 0), weight(node, item));
            return formula.output_factors ? gain * formula.output_factors[node.at.entry] : gain;
        }
    }

    __device__ Bounds bounds(const Node& node, int item) const {
        const Sides exact = weight(node, item);
        const RoughSides weight = {rough((Weight)exact.left), rough((Weight)exact.right()),
                                   node.rough_weight};
        float terms[N_TERMS];
        FOR_EACH(t, N_TERMS) terms[t] = rough(term(node, item, t).left);
        if constexpr (Gain::BY_CLASS) {
            return formula.bounds(weight, terms, node.rough_terms);
        } else {
            return formula.bounds({terms[0], rough(term(node, item, 0).right()), node.rough_terms[0]},
                                  weight);
        }
    }

    // Calls visit(node, item) for each of this thread's cuts.
    template <typename Visit>
    __device__ void for_each_cut(int output, Visit visit, bool by_class = Gain::BY_CLASS) const {
        Node node = read_node(output, own.first_node, by_class);
        FOR_ITEMS(i) {
            if (own.starts_node(i)) node = read_node(output, node.at.node + 1, by_class);
            visit(node, i);
        }
    }

    // For one output, and a formula that has bounds.
    __device__ void keep_best_by_bounds(const Screen<ITEMS>& screen) const {
        Bounds of_cuts[ITEMS];
        for_each_cut(0, [&](const Node& node, int i) {
            const Bounds of_cut = bounds(node, i);
            of_cuts[i] = is_allowed(node, i) ? of_cut : Bounds{-1, -1};
        });
        screen.keep_best(own, of_cuts, [&](int item, int index) {
            const Node node = read_node(0, index);
            return formula.finish(gain_of_output(node, item), weight(node, item));
        });
    }

    // Leaves the bits of every cut's gain in line 0. The first output has been added up.
    __device__ void score_all() {
        const int n_outputs = Gain::BY_CLASS ? rows.n_outputs : rows.n_sums;
        double total[ITEMS] = {};
        unsigned refused = 0;
        for (int output = 0; output < n_outputs; ++output) {
            if (output) __syncthreads(), add_up(output);
            for_each_cut(output, [&](const Node& node, int i) {
                if (!is_allowed(node, i)) refused |= 1u << i;
                if (refused >> i & 1) return;
                total[i] += gain_of_output(node, i);
                if (output == n_outputs - 1) total[i] = formula.finish(total[i], weight(node, i));
            });
        }
        if (limits.directions) {
            __syncthreads(), add_up_sums(0);
            const auto check = [&](const Node& node, int i) {
                if (!limits.allow_values(term(node, i, 0), weight(node, i), nodes, job.line, node.at.node))
                    refused |= 1u << i;
            };
            for_each_cut(0, check, false);
        }
        FOR_ITEMS(i) consecutive(0, i) = __double_as_longlong(refused >> i & 1 ? NO_GAIN : total[i]);
    }

    __device__ void run(const SortedColumns& columns, ScanResult out) {
        const Screen<ITEMS> screen(nodes, job.tile, shared.floors, out.gains + nodes.entry(job.line, 0));
        if (!out.per_cut) screen.clear(nodes, job.tile);
        read_cells(columns);
        add_up(0);
        if constexpr (Gain::HAS_BOUNDS && OPTIONS != Options::any)
            if (!out.per_cut) return keep_best_by_bounds(screen);

        score_all();
        if (out.per_cut) {
            __syncwarp();
            const unsigned first = first_striped<ITEMS>(job.tile);
            double* const gains = out.gains + (i64)job.line * nodes.n_slots + first;
            FOR_ITEMS(i)
                if (first + i * WARP < nodes.n_slots) gains[i * WARP] = __longlong_as_double(striped(0, i));
        } else {
            const auto gain_of = [&](int item, int = 0) {
                return __longlong_as_double(consecutive(0, item));
            };
            Bounds rounded[ITEMS];  // rounding keeps the order of the gains, and so the best one unbeaten
            FOR_ITEMS(i) rounded[i].low = rounded[i].high = (float)gain_of(i);
            screen.keep_best(own, rounded, gain_of);
        }
    }
};

// Blocks that share a multiprocessor hide each other's look-back. Three leave each thread 80 registers, which
// is enough for the usual scans. The others would spill.
template <typename Gain>
__device__ constexpr int resident_blocks(Options options) {
    if (options == Options::any) return 1;
    if (options == Options::missing) return Gain::HAS_BOUNDS && !Gain::BY_CLASS ? 3 : 2;
    return Gain::HAS_BOUNDS || !Gain::BY_CLASS ? 3 : 2;
}

// `chains` is a ticket counter, and then `chain_words` for each line.
template <typename Gain, Options OPTIONS>
__global__ void __launch_bounds__(THREADS, resident_blocks<Gain>(OPTIONS))
    scan(SortedColumns columns, Segments nodes, Channels rows, NodeSums sums, Gain formula, Limits limits,
         ScanResult out, u64* chains, i64 chain_words) {
    // Telling the compiler what this variant never meets lets it drop that code.
    if constexpr (OPTIONS != Options::any) {
        limits.directions = nullptr;
        rows.n_sums = Gain::BY_CLASS ? 0 : 1;
        rows.n_outputs = Gain::BY_CLASS ? 1 : 0;
        if constexpr (!Gain::BY_CLASS) formula.output_factors = nullptr;
    }
    if constexpr (OPTIONS < Options::missing) sums.missing = nullptr;
    if constexpr (OPTIONS == Options::none) rows.weights = limits.min_weight = nullptr;

    using Scan = TileScan<Gain, OPTIONS>;
    __shared__ typename Scan::Shared shared;
    const Job job(take_ticket(chains), columns.n_lines);
    const int n_tiles = ((unsigned)nodes.n_slots + Scan::SIZE - 1) / Scan::SIZE;
    sums.go_to_line(job.line, nodes, rows);
    chains += 1 + job.line * chain_words;
    Scan{shared, nodes, rows, sums, formula, limits, job, n_tiles, chains, {nodes, job.tile}}.run(columns,
                                                                                                  out);
}
