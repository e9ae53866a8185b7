// The weight that comes before each cell in its own class and node. A cell changes the terms of that class
// only, so this is all that a scan needs, however many classes there are.
#include "lookback.cuh"
#include "reduce.cuh"

// Each warp has a counter for each class of a batch. More classes take one turn for each batch.
constexpr int CLASS_BATCH = THREADS;

// A thread's striped cells.
template <typename Weight, int ITEMS>
struct LabelledCells {
    int label[ITEMS], node[ITEMS];
    Weight weight[ITEMS];
    Weight through[ITEMS];  // from zero, it becomes the class's weight in the node up to and with this cell
};

// Called by the whole block. `chains` is [tile][class].
template <typename Weight, int ITEMS>
__device__ __forceinline__ void weigh_classes(LabelledCells<Weight, ITEMS>& cells, bool is_weighted,
                                              int n_classes, const Segments& nodes,
                                              Weight (&counters)[WARPS][CLASS_BATCH], u64* chains, int tile) {
    __shared__ bool warp_restarts[WARPS];
    const unsigned start = first_of_warp<ITEMS>(tile);
    const int node_before = start ? nodes.node_at(start - 1) : -1;
    Weight* const own = counters[warp()];

    for (int first_class = 0; first_class < n_classes; first_class += CLASS_BATCH) {
        const unsigned width = min(n_classes - first_class, CLASS_BATCH);
        const auto clear = [&] {
#pragma unroll 1
            for (unsigned k = lane(); k < width; k += WARP) own[k] = 0;
            __syncwarp();
        };

        // Within the warp, WARP cells at a time. The counters are those of the last node so far.
        int counted_node = node_before;
        clear();
        FOR_ITEMS(i) {
            const unsigned k = cells.label[i] - first_class;
            const bool in_batch = k < width;
            const Peers peers(in_batch ? (cells.node[i] - counted_node) * CLASS_BATCH + k : ~lane());
            Weight through = is_weighted ? peers.sum_through(cells.weight[i]) : peers.count_through();
            if (in_batch && cells.node[i] == counted_node) through += own[k];
            if (in_batch) cells.through[i] = through;
            const int last_node = __shfl_sync(ALL_LANES, cells.node[i], WARP - 1);
            __syncwarp();
            if (last_node != counted_node) clear();
            counted_node = last_node;
            if (in_batch && cells.node[i] == counted_node && peers.is_last()) own[k] = through;
            __syncwarp();
        }
        if (lane() == 0) warp_restarts[warp()] = counted_node != node_before;
        __syncthreads();

        // Across warps and tiles, a thread for each class. The counters become what comes into each warp.
        if (const unsigned k = threadIdx.x; k < width) {
            Weight sum = 0;
            int first_restart = WARPS;
            FOR_EACH(other, WARPS) {
                const Weight of_warp = counters[other][k];
                counters[other][k] = sum;
                sum = of_warp + (warp_restarts[other] ? 0 : sum);
                if (warp_restarts[other]) first_restart = min(first_restart, other);
            }
            u64* const word = chains + (i64)tile * n_classes + first_class + k;
            const Weight earlier = unwrap(look_back_alone(word, n_classes, tile, sum, first_restart < WARPS));
            FOR_EACH(other, WARPS)
            if (other <= first_restart) counters[other][k] += earlier;
        }
        __syncthreads();
        FOR_ITEMS(i) {
            const unsigned k = cells.label[i] - first_class;
            cells.through[i] += k < width && cells.node[i] == node_before ? own[k] : 0;
        }
        __syncthreads();
    }
}
