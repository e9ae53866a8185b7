// The best gain of each node, with few gains computed in float64.
//
// Each cut comes with float32 bounds on its gain. A node's floor is the greatest lower bound of its cuts in
// the tile. A cut whose upper bound is under the floor is beaten for sure, so only the others are computed.
#include "gains.cuh"
#include "reduce.cuh"
#include "running.cuh"

template <int ITEMS>
struct Screen {
    int*
        floors;  // shared, [node - first_node]: floats that are never negative, and so order as their bits do
    i64* best;   // [node]: the bits of gains, from NO_GAIN up
    int first_node;

    __device__ Screen(const Segments& nodes, unsigned tile, int* floors, double* gains)
        : floors(floors), best((i64*)gains), first_node(nodes.node_of[tile * THREADS * ITEMS]) {}

    // Called by the whole block, at least one barrier before keep_best.
    __device__ void clear(const Segments& nodes, unsigned tile) const {
        const int n_nodes = nodes.node_at((tile + 1) * THREADS * ITEMS - 1) - first_node + 1;
#pragma unroll 1
        for (int i = threadIdx.x; i < n_nodes; i += THREADS) {
            // Earlier tiles may have raised the first node's floor. Rounding never takes it past an upper
            // bound.
            const float found = i ? 0 : (float)*(volatile double*)(best + first_node);
            floors[i] = __float_as_int(fmaxf(found, 0));
        }
    }

    // Called by the whole block. A cut that is not allowed has negative bounds.
    template <typename GainOf>
    __device__ void keep_best(const Stretch<ITEMS>& own, const Bounds (&bounds)[ITEMS],
                              GainOf gain_of) const {
        int* const own_floors = floors + (own.first_node - first_node);
        int* floor = own_floors;
        float low = 0, highest = -1;
        const auto raise = [&] {
            if (__float_as_int(low) > *(volatile int*)floor) atomicMax(floor, __float_as_int(low));
        };
        FOR_ITEMS(i) {
            if (own.starts_node(i)) raise(), ++floor, low = 0;
            low = fmaxf(low, bounds[i].low), highest = fmaxf(highest, bounds[i].high);
        }
        raise();
        __syncthreads();
        if (floor == own_floors && highest < __int_as_float(*floor)) return;

        unsigned unbeaten = 0;
        floor = own_floors;
        FOR_ITEMS(i) {
            if (own.starts_node(i)) ++floor;
            if (bounds[i].high >= __int_as_float(*floor)) unbeaten |= 1u << i;
        }
        // The lanes take their first such cuts together, then their second, so a warp makes few turns.
        for (; unbeaten; unbeaten &= unbeaten - 1) {
            const int item = __ffs(unbeaten) - 1, node = own.node(item);
            Max::commit(best + node, __double_as_longlong(gain_of(item, node)));
        }
    }
};
