// Reading the feature matrix. CuPy compiles float32 arithmetic to flush denormals, so this works on the bits.
#include "common.cuh"

__device__ __forceinline__ double widen(double x) { return x; }

__device__ __forceinline__ double widen(float x) {
    const unsigned bits = __float_as_uint(x);
    if (bits & 0x7f800000u) return (double)x;
    const double magnitude = (double)(bits & 0x007fffffu) * 0x1p-149;
    return bits >> 31 ? -magnitude : magnitude;
}

template <typename Real>
struct Matrix {
    const Real* data;
    const i64* keys;        // of a sparse matrix: see gputree/data/sparse_matrix.py
    const i64* row_starts;  // null if the matrix is dense
    i64 n_rows, row_step, column_step;

    __device__ Real raw(i64 row, i64 column) const {
        const i64 key = row * row_step + column * column_step;
        if (!row_starts) return data[key];
        for (i64 low = row_starts[row], high = row_starts[row + 1]; low < high;) {
            const i64 middle = (low + high) / 2, found = keys[middle];
            if (found == key) return data[middle];
            if (found < key)
                low = middle + 1;
            else
                high = middle;
        }
        return 0;
    }
    __device__ double at(i64 row, i64 column) const { return widen(raw(row, column)); }
};
