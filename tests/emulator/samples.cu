// Small kernels that exercise the emulator. `Bug` plants one fault at a time.
typedef long long i64;
typedef unsigned long long u64;

enum class Bug { none, no_barrier, no_wait, no_ticket, global_overrun, static_overrun, dynamic_overrun, split_barrier,
                 early_return, split_warp };

constexpr unsigned all_lanes = 0xffffffff;
constexpr int tile = 128;

template <Bug bug, class T> __device__ __forceinline__ T block_scan(T value) {
    __shared__ T warp_totals[tile / 32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (int step = 1; step < 32; step *= 2) {
        if (bug == Bug::split_warp && lane < step) continue;
        T lower = __shfl_up_sync(all_lanes, value, step);
        if (lane >= step) value += lower;
    }
    if (lane == 31) warp_totals[warp + (bug == Bug::static_overrun)] = value;
    if (bug != Bug::no_barrier) __syncthreads();
    for (int earlier = 0; earlier < warp; ++earlier) value += warp_totals[earlier];
    return value;
}

// A single-pass inclusive scan. A tile's word holds its running total, shifted, and a ready bit.
template <Bug bug>
__global__ void __launch_bounds__(tile)
    scan(const int* __restrict__ values, i64* sums, volatile u64* totals, unsigned* ticket, i64 n) {
    __shared__ unsigned index;
    __shared__ i64 before;
    if (threadIdx.x == 0) index = bug == Bug::no_ticket ? blockIdx.x : atomicAdd(ticket, 1);
    __syncthreads();
    i64 i = i64(index) * tile + threadIdx.x;
    i64 sum = block_scan<bug>(i64(i < n ? values[i] : 0));
    if (bug == Bug::early_return && i >= n) return;
    if (threadIdx.x == tile - 1) {
        u64 word = index ? totals[index - 1] : 1;
        while (bug != Bug::no_wait && !(word & 1)) {
            __nanosleep(20);
            word = totals[index - 1];
        }
        before = word >> 1;
        totals[index] = (before + sum) << 1 | 1;
        if (bug == Bug::split_barrier) __syncthreads();
    }
    __syncthreads();
    if (i < n + (bug == Bug::global_overrun)) sums[i] = before + sum;
}

template <Bug bug> __global__ void histogram(const unsigned char* keys, int n, int n_bins, u64* counts) {
    extern __shared__ unsigned bins[];
    for (int bin = threadIdx.x; bin < n_bins + (bug == Bug::dynamic_overrun); bin += blockDim.x) bins[bin] = 0;
    if (bug != Bug::no_barrier) __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&bins[keys[i]], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < n_bins; bin += blockDim.x) atomicAdd(&counts[bin], u64(bins[bin]));
}

// One row of `out` for each operation, in one warp.
__global__ void warp_operations(const double* values, double* out) {
    __shared__ double staged[32];
    int lane = threadIdx.x;
    double value = staged[lane] = values[lane];
    __syncwarp();
    double results[] = {
        staged[31 - lane],
        __shfl_sync(all_lanes, value, 5),
        __shfl_up_sync(all_lanes, value, 3),
        __shfl_down_sync(all_lanes, value, 3, 16),
        __shfl_xor_sync(all_lanes, value, 9),
        double(__ballot_sync(all_lanes, value > 0)),
        double(__all_sync(all_lanes, value > 0) + 2 * __any_sync(all_lanes, value > 0)),
        double(__match_any_sync(all_lanes, lane / 8)),
        double(__popc(lane) + 10 * __ffs(lane) + 100 * __clz(lane)),
        double(__double2ll_rn(value)),
    };
    for (int row = 0; row < 10; ++row) out[row * 32 + lane] = results[row];
}

__global__ void arrival_order(int* order, int* count) {
    order[atomicAdd(count, 1)] = blockIdx.x * blockDim.x + threadIdx.x;
}

__global__ void echo(double* out, bool a, short b, unsigned c, i64 d, float e, double f, const int* optional) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = optional ? *optional : -1;
}

template <class T> __global__ void is_positive(const T* values, bool* out) {
    out[threadIdx.x] = values[threadIdx.x] > 0;
}

struct Span { int* values; i64 count; };

__global__ void fill_span(Span span) {
    if (threadIdx.x < span.count) span.values[threadIdx.x] = threadIdx.x + 1;
}
