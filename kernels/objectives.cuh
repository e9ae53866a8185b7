// One struct for each gain formula in gputree/engine/objectives, with the same name and members. Each makes
// the same operations in the same order, with no fused multiply-add, so that both give the same bits.
#include "gains.cuh"

struct QuadraticGain : SumGain {
    __device__ double of_output(Sides sum, Sides weight) const {
        const double mean = (double)sum.whole / (double)weight.whole;
        const double excess = (double)sum.left - (double)weight.left * mean;
        return excess * excess;
    }

    __device__ double finish(double total, Sides weight) const {
        return total * ((double)weight.whole / ((double)weight.left * (double)weight.right()));
    }

    // The excess errs by at most 18u of the two terms. The rest errs by 21u, or 11u of the excess.
    static constexpr bool HAS_BOUNDS = true;
    __device__ Bounds bounds(RoughSides sum, RoughSides weight) const {
        const float share = weight.left * __fdividef(sum.whole, weight.whole);
        const float excess = fabsf(sum.left - share), size = fabsf(sum.left) + fabsf(share);
        const float low = fmaxf(fmaf(size, -SLACK, excess), 0), high = fmaf(size, SLACK, excess);
        const float factor = __fdividef(weight.whole, weight.left * weight.right);
        return {low * low * factor, high * high * factor};
    }
};

struct PoissonGain : SumGain {
    __device__ static double deviance(double ratio) { return portable_log(ratio) * ratio - (ratio - 1.0); }

    __device__ bool allows(Sides sum) const { return sum.both_reach(1); }

    __device__ double of_output(Sides sum, Sides weight) const {
        const double left = (double)weight.left, right = (double)weight.right();
        const double mean = (double)sum.whole / (double)weight.whole;
        const double of_left = deviance((double)sum.left / (left * mean)) * left;
        return (of_left + deviance((double)sum.right() / (right * mean)) * right) * mean;
    }
};

struct GammaGain : SumGain {
    __device__ static double deviance(double ratio) { return (ratio - 1.0) - portable_log(ratio); }

    __device__ double of_output(Sides sum, Sides weight) const {
        const double left = (double)weight.left, right = (double)weight.right();
        const double mean = (double)sum.whole / (double)weight.whole;
        const double of_left = deviance((double)sum.left / (left * mean)) * left;
        return of_left + deviance((double)sum.right() / (right * mean)) * right;
    }
};

struct NewtonGain : SumGain {
    const double* l2;  // one number

    static constexpr double NOISE = 0x1p-40;
    __device__ double merit(i64 sum, i64 weight) const {
        return (double)sum * (double)sum / ((double)weight + *l2);
    }

    __device__ double of_output(Sides sum, Sides weight) const {
        const double children = merit(sum.left, weight.left) + merit(sum.right(), weight.right());
        return children - merit(sum.whole, weight.whole) * (1.0 + NOISE);
    }

    __device__ double finish(double total, Sides) const { return total > 0 ? total : NO_GAIN; }

    // A merit errs by at most 18u, and the two sums by 2u more. Where l2 is too large for the fast division,
    // that gives 0 for a merit under 1.
    static constexpr bool HAS_BOUNDS = true;
    __device__ Bounds bounds(RoughSides sum, RoughSides weight) const {
        const auto merit = [&](float sum, float weight) { return __fdividef(sum * sum, weight + (float)*l2); };
        const float children = merit(sum.left, weight.left) + merit(sum.right, weight.right);
        const float parent = merit(sum.whole, weight.whole), slack = (children + parent) * SLACK + 2;
        return {children - parent - slack, children - parent + slack};
    }
};

struct AgreementGain : SumGain {
    __device__ double of_output(Sides sum, Sides weight) const {
        const i64 lead = sum.left - sum.right();
        return (double)(weight.whole + (lead < 0 ? -lead : lead));
    }
};

struct GiniGain : ClassGain {
    static constexpr int N_TERMS = 2;
    static constexpr bool HAS_SMALL_WEIGHTS = true;
    static constexpr i64 TERM_MASK = (1LL << 62) - 1;

    __device__ Terms<2> class_terms(At, int, Sides weight) const {
        const int left = weight.left, right = weight.right();
        return {(i64)left * left, (i64)right * right};
    }

    __device__ double of_output(At, Sides weight, Terms<2> terms, Terms<2> whole) const {
        const auto loss = [](i64 weight, i64 squares) {
            return (double)(weight * weight - squares) / (double)weight;
        };
        const double children = loss(weight.left, terms.of[0]) + loss(weight.right(), terms.of[1]);
        return loss(weight.whole, whole.of[0]) - children;
    }

    // The weights cancel out of the three losses, which leaves quotients that err by at most 12u.
    static constexpr bool HAS_BOUNDS = true;
    __device__ Bounds bounds(RoughSides weight, const float* terms, const float* whole) const {
        const float children = __fdividef(terms[0], weight.left) + __fdividef(terms[1], weight.right);
        const float parent = __fdividef(whole[0], weight.whole), slack = (children + parent) * SLACK;
        return {children - parent - slack, children - parent + slack};
    }
};

struct RoundedGiniGain : ClassGain {
    const double* scale;  // [output][node]
    const i64* majority;  // [output][node]

    static constexpr int N_TERMS = 3;

    __device__ Terms<3> class_terms(At at, int label, Sides weight) const {
        if (label == majority[at.entry]) return {0, 0, weight.left};
        const double left = (double)weight.left * scale[at.entry],
                     right = (double)weight.right() * scale[at.entry];
        return {(i64)(left * left), (i64)(right * right), 0};
    }

    __device__ double of_output(At at, Sides weight, Terms<3> terms, Terms<3> whole) const {
        const double unit = 1.0 / (scale[at.entry] * scale[at.entry]);
        const auto loss = [&](i64 weight, i64 squares, i64 kept_apart) {
            const double pairs = (double)(weight - kept_apart) * (double)(weight + kept_apart);
            return (pairs - (double)squares * unit) / (double)weight;
        };
        const Sides of_majority = {terms.of[2], whole.of[2]};
        const double children = loss(weight.left, terms.of[0], of_majority.left) +
                                loss(weight.right(), terms.of[1], of_majority.right());
        return loss(weight.whole, whole.of[0], of_majority.whole) - children;
    }
};

struct EntropyGain : ClassGain {
    const double* scale;  // [node]

    static constexpr int N_TERMS = 1;
    static constexpr double UNITS = 0x1p55;

    __device__ i64 term(At at, i64 weight) const {
        const double share = (double)weight * scale[at.node];
        return (i64)(portable_log(share) * share * UNITS);
    }

    __device__ Terms<1> class_terms(At at, int, Sides weight) const {
        return {term(at, weight.left) + term(at, weight.right())};
    }

    __device__ double of_output(At at, Sides weight, Terms<1> terms, Terms<1> whole) const {
        const i64 sides = term(at, weight.left) + term(at, weight.right());
        return (double)(terms.of[0] - (sides + (whole.of[0] - term(at, weight.whole))));
    }
};
