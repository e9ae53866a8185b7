// The device side of CUDA for g++. It includes nothing, so that a kernel compiles quickly.
#pragma once
#include "runtime.h"

#define __global__ inline  // only the kernel that is launched gets compiled
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ thread_local  // the runtime answers __tls_get_addr with the running block's memory

#define threadIdx emu_thread_idx()
#define blockIdx emu_block_idx()
#define blockDim emu_block_dim()
#define gridDim emu_grid_dim()
constexpr int warpSize = 32;
typedef unsigned long size_t;

namespace emu {
typedef long long i64;

template <class To, class From> inline To bits(From value) {
    union { u64 clear; From from; To to; } pun{0};
    pun.from = value;
    return pun.to;
}

inline int lane() { return threadIdx.x % 32; }

template <class T> inline T shuffle(unsigned mask, T value, int source) {
    return bits<T>(emu_warp(WarpOp::shuffle, mask, bits<u64>(value), source));
}
}  // namespace emu

// The line tells two barriers apart; a return address would not, as the compiler may copy a call.
inline void __syncthreads(int line = __builtin_LINE()) { emu_barrier(line, 0); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) { return emu_barrier(line, vote != 0); }
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) { return emu_barrier(line, vote != 0) > 0; }
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) { return emu_barrier(line, !vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { emu_warp(emu::WarpOp::sync, mask, 0, 0); }
inline void __nanosleep(unsigned) { emu_sleep(); }
// There is no __threadfence: nothing here could tell that one is missing, so kernels must need none.

inline unsigned __ballot_sync(unsigned mask, int vote) { return emu_warp(emu::WarpOp::ballot, mask, vote != 0, 0); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

#define EMU_WARP(T)                                                                            \
    inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {                 \
        return emu::shuffle(mask, value, (emu::lane() & -width) | (source & (width - 1)));     \
    }                                                                                          \
    inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {          \
        unsigned lane = emu::lane();                                                           \
        return emu::shuffle(mask, value, lane % width >= delta ? lane - delta : lane);         \
    }                                                                                          \
    inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {        \
        unsigned lane = emu::lane();                                                           \
        return emu::shuffle(mask, value, lane % width + delta < width ? lane + delta : lane);  \
    }                                                                                          \
    inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {               \
        int lane = emu::lane();                                                                \
        return emu::shuffle(mask, value, (lane ^ flip) <= (lane | (width - 1)) ? lane ^ flip : lane); \
    }                                                                                          \
    inline unsigned __match_any_sync(unsigned mask, T value) {                                 \
        return emu_warp(emu::WarpOp::match, mask, emu::bits<emu::u64>(value), 0);              \
    }
EMU_WARP(int) EMU_WARP(unsigned) EMU_WARP(long) EMU_WARP(size_t) EMU_WARP(emu::i64) EMU_WARP(emu::u64)
EMU_WARP(float) EMU_WARP(double)

// Unchecked after emu_atomic, so that no other thread runs between the read and the write.
#define EMU_ATOMIC(T, name, result, ...)                                                   \
    __attribute__((no_sanitize("thread"))) inline T name(T* address, ##__VA_ARGS__, T value) { \
        emu_atomic(address, sizeof(T));                                                    \
        T old = *address;                                                                  \
        *address = result;                                                                 \
        return old;                                                                        \
    }
#define EMU_ORDER_ATOMICS(T)                               \
    EMU_ATOMIC(T, atomicMax, old > value ? old : value)    \
    EMU_ATOMIC(T, atomicMin, old < value ? old : value)    \
    EMU_ATOMIC(T, atomicAnd, old & value)                  \
    EMU_ATOMIC(T, atomicOr, old | value)                   \
    EMU_ATOMIC(T, atomicXor, old ^ value)
#define EMU_ALL_ATOMICS(T)                \
    EMU_ORDER_ATOMICS(T)                  \
    EMU_ATOMIC(T, atomicAdd, old + value) \
    EMU_ATOMIC(T, atomicExch, value)      \
    EMU_ATOMIC(T, atomicCAS, old == expected ? value : old, T expected)
EMU_ALL_ATOMICS(int) EMU_ALL_ATOMICS(unsigned) EMU_ALL_ATOMICS(emu::u64) EMU_ORDER_ATOMICS(emu::i64)
EMU_ATOMIC(int, atomicSub, old - value)
EMU_ATOMIC(unsigned, atomicSub, old - value)
EMU_ATOMIC(float, atomicAdd, old + value)
EMU_ATOMIC(double, atomicAdd, old + value)
EMU_ATOMIC(float, atomicExch, value)
EMU_ATOMIC(unsigned short, atomicCAS, old == expected ? value : old, unsigned short expected)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(emu::u64 x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(emu::i64 x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(emu::i64 x) { return x ? __builtin_clzll(x) : 64; }
inline emu::u64 __umul64hi(emu::u64 a, emu::u64 b) { return (unsigned __int128)a * b >> 64; }
template <class T> inline T __ldg(const T* address) { return *address; }

inline emu::i64 __double_as_longlong(double x) { return emu::bits<emu::i64>(x); }
inline double __longlong_as_double(emu::i64 x) { return emu::bits<double>(x); }
inline unsigned __float_as_uint(float x) { return emu::bits<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return emu::bits<float>(x); }
inline int __float_as_int(float x) { return emu::bits<int>(x); }
inline float __int_as_float(int x) { return emu::bits<float>(x); }

// Saturates, as the device does; x86 gives the lowest integer on either side.
inline emu::i64 __double2ll_rn(double x) { return x >= 0x1p63 ? ~0ull >> 1 : __builtin_llrint(x); }

#define EMU_MIN_MAX(Result, A, B)                                                  \
    inline Result min(A a, B b) { return Result(a) < Result(b) ? Result(a) : Result(b); } \
    inline Result max(A a, B b) { return Result(a) > Result(b) ? Result(a) : Result(b); }
#define EMU_INTEGER(S, U)                                                                       \
    EMU_MIN_MAX(S, S, S) EMU_MIN_MAX(U, U, U) EMU_MIN_MAX(U, S, U) EMU_MIN_MAX(U, U, S)         \
    inline S abs(S x) { return x < 0 ? -x : x; }
EMU_INTEGER(int, unsigned) EMU_INTEGER(long, size_t) EMU_INTEGER(emu::i64, emu::u64)

// Only functions whose result is the same on every machine: no log, exp or pow.
#define EMU_REAL(T, f)                                                 \
    inline T fmin(T a, T b) { return a < b || b != b ? a : b; }        \
    inline T fmax(T a, T b) { return a > b || b != b ? a : b; }        \
    inline T min(T a, T b) { return fmin(a, b); }                      \
    inline T max(T a, T b) { return fmax(a, b); }                      \
    inline T fabs(T x) { return __builtin_fabs##f(x); }                \
    inline T abs(T x) { return fabs(x); }                              \
    inline T rint(T x) { return __builtin_rint##f(x); }                \
    inline T floor(T x) { return __builtin_floor##f(x); }              \
    inline T ceil(T x) { return __builtin_ceil##f(x); }                \
    inline T sqrt(T x) { return __builtin_sqrt##f(x); }                \
    inline T ldexp(T x, int n) { return __builtin_ldexp##f(x, n); }    \
    inline T frexp(T x, int* n) { return __builtin_frexp##f(x, n); }   \
    inline bool isnan(T x) { return x != x; }                          \
    inline bool isinf(T x) { return __builtin_isinf(x); }              \
    inline bool isfinite(T x) { return __builtin_isfinite(x); }
EMU_REAL(float, f) EMU_REAL(double, )

// What the launcher needs of a kernel: its parameters' types, and a call from an array of 64-bit words.
namespace emu {
template <class T> constexpr int type_code = 0;  // NumPy's kind and the size; 0 is void or a struct
#define EMU_TYPE(T, kind) template <> constexpr int type_code<T> = kind << 8 | sizeof(T);
EMU_TYPE(bool, 'b') EMU_TYPE(float, 'f') EMU_TYPE(double, 'f')
EMU_TYPE(char, 'i') EMU_TYPE(signed char, 'i') EMU_TYPE(short, 'i') EMU_TYPE(int, 'i') EMU_TYPE(long, 'i')
EMU_TYPE(i64, 'i') EMU_TYPE(unsigned char, 'u') EMU_TYPE(unsigned short, 'u') EMU_TYPE(unsigned, 'u')
EMU_TYPE(unsigned long, 'u') EMU_TYPE(u64, 'u')
template <class T> constexpr int type_code<const T> = type_code<T>;
template <class T> constexpr int type_code<volatile T> = type_code<T>;
template <class T> constexpr int type_code<const volatile T> = type_code<T>;
template <class T> constexpr int type_code<T*> = 1 << 16 | type_code<T>;

template <class... P> int signature(void (*)(P...), int* codes) {
    int count = 0;
    ((codes[count++] = type_code<P>), ...);
    return count;
}

template <int... I> struct Indices {};
template <class... P, int... I>
__attribute__((no_sanitize("thread"))) void call(void (*kernel)(P...), const u64* words, Indices<I...>) {
    kernel(*(const P*)(words + I)...);
}
template <class... P> void call(void (*kernel)(P...), const u64* words) {
    call(kernel, words, Indices<__integer_pack(int(sizeof...(P)))...>{});
}
}  // namespace emu

#define EMU_EXPORT(...)                                                                 \
    extern "C" __attribute__((visibility("default"))) int emu_signature(int* codes) {   \
        return emu::signature(decltype(+__VA_ARGS__)(nullptr), codes);                  \
    }                                                                                   \
    extern "C" __attribute__((visibility("default"))) void emu_entry(const emu::u64* words) { \
        emu::call(+__VA_ARGS__, words);                                                 \
    }
