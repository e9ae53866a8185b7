// What each row adds to the channels of a set of rows: see gputree/backends/channels.py.
#include "common.cuh"

struct Channels {
    const i64* weights;  // [slot], or null
    const i64* amounts;  // [sum][slot]
    const int* labels;   // [output][slot], or null
    i64 n_slots;
    int n_sums, n_outputs, n_classes;

    __device__ int weight_channel() const { return weights ? 1 : 0; }
    __device__ int sum_channel(int sum) const { return weight_channel() + 1 + sum; }
    __device__ int class_channel(int output, int label) const {
        return sum_channel(n_sums) + output * n_classes + label;
    }
    __device__ int count() const { return class_channel(n_outputs, 0); }

    __device__ i64 weight(i64 slot) const { return weights ? weights[slot] : 1; }
    __device__ i64 amount(int sum, i64 slot) const { return amounts[sum * n_slots + slot]; }
    __device__ int label(int output, i64 slot) const { return labels[output * n_slots + slot]; }

    __device__ i64 value(int channel, i64 slot) const {
        if (channel == 0) return 1;
        if (channel < sum_channel(0)) return weights[slot];
        if (channel < sum_channel(n_sums)) return amount(channel - sum_channel(0), slot);
        const int index = channel - class_channel(0, 0);
        return label(index / n_classes, slot) == index % n_classes ? weight(slot) : 0;
    }

    // Calls add(channel, amount) for each channel that the row adds to.
    template <typename Add>
    __device__ void for_each(i64 slot, Add add) const {
        const i64 own_weight = weight(slot);
        add(0, 1);
        if (weights) add(1, own_weight);
        for (int index = 0; index < n_sums; ++index) add(sum_channel(index), amount(index, slot));
        for (int output = 0; output < n_outputs; ++output)
            add(class_channel(output, label(output, slot)), own_weight);
    }
};
