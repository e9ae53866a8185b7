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

    // What each slot adds to a channel short of the classes. Null stands for ones.
    __device__ const i64* summands(int channel) const {
        if (channel >= sum_channel(0)) return amounts + (channel - sum_channel(0)) * n_slots;
        return channel ? weights : nullptr;
    }
};
