// Stable partitions in one pass. `chains` is a ticket counter, and then [column][tile].
#include "lookback.cuh"

constexpr int RIGHT_SHIFT = 31;  // one prefix sum counts left cells in its low bits and right cells above

struct Destination {
    const int* target;  // [line][slot]
    Cell* cells;        // [column][slot]
    int n_slots, first, middle;
};

// See FitPasses.partition.
__global__ void __launch_bounds__(THREADS)
    partition(const Cell* cells, i64 n_columns, i64 n_slots, Destination to, u64* chains) {
    const Job job(take_ticket(chains), n_columns);
    // A column's tiles run through its cells once for each line of the target.
    const unsigned n_tiles = gridDim.x / (unsigned)n_columns, tiles_a_line = ((unsigned)n_slots + TILE - 1) / TILE;
    const unsigned first = first_striped<ITEMS>(job.tile % tiles_a_line);
    const int* const target = to.target + job.tile / tiles_a_line * n_slots;
    const Cell* const own = cells + job.line * n_slots + first;
    const int n_ahead = (unsigned)n_slots - first;
    Cell cell[ITEMS];
    int slot[ITEMS];
    if (n_ahead > (ITEMS - 1) * WARP) {
        FOR_ITEMS(i) cell[i] = own[i * WARP];
        FOR_ITEMS(i) slot[i] = target[cell[i].slot];
    } else {
        FOR_ITEMS(i) cell[i] = i * WARP < n_ahead ? own[i * WARP] : Cell{};
        FOR_ITEMS(i) slot[i] = i * WARP < n_ahead ? target[cell[i].slot] : -1;
    }

    unsigned place[ITEMS], n_left = 0, n_right = 0;  // among the warp's cells of the same side
    FOR_ITEMS(i) {
        const bool goes_right = slot[i] >= to.middle;
        const unsigned lefts = __ballot_sync(ALL_LANES, (unsigned)slot[i] < to.middle);
        const unsigned rights = __ballot_sync(ALL_LANES, goes_right);
        place[i] = (goes_right ? n_right : n_left) + __popc((goes_right ? rights : lefts) & earlier_lanes());
        n_left += __popc(lefts);
        n_right += __popc(rights);
    }
    const u64 counts = (u64)n_right << RIGHT_SHIFT | n_left;
    const u64 before = sum_before_warp(counts, chains + 1 + job.line * n_tiles, job.tile);
    const unsigned left_start = to.first + (before & ((1u << RIGHT_SHIFT) - 1));
    const unsigned right_start = to.middle + (before >> RIGHT_SHIFT);
    Cell* const out = to.cells + (i64)job.line * to.n_slots;
    FOR_ITEMS(i) {
        const unsigned position = (slot[i] >= to.middle ? right_start : left_start) + place[i];
        if (slot[i] >= 0) out[position] = {(unsigned)slot[i], cell[i].ordinal};
    }
}

// The positions where a mask holds.
__global__ void __launch_bounds__(THREADS)
    select_positions(const bool* mask, i64 length, i64* out, u64* chains) {
    const unsigned tile = take_ticket(chains);
    const i64 first = (i64)tile * TILE + first_striped<ITEMS>(0);
    const int n_ahead = min(length - first, (i64)TILE);
    bool holds[ITEMS];
    FOR_ITEMS(i) holds[i] = i * WARP < n_ahead && mask[first + i * WARP];
    unsigned place[ITEMS], count = 0;
    FOR_ITEMS(i) {
        const unsigned hits = __ballot_sync(ALL_LANES, holds[i]);
        place[i] = count + __popc(hits & earlier_lanes());
        count += __popc(hits);
    }
    out += sum_before_warp(count, chains + 1, tile);
    FOR_ITEMS(i)
        if (holds[i]) out[place[i]] = first + i * WARP;
}
