// Prediction: a thread walks a row down the trees.
#include "router.cuh"

// Either the leaves, or the sums of their values in the order of the roots.
struct WalkResult {
    i64* leaves;           // [row][root], or null
    const double* values;  // [node][width]
    i64 width;
    double* sums;  // [row][part][width]
};

// The roots take turns over n_parts parts of a row of the result, and a thread takes one part of one row.
template <typename Real>
__global__ void __launch_bounds__(THREADS)
    traverse(Matrix<Real> X, Router router, i64 n_parts, WalkResult out) {
    const i64 row = global_thread() % X.n_rows, part = global_thread() / X.n_rows;
    if (part >= n_parts) return;
    for (i64 root = part; root < router.n_roots; root += n_parts) {
        const i64 leaf = router.leaf(X, row, router.roots[root]);
        if (out.leaves) out.leaves[row * router.n_roots + root] = leaf;
        for (i64 k = 0; k < out.width; ++k)
            out.sums[(row * n_parts + part) * out.width + k] += out.values[leaf * out.width + k];
    }
}

// See FitPasses.sides.
template <typename Real>
__global__ void __launch_bounds__(THREADS)
    find_sides(Matrix<Real> X, Router router, Segments nodes, const i64* rows, bool* goes_left) {
    const i64 slot = global_thread();
    if (slot < nodes.n_slots) goes_left[slot] = router.goes_left(X, rows[slot], nodes.node_of[slot]);
}
