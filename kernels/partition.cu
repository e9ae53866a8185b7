// Stable partitions in one pass.
#include "lookback.cuh"

constexpr int RIGHT_SHIFT = 31;  // one prefix sum counts left cells in its low bits and right cells above

struct Destination {
    const int* target;  // [slot]
    i64* cells;         // [column][slot]
    i64 n_slots, first, middle;
};

// See FitPasses.partition. Lanes take neighbouring cells, so that reads and writes are both coalesced.
__global__ void __launch_bounds__(THREADS)
    partition(const i64* cells, i64 n_columns, i64 n_slots, Destination to, Chains chains) {
    const i64 job = take_ticket(chains), column = job % n_columns, tile = job / n_columns;
    const i64 n_tiles = (n_slots + TILE - 1) / TILE, own_first = first_item(tile) - lane() * (ITEMS - 1);
    const unsigned earlier_lanes = (1u << lane()) - 1;
    int ordinal[ITEMS], slot[ITEMS];
    FOR_ITEMS(i) {
        const i64 position = own_first + i * WARP;
        const i64 cell = cells[column * n_slots + min(position, n_slots - 1)];
        ordinal[i] = ordinal_of(cell);
        slot[i] = position < n_slots ? to.target[slot_of(cell)] : -1;
    }
    int place[ITEMS], n_left = 0, n_right = 0;  // within the warp's cells of the same side
    FOR_ITEMS(i) {
        const unsigned lefts = __ballot_sync(ALL_LANES, slot[i] >= 0 && slot[i] < to.middle);
        const unsigned rights = __ballot_sync(ALL_LANES, slot[i] >= to.middle);
        place[i] = slot[i] < to.middle ? n_left + __popc(lefts & earlier_lanes)
                                       : n_right + __popc(rights & earlier_lanes);
        n_left += __popc(lefts);
        n_right += __popc(rights);
    }
    const u64 counts = lane() == WARP - 1 ? (u64)n_right << RIGHT_SHIFT | n_left : 0;
    const u64 before = sum_before(counts, chains.words + column * n_tiles, tile);
    const i64 left_start = to.first + (before & ((1ULL << RIGHT_SHIFT) - 1)),
              right_start = to.middle + (before >> RIGHT_SHIFT);
    FOR_ITEMS(i) {
        if (slot[i] < 0) continue;
        to.cells[column * to.n_slots + (slot[i] < to.middle ? left_start : right_start) + place[i]] =
            make_cell(ordinal[i], slot[i]);
    }
}

// The positions where a mask holds.
__global__ void __launch_bounds__(THREADS)
    select_positions(const bool* mask, i64 length, i64* out, Chains chains) {
    const i64 tile = take_ticket(chains), first = first_item(tile);
    unsigned holds = 0;
    FOR_ITEMS(i)
        if (first + i < length && mask[first + i]) holds |= 1u << i;
    u64 place = sum_before(__popc(holds), chains.words, tile);
    FOR_ITEMS(i)
        if (holds >> i & 1) out[place++] = first + i;
}
