// What comes before and after one radix sort of all the segments of some lines. Arrays are [line][slot].
#include "common.cuh"

// Keys that order by line, then by node, and then by ordinal.
__global__ void __launch_bounds__(THREADS)
    segment_keys(Segments nodes, const int* ordinals, i64 n_lines, i64* keys) {
    const Job job(blockIdx.x, n_lines);
    const unsigned slot = job.tile * THREADS + threadIdx.x;
    if (slot >= nodes.n_slots) return;
    const i64 index = (i64)job.line * nodes.n_slots + slot;
    keys[index] = (nodes.entry(job.line, nodes.node_of[slot]) << 32) + ordinals[index];
}

// `order` sorts all the lines as one. If it is null, the cells are left in the order of their slots.
__global__ void __launch_bounds__(THREADS)
    make_cells(const int* ordinals, const i64* order, i64 n_lines, i64 n_slots, Cell* cells) {
    const Job job(blockIdx.x, n_lines);
    const unsigned position = job.tile * THREADS + threadIdx.x;
    if (position >= n_slots) return;
    const i64 line_start = job.line * n_slots, index = line_start + position;
    const i64 source = order ? order[index] : index;
    cells[index] = {(unsigned)(source - line_start), ordinals[source]};
}
