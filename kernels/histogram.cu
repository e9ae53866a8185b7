// Integer histograms. A block takes a run of slots and a strip of columns, and adds up one node at a time.
// A thread keeps to one column, and neighbouring threads read neighbouring codes of a row.
#include "channels.cuh"
#include "reduce.cuh"

template <typename Code>
struct CodedTable {
    const Code* codes;      // [row][column]
    const i64* first_bins;  // [column + 1]: where each column's bins begin
    const i64* strips;      // [strip + 1]: where each strip's columns begin
    int n_columns, n_strips;
};

struct Histograms {
    i64* sums;          // [channel][place][bin]
    const i64* places;  // [node - first_node], negative for a node that is skipped
    i64 first_node, n_nodes, n_places, n_bins;

    __device__ i64 place_of(i64 node) const {
        return node >= first_node && node < first_node + n_nodes ? places[node - first_node] : -1;
    }
};

// Calls add(channel, code, amount) for ITEMS slots, `step` apart. Loads come before the atomics that need
// them, so that their delays overlap.
template <int ITEMS, typename CodeOf, typename Add>
__device__ __forceinline__ void add_slots(const Channels& rows, unsigned first, unsigned step, CodeOf code_of,
                                          Add add) {
    int code[ITEMS];
    i64 amount[ITEMS];
    FOR_ITEMS(i) code[i] = code_of(first + i * step);
    FOR_ITEMS(i) add(0, code[i], 1);
    for (int channel = 1; channel < rows.class_channel(0, 0); ++channel) {
        const i64* const summands = rows.summands(channel);
        FOR_ITEMS(i) amount[i] = summands[first + i * step];
        FOR_ITEMS(i) add(channel, code[i], amount[i]);
    }
    for (int output = 0; output < rows.n_outputs; ++output) {
        int label[ITEMS];
        FOR_ITEMS(i)
            label[i] = rows.label(output, first + i * step), amount[i] = rows.weight(first + i * step);
        FOR_ITEMS(i) add(rows.class_channel(output, label[i]), code[i], amount[i]);
    }
}

template <typename CodeOf, typename Add>
__device__ __forceinline__ void add_run(const Channels& rows, unsigned slot, unsigned stop, unsigned step,
                                        CodeOf code_of, Add add) {
    constexpr int ITEMS = 5;  // more would not fit in the registers of three blocks
    for (; slot + (ITEMS - 1) * step < stop; slot += ITEMS * step)
        add_slots<ITEMS>(rows, slot, step, code_of, add);
    for (; slot < stop; slot += step) add_slots<1>(rows, slot, step, code_of, add);
}

template <typename Code>
__global__ void __launch_bounds__(THREADS, 3)
    histogram(CodedTable<Code> table, Segments nodes, const i64* row_of, Channels rows, Histograms out) {
    __shared__ SharedCounters<SHARED_COUNTERS> counters;
    const Job job(blockIdx.x, table.n_strips);
    const unsigned first_column = table.strips[job.line], width = table.strips[job.line + 1] - first_column;
    const i64 first_bin = table.first_bins[first_column];
    const i64 strip_bins = table.first_bins[first_column + width] - first_bin;
    const bool fits = rows.count() * strip_bins <= SHARED_COUNTERS;
    const i64 channel_step = out.n_places * out.n_bins;

    const unsigned column = first_column + threadIdx.x % width, step = THREADS / width;
    const i64 own_bins = table.first_bins[column] - first_bin;
    const Code* const codes = table.codes + column;
    const auto code_of = [&](unsigned slot) { return codes[row_of[slot] * table.n_columns]; };

    const unsigned first = job.tile * HISTOGRAM_ROWS,
                   last = min(first + HISTOGRAM_ROWS, (unsigned)nodes.n_slots);
    for (unsigned start = first, stop; start < last; start = stop) {
        const int node = nodes.node_of[start];
        stop = min((unsigned)nodes.ends[node], last);
        const i64 place = out.place_of(node);
        if (place < 0) continue;
        i64* const bins = out.sums + place * out.n_bins + first_bin;
        const unsigned own_start = threadIdx.x < step * width ? start + threadIdx.x / width : stop;

        // With fewer cells than bins, clearing and writing out the counters would cost more than they save.
        if (!fits || (stop - start) * width < strip_bins) {
            add_run(rows, own_start, stop, step, code_of, [&](int channel, int code, i64 amount) {
                Sum::commit(bins + own_bins + channel * channel_step + code, amount);
            });
            continue;
        }
        const int n_bins = strip_bins, n_counters = rows.count() * n_bins;
        for (int i = threadIdx.x; i < n_counters; i += THREADS) counters.clear(i);
        __syncthreads();
        add_run(rows, own_start, stop, step, code_of, [&](int channel, int code, i64 amount) {
            const int counter = channel * n_bins + (int)own_bins + code;
            channel ? counters.add(counter, amount) : counters.add_small(counter, amount);
        });
        __syncthreads();
        // Each thread writes out the counters that it clears next, so no barrier is needed in between.
        for (int i = threadIdx.x; i < n_counters; i += THREADS)
            Sum::commit(bins + i / n_bins * channel_step + i % n_bins, counters.value(i));
    }
}
