// Prediction: a thread walks a row down the trees. See rules.py and router.py in gputree/model.
#include "matrix.cuh"

struct Router {
    const i64* children;      // [node][side]
    const i64* feature;       // [rank][node]
    const double* threshold;  // [rank][node]
    const bool* flipped;      // [rank][node]
    const bool* missing_left;
    const i64* category_keys;
    const bool* category_left;
    const i64* roots;
    i64 n_nodes, n_rules, n_keys, n_roots;

    // The index of a key in category_keys, or -1.
    __device__ i64 find_key(i64 key) const {
        i64 low = 0, high = n_keys;
        while (low < high) {
            const i64 middle = (low + high) / 2;
            if (category_keys[middle] < key)
                low = middle + 1;
            else
                high = middle;
        }
        return low < n_keys && category_keys[low] == key ? low : -1;
    }

    template <typename Real>
    __device__ bool goes_left(const Matrix<Real>& X, i64 row, i64 node) const {
        for (i64 rank = 0; rank < n_rules; ++rank) {
            const i64 rule = rank * n_nodes + node;
            if (feature[rule] < 0) continue;
            const double x = X.at(row, feature[rule]);
            if (isnan(x)) continue;
            if (!isnan(threshold[rule])) return (x <= threshold[rule]) != (rank > 0 && flipped[rule]);
            const i64 listed = find_key((node * n_rules + rank) << 32 | (i64)x);
            if (listed >= 0) return category_left[listed];
        }
        return missing_left[node];
    }

    template <typename Real>
    __device__ i64 leaf(const Matrix<Real>& X, i64 row, i64 node) const {
        while (feature[node] >= 0) node = children[2 * node + !goes_left(X, row, node)];
        return node;
    }
};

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
