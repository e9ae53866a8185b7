// Integer histograms. A block takes a run of slots and a strip of columns, and adds up one node at a time.
#include "channels.cuh"
#include "reduce.cuh"

template <typename Code>
struct BinnedTable {
    const Code* codes;  // [row][column]
    int n_columns, n_bins, strip_width;
};

struct Slots {
    const i64* row_of;     // [slot]
    const int* node_of;    // [slot]
    const i64* node_ends;  // [node]
};

struct Histograms {
    i64* sums;          // [channel][place][column][bin]
    const i64* places;  // [node], negative for a node that is skipped
    i64 n_places;
};

template <typename Code>
__global__ void __launch_bounds__(THREADS)
    histogram(BinnedTable<Code> table, Slots slots, Channels rows, Histograms out) {
    __shared__ SharedCounter counters[SHARED_COUNTERS];
    const int n_columns = table.n_columns, n_bins = table.n_bins;
    const int n_strips = (n_columns + table.strip_width - 1) / table.strip_width;
    const int first_column = blockIdx.x % n_strips * table.strip_width,
              width = min(table.strip_width, n_columns - first_column);
    const int strip_bins = width * n_bins;
    const bool fits = (i64)rows.count() * strip_bins <= SHARED_COUNTERS;
    const i64 channel_step = out.n_places * n_columns * n_bins;
    const i64 first = (i64)(blockIdx.x / n_strips) * HISTOGRAM_ROWS,
              last = min(first + HISTOGRAM_ROWS, rows.n_slots);

    for (i64 start = first, stop; start < last; start = stop) {
        const int node = slots.node_of[start];
        stop = min(slots.node_ends[node], last);
        if (out.places[node] < 0) continue;
        i64* const bins = out.sums + (out.places[node] * n_columns + first_column) * n_bins;
        // With fewer rows than bins, clearing and writing out the counters would cost more than they save.
        const int n_counters = fits && stop - start >= n_bins ? rows.count() * strip_bins : 0;
        for (int i = threadIdx.x; i < n_counters; i += THREADS) counters[i].clear();
        __syncthreads();
        for (int cell = threadIdx.x; cell < (stop - start) * width; cell += THREADS) {
            const i64 slot = start + cell / width;
            const int column = cell % width;
            const int code = table.codes[slots.row_of[slot] * n_columns + first_column + column];
            const int bin = column * n_bins + code;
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
            Sum::commit(bins + i / strip_bins * channel_step + i % strip_bins, counters[i].value());
        }
    }
}
