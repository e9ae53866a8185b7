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
    double l2;

    static constexpr double NOISE = 0x1p-40;
    __device__ double merit(i64 sum, i64 weight) const {
        return (double)sum * (double)sum / ((double)weight + l2);
    }

    __device__ double of_output(Sides sum, Sides weight) const {
        const double children = merit(sum.left, weight.left) + merit(sum.right(), weight.right());
        return children - merit(sum.whole, weight.whole) * (1.0 + NOISE);
    }

    __device__ double finish(double total, Sides) const { return total > 0 ? total : NO_GAIN; }
};

struct AgreementGain : SumGain {
    __device__ double of_output(Sides sum, Sides weight) const {
        const i64 lead = sum.left - sum.right();
        return (double)(weight.whole + (lead < 0 ? -lead : lead));
    }
};

struct GiniGain : ClassGain {
    struct Terms {
        i64 left, right, whole;

        __device__ static double loss(i64 weight, i64 squares) {
            return (double)(weight * weight - squares) / (double)weight;
        }

        __device__ void add(Sides of_class, int) {
            left += of_class.left * of_class.left;
            right += of_class.right() * of_class.right();
            whole += of_class.whole * of_class.whole;
        }

        __device__ double gain(Sides weight) const {
            return loss(weight.whole, whole) - (loss(weight.left, left) + loss(weight.right(), right));
        }
    };

    __device__ Terms no_terms(int, i64) const { return {}; }
};

struct RoundedGiniGain : ClassGain {
    const double* scale;  // [output][node]
    const i64* majority;  // [output][node]

    struct Terms {
        double scale;
        int majority;
        i64 left, right, whole;
        Sides of_majority;

        __device__ i64 square(i64 weight) const {
            const double scaled = (double)weight * scale;
            return (i64)(scaled * scaled);
        }

        __device__ double loss(i64 weight, i64 squares, i64 kept_apart) const {
            const double pairs = (double)(weight - kept_apart) * (double)(weight + kept_apart);
            return (pairs - (double)squares * (1.0 / (scale * scale))) / (double)weight;
        }

        __device__ void add(Sides of_class, int label) {
            if (label == majority) {
                of_majority = of_class;
                return;
            }
            left += square(of_class.left);
            right += square(of_class.right());
            whole += square(of_class.whole);
        }

        __device__ double gain(Sides weight) const {
            const double children =
                loss(weight.left, left, of_majority.left) + loss(weight.right(), right, of_majority.right());
            return loss(weight.whole, whole, of_majority.whole) - children;
        }
    };

    __device__ Terms no_terms(int, i64 entry) const { return {scale[entry], (int)majority[entry]}; }
};

struct EntropyGain : ClassGain {
    const double* scale;  // [node]

    struct Terms {
        double scale;
        i64 change;  // the two sides' terms less the whole's

        static constexpr double UNITS = 0x1p55;
        __device__ i64 term(i64 weight) const {
            if (weight == 0) return 0;
            const double share = (double)weight * scale;
            return (i64)(portable_log(share) * share * UNITS);
        }

        __device__ void add(Sides of_class, int) {
            change += term(of_class.left) + term(of_class.right()) - term(of_class.whole);
        }

        __device__ double gain(Sides weight) const {
            const i64 sides = term(weight.left) + term(weight.right());
            return (double)(change - (sides - term(weight.whole)));
        }
    };

    __device__ Terms no_terms(int node, i64) const { return {scale[node]}; }
};
