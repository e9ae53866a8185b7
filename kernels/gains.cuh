// What the scan needs of an objective: see gputree/backends/gains.py.
#include "common.cuh"

constexpr double NO_GAIN = -1.0;

// One channel of a candidate: its sum over the left rows, and over all the rows that are divided.
struct Sides {
    i64 left, whole;

    __device__ i64 right() const { return whole - left; }
    __device__ bool both_reach(i64 least) const { return left >= least && right() >= least; }
};

// The same in float32, which workstation cards compute 64 times as fast. Each is within 4u of its integer,
// where u is 2**-24 of the value: the most that one float32 operation errs by. A fast division errs by 4u.
struct RoughSides {
    float left, right, whole;
};

__device__ __forceinline__ float rough(int x) { return x; }
// Those cards also convert from 64 bits slowly, so this converts two halves, of which the low one is signed.
__device__ __forceinline__ float rough(i64 x) {
    return fmaf((int)((x + (1LL << 31)) >> 32), 0x1p32f, (int)x);
}

// 64u: over twice the error of any formula's estimate, as a share of the terms that it subtracts.
constexpr float SLACK = 0x1p-18f;

// Floats between which a candidate's float64 gain is sure to lie.
struct Bounds {
    float low, high;
};

// The node of a candidate, and its offset in one output's line of an [output][node] array.
struct At {
    int node;
    i64 entry;
};

// A formula over one sum for each output. It defines of_output(sum, weight), and may redefine the rest.
struct SumGain {
    const double* output_factors;  // [output][node], or null

    static constexpr bool BY_CLASS = false;
    static constexpr int N_TERMS = 1;
    // Whether it defines bounds(sum, weight) for a single output, from RoughSides.
    static constexpr bool HAS_BOUNDS = false;
    // Whether a node's weight is sure to be under 2**31.
    static constexpr bool HAS_SMALL_WEIGHTS = false;
    // Running sums are exact modulo 2**62. Terms that may pass 2**61 but are never negative keep those bits.
    static constexpr i64 TERM_MASK = -1;
    __device__ bool allows(Sides sum) const { return true; }
    // The candidate's gain, or NO_GAIN, from the total over the outputs.
    __device__ double finish(double total, Sides weight) const { return total > 0 ? total : 0.0; }
};

template <int N>
struct Terms {
    i64 of[N];
};

// A formula over sums of N_TERMS terms, to which each class adds. It defines class_terms(at, label, weight)
// and of_output(at, weight, terms, whole), where `whole` holds the terms of the undivided rows.
struct ClassGain {
    static constexpr bool BY_CLASS = true;
    // Whether it defines bounds(weight, terms, whole) for a single output, in float32.
    static constexpr bool HAS_BOUNDS = false;
    static constexpr bool HAS_SMALL_WEIGHTS = false;
    static constexpr i64 TERM_MASK = -1;
    __device__ double finish(double total, Sides weight) const { return total > 0 ? total : 0.0; }
};

// What both sides of a candidate must satisfy. Any of the arrays may be null.
struct Limits {
    int min_rows;
    const i64* min_weight;          // [node]
    const double* value_range;      // [lower or upper][node]
    const signed char* directions;  // [line][node]

    // Whether the values of the two sides respect this line's monotonic constraint.
    __device__ bool allow_values(Sides sum, Sides weight, const Segments& nodes, int line, int node) const {
        const int direction = directions[nodes.entry(line, node)];
        const double lower = value_range[node], upper = value_range[nodes.entry(1, node)];
        const double left = (double)sum.left / (double)weight.left,
                     right = (double)sum.right() / (double)weight.right();
        const bool inside = left >= lower && left <= upper && right >= lower && right <= upper;
        return direction == 0 || (inside && (right - left) * direction >= 0);
    }
};

// See log in gputree/portable_math.py.
__device__ __forceinline__ double portable_log(double x) {
    const i64 bits = __double_as_longlong(x);
    const i64 exponent = (bits - 0x3FE6A09E667F3BCDLL) >> 52;
    const double mantissa = __longlong_as_double(bits - exponent * (1LL << 52));
    const double ratio = (mantissa - 1.0) / (mantissa + 1.0);
    const double square = ratio * ratio;
    double series = square * (2.0 / 17);
#pragma unroll
    for (int odd = 15; odd > 1; odd -= 2) series = (series + 2.0 / odd) * square;
    return (series + 2.0) * ratio + (double)exponent * 0.6931471805599453;
}
