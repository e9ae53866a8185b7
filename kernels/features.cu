// Passes that read the feature matrix.
#include "matrix.cuh"

// A float's bits, as an integer of the same order: both zeros alike, and every NaN the largest.
template <typename Key>
__device__ __forceinline__ Key ordered_key(Key bits, Key infinity, Key largest) {
    const Key magnitude = bits & largest;
    return magnitude > infinity ? largest : bits < 0 ? -magnitude : magnitude;
}

__device__ __forceinline__ int sort_key(float x) {
    return ordered_key((int)__float_as_uint(x), 0x7f800000, MISSING_ORDINAL);
}
__device__ __forceinline__ i64 sort_key(double x) {
    return ordered_key(__double_as_longlong(x), 0x7ffLL << 52, I64_MAX);
}

// keys[column][row]. Neighbouring blocks take the same rows, so a row-major matrix is fetched only once.
template <typename Real, typename Key>
__global__ void __launch_bounds__(THREADS)
    sort_keys(Matrix<Real> X, const i64* features, i64 n_columns, Key* keys) {
    const i64 column = blockIdx.x % n_columns, row = blockIdx.x / n_columns * THREADS + threadIdx.x;
    if (row < X.n_rows) keys[column * X.n_rows + row] = sort_key(X.raw(row, features[column]));
}

// out[line][slot] = X[rows[slot], feature], where features holds one for each line or one for each result.
template <typename Real>
__global__ void __launch_bounds__(THREADS)
    gather_values(Matrix<Real> X, const i64* rows, i64 n_slots, const i64* features, bool per_slot,
                  i64 n_results, double* out) {
    const i64 index = global_thread();
    if (index < n_results)
        out[index] = X.at(rows[index % n_slots], features[per_slot ? index : index / n_slots]);
}
