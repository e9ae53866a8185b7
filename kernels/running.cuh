// Running sums that restart in every node, over lines of one tile in shared memory.
#include "lookback.cuh"

// Which nodes a thread's consecutive items belong to.
template <int ITEMS>
struct Stretch {
    unsigned first;
    int first_node;
    unsigned last_items = 0;  // bit i: another node follows item i

    __device__ Stretch(const Segments& nodes, unsigned tile)
        : first(first_consecutive<ITEMS>(tile)), first_node(nodes.node_at(first)) {
        for (int node = first_node; node < nodes.n_nodes - 1; ++node) {
            const unsigned last = (unsigned)nodes.ends[node] - 1 - first;
            if (last >= ITEMS) break;
            last_items |= 1u << last;
        }
    }

    __device__ bool starts_node(int item) const { return item > 0 && last_items >> (item - 1) & 1; }
    __device__ int node(int item) const { return first_node + __popc(last_items & ((1u << item) - 1)); }
};

// Sums across the lanes of a warp, where some lanes restart the sum with their own value.
struct LaneSums {
    unsigned restarting;
    int reach;

    __device__ explicit LaneSums(bool restarts) : restarting(__ballot_sync(ALL_LANES, restarts)) {
        reach = lane() - max(last_of(restarting & (earlier_lanes() << 1 | 1)), 0);
    }

    __device__ u64 through(u64 value) const { return warp_running_sum(value, reach); }

    // What comes into this lane, given each lane's `through` and what comes into the warp.
    __device__ u64 before(u64 through, u64 incoming) const {
        const u64 previous = __shfl_up_sync(ALL_LANES, through, 1);
        return (lane() ? previous : 0) + (restarting & earlier_lanes() ? 0 : incoming);
    }
};

// Called by the whole block, each warp having written its own part of the lines. Turns them into running
// sums, which must stay under 2**61 in size. Afterwards a thread may read its consecutive items.
// `chains` is [line][tile].
template <int N_LINES, int ITEMS>
__device__ __forceinline__ void sum_within_nodes(i64 (*lines)[THREADS * ITEMS], const Stretch<ITEMS>& own,
                                                 u64* chains, int n_tiles, int tile) {
    static_assert(N_LINES <= WARPS, "each line takes one warp to look back");
    __shared__ u64 of_warp[N_LINES][WARPS];
    __shared__ bool warp_restarts[WARPS];
    const unsigned offset = first_consecutive<ITEMS>(0);
    const LaneSums threads(own.last_items != 0);
    // Returns what carries over into the next thread.
    const auto walk = [&](int line, u64 sum, bool writes) {
        const auto add = [&](int i) {
            sum += lines[line][offset + i];
            if (writes) lines[line][offset + i] = sum;
        };
        if (threads.restarting) {
            FOR_ITEMS(i) add(i), sum = own.last_items >> i & 1 ? 0 : sum;
        } else {
            FOR_ITEMS(i) add(i);
        }
        return sum;
    };

    __syncwarp();
    u64 through[N_LINES];
    FOR_EACH(line, N_LINES) through[line] = threads.through(walk(line, 0, false));
    if (lane() == WARP - 1) {
        FOR_EACH(line, N_LINES) of_warp[line][warp()] = through[line];
        warp_restarts[warp()] = threads.restarting != 0;
    }
    __syncthreads();
    if (const unsigned line = warp(); line < N_LINES) {
        const LaneSums warps(lane() < WARPS && warp_restarts[lane()]);
        const u64 sums = warps.through(lane() < WARPS ? of_warp[line][lane()] : 0);
        const u64 tile_sum = __shfl_sync(ALL_LANES, sums, WARP - 1);
        const u64 earlier = look_back(chains + line * n_tiles, tile, tile_sum, warps.restarting != 0);
        const u64 before = warps.before(sums, earlier);
        if (lane() < WARPS) of_warp[line][lane()] = unwrap(before);
    }
    __syncthreads();
    FOR_EACH(line, N_LINES) walk(line, threads.before(through[line], of_warp[line][warp()]), true);
}
