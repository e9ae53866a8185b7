// The side that a row takes at a node. See rules.py and router.py in gputree/model.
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
