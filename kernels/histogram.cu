// Integer histograms. A block takes a run of slots and a group of columns, and adds up one node at a time.
#include "channels.cuh"
#include "reduce.cuh"

// Adds to out[channel][places[node]][column][bin], for the nodes whose place is not negative.
template <typename Code>
__global__ void __launch_bounds__(THREADS)
    histogram(const Code* codes, int n_columns, int n_bins, int group_width, const i64* table_rows,
              const int* node_of, const i64* ends, const i64* places, i64 n_places, const i64* weights,
              const i64* sums, const int* labels, i64 n_slots, int n_sums, int n_outputs, int n_classes,
              i64* out) {
    __shared__ SharedCounter counters[SHARED_COUNTERS];
    const Channels rows = {weights, sums, labels, n_slots, n_sums, n_outputs, n_classes};
    const int n_groups = (n_columns + group_width - 1) / group_width;
    const int first_column = blockIdx.x % n_groups * group_width,
              width = min(group_width, n_columns - first_column);
    const int group_bins = width * n_bins;
    const bool fits = (i64)rows.count() * group_bins <= SHARED_COUNTERS;
    const i64 channel_step = n_places * n_columns * n_bins;
    const i64 first = (i64)(blockIdx.x / n_groups) * HISTOGRAM_ROWS,
              last = min(first + HISTOGRAM_ROWS, n_slots);

    for (i64 start = first, stop; start < last; start = stop) {
        const int node = node_of[start];
        stop = min(ends[node], last);
        if (places[node] < 0) continue;
        i64* const bins = out + (places[node] * n_columns + first_column) * n_bins;
        // With fewer rows than bins, clearing and writing out the counters would cost more than they save.
        const int n_counters = fits && stop - start >= n_bins ? rows.count() * group_bins : 0;
        for (int i = threadIdx.x; i < n_counters; i += THREADS) counters[i].clear();
        __syncthreads();
        for (int cell = threadIdx.x; cell < (stop - start) * width; cell += THREADS) {
            const i64 slot = start + cell / width;
            const int column = cell % width;
            const int bin = column * n_bins + codes[table_rows[slot] * n_columns + first_column + column];
            rows.for_each(slot, [&](int channel, i64 amount) {
                if (n_counters) {
                    counters[channel * group_bins + bin].add(amount);
                } else {
                    Sum::commit(bins + channel * channel_step + bin, amount);
                }
            });
        }
        __syncthreads();
        // Each thread writes out the counters that it clears next, so no barrier is needed in between.
        for (int i = threadIdx.x; i < n_counters; i += THREADS) {
            Sum::commit(bins + i / group_bins * channel_step + i % group_bins, counters[i].value());
        }
    }
}
