// Prediction: a thread walks a row down the trees. See Rules and Router in gputree/backends/routing.py.
#include "matrix.cuh"

struct Router {
    const i64* children;      // [node][side]
    const i64* feature;       // [rank][node]
    const double* threshold;  // [rank][node]
    const bool* flipped;      // [rank][node]
    const bool* missing_left;
    const i64* level_keys;
    const bool* level_left;
    i64 n_nodes, n_ranks, n_levels;

    // The index of a key in level_keys, or -1.
    __device__ i64 find_level(i64 key) const {
        i64 low = 0, high = n_levels;
        while (low < high) {
            const i64 middle = (low + high) / 2;
            if (level_keys[middle] < key)
                low = middle + 1;
            else
                high = middle;
        }
        return low < n_levels && level_keys[low] == key ? low : -1;
    }

    template <typename Real>
    __device__ bool goes_left(const Matrix<Real>& X, i64 row, i64 node) const {
        for (i64 rank = 0; rank < n_ranks; ++rank) {
            const i64 rule = rank * n_nodes + node;
            if (feature[rule] < 0) continue;
            const double x = X.at(row, feature[rule]);
            if (isnan(x)) continue;
            if (!isnan(threshold[rule])) return (x <= threshold[rule]) != (rank > 0 && flipped[rule]);
            const i64 level = find_level((node * n_ranks + rank) << 32 | (i64)x);
            if (level >= 0) return level_left[level];
        }
        return missing_left[node];
    }

    template <typename Real>
    __device__ i64 leaf(const Matrix<Real>& X, i64 row, i64 node) const {
        while (feature[node] >= 0) node = children[2 * node + !goes_left(X, row, node)];
        return node;
    }
};

// Writes leaves[row][root], or else adds the leaves' values to sums[row], in the order of the roots.
// The roots take turns over n_parts parts of a row of the result, and a thread takes one part of one row.
template <typename Real>
__global__ void __launch_bounds__(THREADS)
    traverse(const Real* data, i64 row_step, i64 column_step, i64 n_rows, const i64* children,
             const i64* feature, const double* threshold, const bool* flipped, const bool* missing_left,
             const i64* level_keys, const bool* level_left, i64 n_nodes, i64 n_ranks, i64 n_levels,
             const i64* roots, i64 n_roots, i64 n_parts, i64* leaves, const double* values, i64 width,
             double* sums) {
    const Matrix<Real> X = {data, row_step, column_step};
    const Router router = {children,   feature,    threshold, flipped, missing_left,
                           level_keys, level_left, n_nodes,   n_ranks, n_levels};
    const i64 row = global_thread() % n_rows, part = global_thread() / n_rows;
    if (part >= n_parts) return;
    for (i64 root = part; root < n_roots; root += n_parts) {
        const i64 leaf = router.leaf(X, row, roots[root]);
        if (leaves) leaves[row * n_roots + root] = leaf;
        for (i64 k = 0; k < width; ++k) sums[(row * n_parts + part) * width + k] += values[leaf * width + k];
    }
}
