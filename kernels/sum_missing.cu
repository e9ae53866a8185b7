// The channels of each (line, node)'s missing rows, which a scan needs before it meets them.
#include "channels.cuh"
#include "reduce.cuh"

// Adds to missing[line][channel][node].
__global__ void __launch_bounds__(THREADS, 3)
    sum_missing(SortedColumns columns, Segments nodes, Channels rows, i64* missing) {
    const Job job(blockIdx.x, columns.n_lines);
    const unsigned first = first_striped<ITEMS>(job.tile);
    missing += nodes.entry(job.line, 0) * rows.count();
    __shared__ int slots[TILE];  // -1 unless the cell's value is missing
    const auto slot_at = [&](unsigned position) -> int& { return slots[position % TILE]; };
    bool any_missing = false;
    FOR_ITEMS(i) {
        const unsigned position = first + i * WARP;
        const Cell cell = *columns.at(nodes, job.line, nodes.clamp(position));
        const bool is_missing = position < nodes.n_slots && cell.ordinal == MISSING_ORDINAL;
        slot_at(position) = is_missing ? (int)cell.slot : -1;
        any_missing |= is_missing;
    }
    __syncwarp();
    if (!__any_sync(ALL_LANES, any_missing)) return;

    for (int channel = 0; channel < rows.class_channel(0, 0); ++channel) {
        const i64* const summands = rows.summands(channel);
        const auto value = [&](unsigned position) -> i64 {
            const int slot = slot_at(position);
            return slot < 0 ? 0 : summands ? summands[slot] : 1;
        };
        const auto add = [&](int node, i64 sum) { Sum::commit(missing + nodes.entry(channel, node), sum); };
        reduce_by_node<Sum>(nodes, job.tile, value, add);
    }
    for (int output = 0; output < rows.n_outputs; ++output) {
        for (int i = 0; i < ITEMS; ++i) {
            const int slot = slot_at(first + i * WARP), node = nodes.node_at(first + i * WARP);
            const i64 entry =
                slot < 0 ? -1 : nodes.entry(rows.class_channel(output, rows.label(output, slot)), node);
            const Peers peers(entry);
            const i64 weight = peers.sum_through<i64>(slot < 0 ? 0 : rows.weight(slot));
            if (slot >= 0 && peers.is_last()) Sum::commit(missing + entry, weight);
        }
    }
}
