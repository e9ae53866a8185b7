// Integer histograms. A block takes a run of slots and a strip of columns, and adds up one node at a time.
#include "channels.cuh"
#include "reduce.cuh"

template <typename Code>
struct CodedTable {
    const Code* codes;      // [row][column]
    const i64* first_bins;  // [column + 1]: where each column's bins begin
    const i64* strips;      // [strip + 1]: where each strip's columns begin
    int n_columns, n_strips;
};

struct Slots {
    const i64* row_of;     // [slot]
    const int* node_of;    // [slot]
    const i64* node_ends;  // [node]
};

struct Histograms {
    i64* sums;          // [channel][place][bin]
    const i64* places;  // [node - first_node], negative for a node that is skipped
    i64 first_node, n_nodes, n_places, n_bins;

    __device__ i64 place_of(i64 node) const {
        return node >= first_node && node < first_node + n_nodes ? places[node - first_node] : -1;
    }
};

template <typename Code>
__global__ void __launch_bounds__(THREADS)
    histogram(CodedTable<Code> table, Slots slots, Channels rows, Histograms out) {
    __shared__ SharedCounter counters[SHARED_COUNTERS];
    const int strip = blockIdx.x % table.n_strips;
    const int first_column = table.strips[strip], width = table.strips[strip + 1] - first_column;
    const i64 first_bin = table.first_bins[first_column];
    const i64 strip_bins = table.first_bins[first_column + width] - first_bin;
    const bool fits = rows.count() * strip_bins <= SHARED_COUNTERS;
    const i64 channel_step = out.n_places * out.n_bins;
    const i64 first = (i64)(blockIdx.x / table.n_strips) * HISTOGRAM_ROWS,
              last = min(first + HISTOGRAM_ROWS, rows.n_slots);

    for (i64 start = first, stop; start < last; start = stop) {
        const int node = slots.node_of[start];
        stop = min(slots.node_ends[node], last);
        const i64 place = out.place_of(node);
        if (place < 0) continue;
        i64* const bins = out.sums + place * out.n_bins + first_bin;
        // With fewer rows than bins, clearing and writing out the counters would cost more than they save.
        const int n_counters = fits && (stop - start) * width >= strip_bins ? rows.count() * strip_bins : 0;
        for (int i = threadIdx.x; i < n_counters; i += THREADS) counters[i].clear();
        __syncthreads();
        for (int cell = threadIdx.x; cell < (stop - start) * width; cell += THREADS) {
            const i64 slot = start + cell / width;
            const int column = first_column + cell % width;
            const int code = table.codes[slots.row_of[slot] * table.n_columns + column];
            const i64 bin = table.first_bins[column] - first_bin + code;
            rows.for_each(slot, [&](int channel, i64 amount) {
                if (n_counters) {
                    counters[channel * strip_bins + bin].add(amount);
                } else {
                    Sum::commit(bins + channel * channel_step + bin, amount);
                }
            });
        }
        __syncthreads();
        // Each thread writes out the counters that it clears next, so no barrier is needed in between.
        for (int i = threadIdx.x; i < n_counters; i += THREADS) {
            Sum::commit(bins + i / (int)strip_bins * channel_step + i % (int)strip_bins, counters[i].value());
        }
    }
}
