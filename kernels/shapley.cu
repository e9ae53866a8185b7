// Shapley values: a thread takes one row through the forks of one tree and one output, depth first.
// gputree/model/attributions.py has the formulas, and backends/cpu/shapley the same operations.
//
// The path does not depend on the row, so a warp's threads stay together and read each node once.
#include "router.cuh"

// See Game and Nodes in gputree/model/attributions.py.
struct Game {
    const i64* depths;
    const i64* parents;
    const i64* earlier;
    const double* left_shares;
    const double* covers;
    const i64* lines;
    const double* values;  // [output][node], NaN at a fork
    const double* points;
    const double* weights;
    i64 n_points, width;
};

// What the threads note of the splits above them. Depth has no limit, so this is in global memory.
struct Stacks {
    signed char* sides;  // [depth][thread]
    double* numbers;     // [depth][point][Noted][thread]
    i64 n_threads;
};

enum Side { LEFT, RIGHT, STRAYED };
enum Noted { REACH, LEFT_CHANCE, LEFT_WORTH, RIGHT_WORTH, N_NOTED };

template <typename Real>
struct Tour {
    const Matrix<Real>& X;
    const Router& router;
    const Game& game;
    const Stacks& stacks;
    i64 row, output;

    __device__ double value(i64 node) const { return game.values[output * router.n_nodes + node]; }
    __device__ bool is_fork(i64 node) const { return isnan(value(node)); }
    __device__ i64 child(i64 node, int side) const { return router.children[2 * node + side]; }
    __device__ int side_towards(i64 above, i64 node) const { return node >= child(above, RIGHT); }
    __device__ signed char& side(i64 depth) const {
        return stacks.sides[depth * stacks.n_threads + global_thread()];
    }
    __device__ double& noted(i64 depth, i64 point, int what) const {
        const i64 line = (depth * game.n_points + point) * N_NOTED + what;
        return stacks.numbers[line * stacks.n_threads + global_thread()];
    }
    __device__ double pull(i64 node, int taken) const {
        return taken == STRAYED ? 0.0 : (taken == LEFT ? 1.0 : 0.0) - game.left_shares[node];
    }

    // On the way down: the row's side, the chance of coming here, and that of going on to the left.
    __device__ void enter(i64 node) const {
        const i64 depth = game.depths[node], earlier = game.earlier[node];
        const bool has_strayed = earlier >= 0 && side(game.depths[earlier]) != side_towards(earlier, node);
        const int taken = has_strayed ? STRAYED : router.goes_left(X, row, node) ? LEFT : RIGHT;
        side(depth) = taken;
        const bool is_right = depth && side_towards(game.parents[node], node);
        const double own_pull = pull(node, taken), share = game.left_shares[node], cover = game.covers[node];
        for (i64 point = 0; point < game.n_points; ++point) {
            double reach = 1.0;
            if (depth) {
                const double above = noted(depth - 1, point, REACH);
                const double to_left = above * noted(depth - 1, point, LEFT_CHANCE);
                reach = is_right ? above - to_left : to_left;
            }
            const double t = game.points[point], inverse = 1.0 / (t + cover * (1.0 - t));
            noted(depth, point, REACH) = reach;
            noted(depth, point, LEFT_CHANCE) = t * inverse * own_pull + share;
        }
    }

    // On the way up: hand the split's worth to its parent, and return its term.
    __device__ i64 leave(i64 node) const {
        const i64 depth = game.depths[node], left = child(node, LEFT), right = child(node, RIGHT);
        const double left_value = value(left), right_value = value(right), cover = game.covers[node];
        const int own_worth = depth && side_towards(game.parents[node], node) ? RIGHT_WORTH : LEFT_WORTH;
        double total = 0.0;
        for (i64 point = 0; point < game.n_points; ++point) {
            const double right_worth = isnan(right_value) ? noted(depth, point, RIGHT_WORTH) : right_value;
            const double left_worth = isnan(left_value) ? noted(depth, point, LEFT_WORTH) : left_value;
            const double gap = left_worth - right_worth;
            const double worth = right_worth + noted(depth, point, LEFT_CHANCE) * gap;
            if (depth) noted(depth - 1, point, own_worth) = worth;
            const double t = game.points[point], inverse = 1.0 / (t + cover * (1.0 - t));
            const double slope = game.weights[point] * cover * inverse * inverse;
            total += gap * (noted(depth, point, REACH) * slope);
        }
        return __double2ll_rn(total * pull(node, side(depth)));
    }

    // `sums` is [line][output][row].
    __device__ void add_terms(i64 root, i64* sums) const {
        i64 node = is_fork(root) ? root : -1, last = -1;
        while (node >= 0) {
            const i64 left = child(node, LEFT), right = child(node, RIGHT);
            if (last < node) enter(node);  // a parent's number is lower than its children's
            const i64 next = last < left && is_fork(left)     ? left
                             : last < right && is_fork(right) ? right
                                                              : game.parents[node];
            if (next < node) {
                i64* sum = sums + (game.lines[node] * game.width + output) * X.n_rows + row;
                if (const i64 term = leave(node)) atomicAdd((u64*)sum, (u64)term);
            }
            last = node;
            node = next;
        }
    }
};

template <typename Real>
__global__ void __launch_bounds__(THREADS)
    shapley(Matrix<Real> X, Router router, Game game, Stacks stacks, i64* sums) {
    if (global_thread() >= stacks.n_threads) return;
    for (i64 job = global_thread(); job < X.n_rows * game.width * router.n_roots; job += stacks.n_threads) {
        const i64 part = job / X.n_rows;
        const Tour<Real> tour{X, router, game, stacks, job % X.n_rows, part % game.width};
        tour.add_terms(router.roots[part / game.width], sums);
    }
}
