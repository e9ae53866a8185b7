// Where each node's slots lie, and passes that give a result for every slot.
#include "running.cuh"

// `chains` is a ticket counter, and then [tile].
__global__ void __launch_bounds__(THREADS)
    place_segments(const i64* sizes, i64 count, i64* starts, i64* ends, u64* chains) {
    const unsigned tile = take_ticket(chains), first = first_striped<ITEMS>(tile);
    unsigned size[ITEMS], end[ITEMS], warp_sum = 0;
    FOR_ITEMS(i) {
        size[i] = first + i * WARP < count ? sizes[first + i * WARP] : 0;
        end[i] = warp_sum + warp_running_sum(size[i], lane());
        warp_sum = __shfl_sync(ALL_LANES, end[i], WARP - 1);
    }
    const i64 before = sum_before_warp(warp_sum, chains + 1, tile);
    FOR_ITEMS(i) {
        if (first + i * WARP >= count) break;
        starts[first + i * WARP] = before + end[i] - size[i];
        ends[first + i * WARP] = before + end[i];
    }
}

__global__ void __launch_bounds__(THREADS)
    find_nodes(const i64* ends, i64 n_nodes, i64 n_slots, int* node_of) {
    const unsigned first = first_striped<ITEMS>(blockIdx.x), last_node = n_nodes - 1;
    unsigned node = 0, end = 0;
    FOR_ITEMS(i) {
        const unsigned position = first + i * WARP;
        if (position >= (unsigned)n_slots) return;
        if (position >= end) {
            // An item's node is seldom more than WARP after that of the item before.
            unsigned most = min(node + WARP, last_node);
            if ((unsigned)ends[most] <= position) most = last_node;
            while (node < most) {
                const unsigned middle = (node + most) / 2;
                if ((unsigned)ends[middle] <= position) {
                    node = middle + 1;
                } else {
                    most = middle;
                }
            }
            end = ends[node];
        }
        node_of[position] = node;
    }
}

// out[line][slot] = values[line][node of the slot], for any type of the same size as Word.
template <typename Word>
__global__ void __launch_bounds__(THREADS)
    spread(Segments nodes, const Word* values, i64 n_lines, Word* out) {
    const Job job(blockIdx.x, n_lines);
    const unsigned first = first_striped<ITEMS>(job.tile);
    values += nodes.entry(job.line, 0), out += (i64)job.line * nodes.n_slots + first;
    Word own[ITEMS];
    FOR_ITEMS(i) own[i] = values[nodes.node_at(first + i * WARP)];
    FOR_ITEMS(i)
        if (first + i * WARP < nodes.n_slots) out[i * WARP] = own[i];
}

// See Segments.running. The arrays are [line][slot], and `chains` is a ticket counter and then [line][tile].
__global__ void __launch_bounds__(THREADS)
    running_sums(Segments nodes, const i64* values, i64 n_lines, i64* out, u64* chains) {
    constexpr int ITEMS = SUM_ITEMS;
    __shared__ i64 sums[1][THREADS * ITEMS];
    const Job job(take_ticket(chains), n_lines);
    const unsigned first = first_striped<ITEMS>(job.tile), n_tiles = gridDim.x / (unsigned)n_lines;
    const i64 line_start = (i64)job.line * nodes.n_slots;
    i64* const own = sums[0] + first_striped<ITEMS>(0);
    FOR_ITEMS(i) own[i * WARP] = values[line_start + nodes.clamp(first + i * WARP)];
    sum_within_nodes<1>(sums, Stretch<ITEMS>(nodes, job.tile), chains + 1 + job.line * n_tiles, n_tiles,
                        job.tile);
    __syncwarp();
    FOR_ITEMS(i)
        if (first + i * WARP < nodes.n_slots) out[line_start + first + i * WARP] = own[i * WARP];
}
