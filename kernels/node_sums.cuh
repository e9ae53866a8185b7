// What a scan knows of each node before it meets the node's cells.
#include "channels.cuh"
#include "gains.cuh"

struct NodeSums {
    const i64* totals;   // [channel][node]
    const i64* missing;  // [line][channel][node] for the missing rows, or null if they go right
    i64* terms;  // [line, if `missing`][output][start or whole][term][node], for a formula over classes
    bool missing_left;  // otherwise they are ignored

    static constexpr int TERM_LINES = 2 * MAX_TERMS;

    __device__ void go_to_line(int line, const Segments& nodes, const Channels& rows) {
        if (!missing) return;
        missing += nodes.entry(line, 0) * rows.count();
        terms += nodes.entry(line, 0) * rows.n_outputs * TERM_LINES;
    }

    // One channel of a cut before the node's first cell, at an entry of [channel][node].
    __device__ Sides start(i64 entry) const {
        if (!missing) return {0, totals[entry]};
        return missing_left ? Sides{missing[entry], totals[entry]} : Sides{0, totals[entry] - missing[entry]};
    }

    // A term of that same cut, or else of the undivided rows.
    __device__ i64& term(const Segments& nodes, int output, bool of_whole, int index, int node) const {
        return terms[nodes.entry(output * TERM_LINES + of_whole * MAX_TERMS + index, node)];
    }
};

// Fills sums.terms. A thread takes one node of one line.
template <typename Gain>
__global__ void __launch_bounds__(THREADS)
    sum_terms(Segments nodes, Channels rows, NodeSums sums, Gain formula, i64 n_lines) {
    const Job job(blockIdx.x, n_lines);
    const unsigned node = job.tile * THREADS + threadIdx.x;
    if (node >= nodes.n_nodes) return;
    sums.go_to_line(job.line, nodes, rows);
    for (int output = 0; output < rows.n_outputs; ++output) {
        const At at = {(int)node, nodes.entry(output, node)};
        Terms<Gain::N_TERMS> start = {}, whole = {};
        for (int label = 0; label < rows.n_classes; ++label) {
            const Sides weight = sums.start(nodes.entry(rows.class_channel(output, label), node));
            const auto at_start = formula.class_terms(at, label, weight);
            const auto of_whole = formula.class_terms(at, label, {weight.whole, weight.whole});
            FOR_EACH(t, Gain::N_TERMS) start.of[t] += at_start.of[t], whole.of[t] += of_whole.of[t];
        }
        FOR_EACH(t, Gain::N_TERMS) {
            sums.term(nodes, output, false, t, node) = start.of[t];
            sums.term(nodes, output, true, t, node) = whole.of[t];
        }
    }
}
