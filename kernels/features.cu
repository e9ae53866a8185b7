// Passes that read the feature matrix.
#include "matrix.cuh"
#include "reduce.cuh"

// A float's bits, as an integer of the same order: both zeros alike, and every NaN the largest.
template <typename Key>
__device__ __forceinline__ Key ordered_key(Key bits, Key infinity, Key largest) {
    const Key magnitude = bits & largest;
    return magnitude > infinity ? largest : bits < 0 ? -magnitude : magnitude;
}

// A float32's key is its ordinal, so it makes a whole cell. A float64's takes all the bits.
__device__ __forceinline__ i64 sort_key(float x, unsigned row) {
    return ordered_key((int)__float_as_uint(x), 0x7f800000, MISSING_ORDINAL) * (1LL << 32) + row;
}
__device__ __forceinline__ i64 sort_key(double x, unsigned) {
    return ordered_key(__double_as_longlong(x), 0x7ffLL << 52, I64_MAX);
}

// keys[column][row]. Neighbouring blocks take the same rows, so a row-major matrix is fetched only once.
template <typename Real>
__global__ void __launch_bounds__(THREADS)
    sort_keys(Matrix<Real> X, const i64* features, i64 n_columns, i64* keys) {
    const Job job(blockIdx.x, (n_columns + KEY_COLUMNS - 1) / KEY_COLUMNS);
    const i64 row = job.tile * THREADS + threadIdx.x, first = (i64)job.line * KEY_COLUMNS;
    if (row >= X.n_rows) return;
    Real x[KEY_COLUMNS];
    FOR_EACH(i, KEY_COLUMNS) x[i] = X.raw(row, features[min(first + i, n_columns - 1)]);
    FOR_EACH(i, KEY_COLUMNS)
    if (first + i < n_columns) keys[(first + i) * X.n_rows + row] = sort_key(x[i], row);
}

// Sets found[NaN or infinite][column]. It reads X in the order of its memory.
template <typename Real>
__global__ void __launch_bounds__(THREADS) find_non_finite(Matrix<Real> X, i64 n_columns, i64* found) {
    const i64 first = (i64)blockIdx.x * TILE + first_striped<ITEMS>(0), size = X.n_rows * n_columns;
    Real x[ITEMS];
    FOR_ITEMS(i) x[i] = first + i * WARP < size ? X.data[first + i * WARP] : 0;
    FOR_ITEMS(i) {
        if (isfinite(x[i])) continue;
        const i64 index = first + i * WARP,
                  column = X.row_step == n_columns ? index % n_columns : index / X.n_rows;
        Max::commit(found + !isnan(x[i]) * n_columns + column, 1);
    }
}

// out[line][slot] = X[rows[slot], feature], where features holds one for each line or one for each result.
template <typename Real>
__global__ void __launch_bounds__(THREADS)
    gather_values(Matrix<Real> X, const i64* rows, i64 n_slots, const i64* features, bool per_slot,
                  i64 n_lines, double* out) {
    const Job job(blockIdx.x, n_lines);
    const i64 slot = (i64)job.tile * THREADS + threadIdx.x, index = job.line * n_slots + slot;
    if (slot < n_slots) out[index] = X.at(rows[slot], features[per_slot ? index : job.line]);
}
