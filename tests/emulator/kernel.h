// What a translated kernel calls: the runtime, and helpers for instructions that C has no operator for.
// It includes nothing, so that a kernel compiles quickly.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef __int128 s128;

enum Space { GENERIC, GLOBAL, SHARED, LOCAL };
enum Access { READ, WRITE, ATOMIC };
enum WarpOp { SYNC, SHUFFLE, BALLOT, MATCH };
enum Undefined { DIVISION_BY_ZERO, WIDE_SHIFT, TRAP };
typedef struct { u32 thread, block, n_threads, n_blocks; } Position;

// Shared variable i starts at (i + 1) * SHARED_STEP, so far from the next that no overrun can reach it.
#define SHARED_STEP (1 << 20)
#define SHARED_WINDOW (1ull << 62)  // added to a shared address to make it generic

#ifdef __cplusplus
extern "C" {
#endif
// `line` is the calling statement's line in the PTX.
Position emu_begin(void* local_memory, u64 local_bytes);
void emu_end(u64 float64_operations);
char* emu_access(enum Space space, enum Access access, u64 address, u64 size, int line);
void emu_barrier(int line);
u64 emu_warp(enum WarpOp op, u32 mask, u64 value, int source, int line);
void emu_sleep(int line);
void emu_undefined(enum Undefined what, int line);
#ifdef __cplusplus
}
#else
typedef _Bool pred;

#define REAL(name, Real, Bits)                                                              \
    static inline Real name##_from(u64 word) { return (union { Bits b; Real r; }){word}.r; } \
    static inline u64 name##_word(Real real) { return (union { Real r; Bits b; }){real}.b; }
REAL(f16, _Float16, u16) REAL(f32, float, u32) REAL(f64, double, u64)

static inline float flush(float x) { return x > -0x1p-126f && x < 0x1p-126f ? x * 0 : x; }

// A NaN loses to a number, and -0 is less than +0.
static inline double real_min(double a, double b) {
    return b != b || a < b || (a == b && __builtin_signbit(a)) ? a : b;
}

static inline s128 saturate(double x, int bits, int is_signed) {
    const s128 limit = (s128)1 << (bits - is_signed), least = is_signed ? -limit : 0;
    return x != x ? (bits == 64 ? 1ull << 63 : 0) : x <= least ? least : x >= limit ? limit - 1 : (s128)x;
}

// Checks a divisor. The CPU, unlike a GPU, would stop at the lowest integer over -1.
static inline int is_minus_one(s128 divisor, int line) {
    if (!divisor) emu_undefined(DIVISION_BY_ZERO, line);
    return divisor == -1;
}

static inline int shift_fits(u32 count, u32 bits, int line) {
    if (count >= bits) emu_undefined(WIDE_SHIFT, line);
    return count < bits;
}

static inline int bit_length(u64 x) { return x ? 64 - __builtin_clzll(x) : 0; }

static inline u64 reverse_bits(u64 x, int bits) {
    u64 reversed = 0;
    for (int i = 0; i < bits; ++i) reversed = reversed << 1 | (x >> i & 1);
    return reversed;
}

static inline u64 insert_bits(u64 field, u64 into, u8 start, u8 length) {
    const u64 mask = (length < 64 ? (1ull << length) - 1 : ~0ull) << start;
    return (into & ~mask) | (field << start & mask);
}

// Each half-byte of `choices` picks one of eight bytes, or with its top bit set, that byte's sign.
static inline u32 permute_bytes(u64 bytes, u32 choices) {
    u32 result = 0;
    for (int i = 0; i < 4; ++i, choices >>= 4) {
        const s8 chosen = bytes >> 8 * (choices & 7);
        result |= (u32)(u8)(choices & 8 ? chosen >> 7 : chosen) << 8 * i;
    }
    return result;
}

// The lane that a shuffle reads, or -1 if that lies outside the caller's part of the warp.
enum Shuffle { UP, DOWN, BUTTERFLY, INDEX };
static inline int source_lane(enum Shuffle mode, int lane, u32 operand, u32 limits) {
    const int part = limits >> 8 & 31, first = lane & part, limit = first | (limits & 31 & ~part);
    const int step = operand & 31;
    if (mode == UP) return lane - step >= limit ? lane - step : -1;
    const int source = mode == DOWN ? lane + step : mode == BUTTERFLY ? lane ^ step : first | (step & ~part);
    return source <= limit ? source : -1;
}
#endif
