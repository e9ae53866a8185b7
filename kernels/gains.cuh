// The gain formulas: the same operations in the same order as gputree/backends/gains.py, with no fused
// multiply-add, so that both give the same bits.
#include "common.cuh"

enum class Formula { quadratic, newton, poisson, agreement, gini, entropy };

__device__ constexpr bool by_class(Formula formula) {
    return formula == Formula::gini || formula == Formula::entropy;
}

constexpr double NO_GAIN = -1.0;
constexpr double ENTROPY_UNITS = 0x1p55;
constexpr double NEWTON_NOISE = 0x1p-40;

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

__device__ __forceinline__ double deviance(double ratio) {
    return portable_log(ratio) * ratio - (ratio - 1.0);
}

// A candidate's sum over its left rows, and over all the rows that it divides.
struct Division {
    i64 left, whole;

    __device__ i64 right() const { return whole - left; }
};

// One output's share of the gain. A quadratic gain still lacks quadratic_factor.
template <Formula FORMULA>
__device__ __forceinline__ double output_gain(Division sum, Division weight, double l2) {
    const double left = (double)weight.left, right = (double)weight.right(), total = (double)weight.whole;
    const double left_sum = (double)sum.left, right_sum = (double)sum.right(), whole_sum = (double)sum.whole;
    if constexpr (FORMULA == Formula::quadratic) {
        const double excess = left_sum - left * (whole_sum / total);
        return excess * excess;
    } else if constexpr (FORMULA == Formula::poisson) {
        const double mean = whole_sum / total;
        return (deviance(left_sum / (left * mean)) * left + deviance(right_sum / (right * mean)) * right) *
               mean;
    } else if constexpr (FORMULA == Formula::newton) {
        const double children = left_sum * left_sum / (left + l2) + right_sum * right_sum / (right + l2);
        return children - whole_sum * whole_sum / (total + l2) * (1.0 + NEWTON_NOISE);
    } else {
        const i64 lead = sum.left - sum.right();
        return (double)(weight.whole + (lead < 0 ? -lead : lead));
    }
}

__device__ __forceinline__ double quadratic_factor(Division weight) {
    return (double)weight.whole / ((double)weight.left * (double)weight.right());
}

__device__ __forceinline__ bool order_allowed(Division sum, Division weight, int direction, double lower,
                                              double upper) {
    const double left = (double)sum.left / (double)weight.left,
                 right = (double)sum.right() / (double)weight.right();
    const bool inside = left >= lower && left <= upper && right >= lower && right <= upper;
    return direction == 0 || (inside && (right - left) * direction >= 0);
}

// The class terms gather one output's classes, one call of add for each. A scale of 0 stands for none.
struct EntropyTerms {
    i64 children = 0, parent = 0;

    __device__ static i64 term(i64 weight, double scale) {
        if (weight == 0) return 0;
        const double share = (double)weight * scale;
        return (i64)(portable_log(share) * share * ENTROPY_UNITS);
    }

    __device__ void add(Division weight, double scale, bool) {
        children += term(weight.left, scale) + term(weight.right(), scale);
        parent += term(weight.whole, scale);
    }

    __device__ double gain(Division weight, double scale) const {
        const i64 sides = term(weight.left, scale) + term(weight.right(), scale);
        return (double)(children - (sides + (parent - term(weight.whole, scale))));
    }
};

struct GiniTerms {
    i64 left = 0, right = 0, parent = 0;
    Division majority = {0, 0};

    __device__ static i64 square(i64 weight, double scale) {
        const double scaled = (double)weight * scale;
        return scale == 0 ? weight * weight : (i64)(scaled * scaled);
    }

    __device__ static double loss(i64 weight, i64 squares, i64 majority, double scale) {
        if (scale == 0) return (double)(weight * weight - squares) / (double)weight;
        const double pairs = (double)(weight - majority) * (double)(weight + majority);
        return (pairs - (double)squares * (1.0 / (scale * scale))) / (double)weight;
    }

    __device__ void add(Division weight, double scale, bool is_majority) {
        if (is_majority) {
            majority = weight;
            return;
        }
        left += square(weight.left, scale);
        right += square(weight.right(), scale);
        parent += square(weight.whole, scale);
    }

    __device__ double gain(Division weight, double scale) const {
        const double children = loss(weight.left, left, majority.left, scale) +
                                loss(weight.right(), right, majority.right(), scale);
        return loss(weight.whole, parent, majority.whole, scale) - children;
    }
};
