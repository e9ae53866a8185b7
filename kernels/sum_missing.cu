// The channels of each (column, node)'s missing rows, which a scan needs before it meets them.
#include "channels.cuh"
#include "reduce.cuh"

// Adds to missing[column][channel][node].
__global__ void __launch_bounds__(THREADS) sum_missing(SortedColumns columns, Channels rows, i64* missing) {
    const i64 column = blockIdx.x % columns.n_columns, first = first_item(blockIdx.x / columns.n_columns);
    const i64 n_slots = rows.n_slots;
    int slot[ITEMS], node[ITEMS];
    bool any_missing = false;
    FOR_ITEMS(i) {
        const i64 cell = first + i < n_slots ? columns.cells[column * n_slots + first + i] : 0;
        slot[i] = ordinal_of(cell) == MISSING_ORDINAL ? slot_of(cell) : -1;
        any_missing |= slot[i] >= 0;
    }
    if (!__any_sync(ALL_LANES, any_missing)) return;
    load_nodes(node, columns.node_of, first, n_slots);
    for (int channel = 0; channel < rows.count(); ++channel) {
        i64 amount[ITEMS];
        FOR_ITEMS(i) amount[i] = slot[i] < 0 ? 0 : rows.value(channel, slot[i]);
        reduce_by_node<Sum>(node, amount, missing + (column * rows.count() + channel) * columns.n_nodes);
    }
}
