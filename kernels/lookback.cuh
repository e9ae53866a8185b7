// Prefix sums across tiles in a single pass, by decoupled look-back.
//
// A chain has one word a tile: two status bits above a 62-bit wrapping sum. Status and sum travel in one
// store, so no fence is needed.
#include "common.cuh"

constexpr u64 OWN_SUM = 1ULL << 62;      // the word holds the tile's own sum
constexpr u64 RUNNING_SUM = 2ULL << 62;  // the word holds the sum of all tiles up to this one
constexpr u64 SUM_MASK = OWN_SUM - 1;

// All zero at launch.
struct Chains {
    u64* ticket;
    u64* words;  // [chain][tile]
};

// Blocks take their tiles in the order that they start, so a tile only ever waits for running blocks.
__device__ __forceinline__ i64 take_ticket(Chains chains) {
    __shared__ i64 ticket;
    if (threadIdx.x == 0) ticket = (i64)atomicAdd(chains.ticket, 1ULL);
    __syncthreads();
    return ticket;
}

__device__ __forceinline__ u64 warp_running_sum(u64 value) {
#pragma unroll
    for (int offset = 1; offset < WARP; offset *= 2) {
        const u64 earlier = __shfl_up_sync(ALL_LANES, value, offset);
        if (lane() >= offset) value += earlier;
    }
    return value;
}

// Called by one whole warp. Publishes this tile's sum and returns that of the tiles before it.
__device__ __forceinline__ u64 look_back(volatile u64* chain, i64 tile, u64 tile_sum) {
    if (lane() == 0) chain[tile] = OWN_SUM | (tile_sum & SUM_MASK);
    u64 before = 0;
    for (i64 other = tile - 1 - lane();; other -= WARP) {
        u64 word = RUNNING_SUM;
        if (other >= 0) {
            while ((word = chain[other]) == 0) __nanosleep(32);
        }
        const unsigned complete = __ballot_sync(ALL_LANES, word >= RUNNING_SUM);
        const int last_lane = complete ? __ffs(complete) - 1 : WARP - 1;
        before += __shfl_sync(ALL_LANES, warp_running_sum(word), last_lane);
        if (complete) break;
    }
    if (lane() == 0) chain[tile] = RUNNING_SUM | ((before + tile_sum) & SUM_MASK);
    return before;
}

// Called by the whole block. The sum of `value` over all earlier threads and tiles, modulo 2**62.
__device__ __forceinline__ u64 sum_before(u64 value, u64* chain, i64 tile) {
    __shared__ u64 warp_sums[THREADS / WARP];
    __shared__ u64 earlier_tiles;
    const int warp = threadIdx.x / WARP;
    const u64 running = warp_running_sum(value);
    if (lane() == WARP - 1) warp_sums[warp] = running;
    __syncthreads();
    u64 earlier_warps = 0, tile_sum = 0;
#pragma unroll
    for (int other = 0; other < THREADS / WARP; ++other) {
        if (other == warp) earlier_warps = tile_sum;
        tile_sum += warp_sums[other];
    }
    if (warp == 0) {
        const u64 before = look_back(chain, tile, tile_sum);
        if (lane() == 0) earlier_tiles = before;
    }
    __syncthreads();
    return (earlier_tiles + earlier_warps + running - value) & SUM_MASK;
}

// The signed number that a sum modulo 2**62 stands for.
__device__ __forceinline__ i64 unwrap(u64 sum) { return (i64)(sum << 2) >> 2; }
