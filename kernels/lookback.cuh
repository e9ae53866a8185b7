// Prefix sums across tiles in a single pass, by decoupled look-back.
//
// A chain has one word a tile, which is zero at launch: two status bits above a 62-bit wrapping sum. Status
// and sum travel in one store, so no fence is needed.
#include "common.cuh"

constexpr u64 OWN_SUM = 1ULL << 62;      // the word holds the tile's own sum
constexpr u64 RUNNING_SUM = 2ULL << 62;  // the word holds all that carries over into the next tile
constexpr u64 SUM_MASK = OWN_SUM - 1;

// The signed number that a sum modulo 2**62 stands for.
__device__ __forceinline__ i64 unwrap(u64 sum) { return (i64)(sum << 2) >> 2; }

// Blocks take their jobs in the order that they start, so a tile only ever waits for running blocks.
__device__ __forceinline__ unsigned take_ticket(u64* counter) {
    __shared__ unsigned ticket;
    if (threadIdx.x == 0) ticket = (unsigned)atomicAdd(counter, 1ULL);
    __syncthreads();
    return ticket;
}

__device__ __forceinline__ void publish(volatile u64* word, u64 sum, bool is_running) {
    *word = (is_running ? RUNNING_SUM : OWN_SUM) | (sum & SUM_MASK);
}

__device__ __forceinline__ u64 wait_for(const volatile u64* word) {
    u64 seen;
    while ((seen = *word) == 0) __nanosleep(32);
    return seen;
}

// Called by a whole warp. Each lane's value plus those of as many lanes before it as it can reach.
__device__ __forceinline__ u64 warp_running_sum(u64 value, int reach) {
    FOR_EACH(step, 5) {
        const u64 earlier = __shfl_up_sync(ALL_LANES, value, 1 << step);
        if (reach >= 1 << step) value += earlier;
    }
    return value;
}

// Called by a whole warp. Publishes this tile's sum and returns what carries over from the tiles before it.
// If the sum `restarts` within the tile, then `tile_sum` is what follows the last restart.
__device__ __forceinline__ u64 look_back(u64* chain, int tile, u64 tile_sum, bool restarts) {
    if (lane() == 0) publish(chain + tile, tile_sum, restarts);
    u64 before = 0;
    for (int other = tile - 1 - (int)lane();; other -= WARP) {
        const u64 word = other >= 0 ? wait_for(chain + other) : RUNNING_SUM;
        const unsigned running = __ballot_sync(ALL_LANES, word >= RUNNING_SUM);
        before +=
            __shfl_sync(ALL_LANES, warp_running_sum(word, lane()), running ? __ffs(running) - 1 : WARP - 1);
        if (running) break;
    }
    if (lane() == 0 && !restarts) publish(chain + tile, before + tile_sum, true);
    return before;
}

// The same for one thread, where a tile has many chains. Their words are `step` apart from tile to tile.
__device__ __forceinline__ u64 look_back_alone(u64* own, i64 step, int tile, u64 tile_sum, bool restarts) {
    publish(own, tile_sum, restarts);
    u64 before = 0, word = 0;
    for (int back = 1; back <= tile && word < RUNNING_SUM; ++back)
        before += word = wait_for(own - back * step);
    if (!restarts) publish(own, before + tile_sum, true);
    return before;
}

// Called by the whole block. The sum of `warp_sum` over all earlier warps and tiles, modulo 2**62.
__device__ __forceinline__ u64 sum_before_warp(u64 warp_sum, u64* chain, int tile) {
    __shared__ u64 of_warp[WARPS];
    if (lane() == 0) of_warp[warp()] = warp_sum;
    __syncthreads();
    if (warp() == 0) {
        const u64 own = lane() < WARPS ? of_warp[lane()] : 0, running = warp_running_sum(own, lane());
        const u64 before = look_back(chain, tile, __shfl_sync(ALL_LANES, running, WARP - 1), false);
        if (lane() < WARPS) of_warp[lane()] = (before + running - own) & SUM_MASK;
    }
    __syncthreads();
    return of_warp[warp()];
}
