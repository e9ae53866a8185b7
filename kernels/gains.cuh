// What the scan needs of an objective: see gputree/backends/gains.py.
#include "common.cuh"

constexpr double NO_GAIN = -1.0;

// One channel of a candidate: its sum over the left rows, and over all the rows that are divided.
struct Sides {
    i64 left, whole;

    __device__ i64 right() const { return whole - left; }
    __device__ bool both_reach(i64 least) const { return left >= least && right() >= least; }
};

// A formula over one sum for each output. It defines of_output(sum, weight), and may redefine the rest.
struct SumGain {
    const double* output_factors;  // [output][node], or null

    static constexpr bool BY_CLASS = false;
    __device__ bool allows(Sides sum) const { return true; }
    // The candidate's gain, or NO_GAIN, from the total over the outputs.
    __device__ double finish(double total, Sides weight) const { return total > 0 ? total : 0.0; }
};

// A formula over the classes' weights. It defines Terms, and no_terms(node, entry) for the output and node
// at this entry of an [output][node] array. The scan calls add on those for each class, and then gain.
struct ClassGain {
    static constexpr bool BY_CLASS = true;
    __device__ double finish(double total, Sides weight) const { return total > 0 ? total : 0.0; }
};

// What both sides of a candidate must satisfy. Any of the arrays may be null.
struct Limits {
    i64 min_rows;
    const i64* min_weight;          // [node]
    const double* value_range;      // [lower or upper][node]
    const signed char* directions;  // [column][node]

    // Whether the values of the two sides respect this column's monotonic constraint.
    __device__ bool allow_values(Sides sum, Sides weight, i64 column, int node, i64 n_nodes) const {
        const int direction = directions[column * n_nodes + node];
        const double lower = value_range[node], upper = value_range[n_nodes + node];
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
