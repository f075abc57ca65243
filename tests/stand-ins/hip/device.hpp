// The part of hiprtc's built-in header that Kernova uses, for the host's compiler. One thread runs at
// a time, so the atomics are plain.

#include "kernel.hpp"

namespace stand_in {

static const Machine* machine;

template <typename T> constexpr bool is_pointer = false;
template <typename T> constexpr bool is_pointer<T*> = true;

template <auto KERNEL> struct Entry;
template <typename... T, void (*KERNEL)(T...)> struct Entry<KERNEL> {
    static constexpr Parameter parameters[] = {{sizeof(T), is_pointer<T>}...};

    // Braces, unlike a call, evaluate their arguments in order.
    struct Call {
        Call(T... arguments) { KERNEL(arguments...); }
    };

    static void run_thread(const Machine* running, void* const* arguments) {
        machine = running;
        Call{*static_cast<T*>(*arguments++)...};
    }

    static constexpr Kernel describe(unsigned max_threads) {
        return {max_threads, sizeof...(T), parameters, run_thread};
    }
};

template <typename T, typename F> T update(T* cell, F change) {
    const T old = *cell;
    *cell = change(old);
    return old;
}

}  // namespace stand_in

#define __device__
#define __global__
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)
#define blockIdx stand_in::machine->group
#define threadIdx stand_in::machine->thread

inline void __syncthreads() { stand_in::machine->barrier(false); }
inline int __syncthreads_or(int vote) { return stand_in::machine->barrier(vote) != 0; }
inline int __syncthreads_and(int vote) { return stand_in::machine->barrier(!vote) == 0; }

template <typename T> T __shfl(T value, int lane, int width) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T));
    bits = stand_in::machine->shuffle(bits, lane, width);
    __builtin_memcpy(&value, &bits, sizeof(T));
    return value;
}

template <typename T> T min(T a, T b) { return b < a ? b : a; }
template <typename T> T max(T a, T b) { return a < b ? b : a; }

template <typename T> T atomicExch(T* cell, T a) {
    return stand_in::update(cell, [=](T) { return a; });
}
template <typename T> T atomicAdd(T* cell, T a) {
    return stand_in::update(cell, [=](T old) { return old + a; });
}
template <typename T> T atomicMin(T* cell, T a) {
    return stand_in::update(cell, [=](T old) { return min(old, a); });
}
template <typename T> T atomicMax(T* cell, T a) {
    return stand_in::update(cell, [=](T old) { return max(old, a); });
}
template <typename T> T atomicAnd(T* cell, T a) {
    return stand_in::update(cell, [=](T old) { return old & a; });
}
template <typename T> T atomicOr(T* cell, T a) {
    return stand_in::update(cell, [=](T old) { return old | a; });
}
template <typename T> T atomicXor(T* cell, T a) {
    return stand_in::update(cell, [=](T old) { return old ^ a; });
}
template <typename T> T atomicCAS(T* cell, T expected, T desired) {
    return stand_in::update(cell, [=](T old) { return old == expected ? desired : old; });
}
// It wraps.
inline int atomicAdd(int* cell, int a) { return atomicAdd(reinterpret_cast<unsigned*>(cell), unsigned(a)); }

inline unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
inline float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
inline long long __double_as_longlong(double a) { return __builtin_bit_cast(long long, a); }
inline double __longlong_as_double(long long a) { return __builtin_bit_cast(double, a); }

inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline unsigned __popc(unsigned a) { return __builtin_popcount(a); }
inline unsigned __popcll(unsigned long long a) { return __builtin_popcountll(a); }
inline int __clz(int a) { return a == 0 ? 32 : __builtin_clz(a); }
inline int __clzll(long long a) { return a == 0 ? 64 : __builtin_clzll(a); }
inline unsigned long long __brevll(unsigned long long a) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
}
inline unsigned __brev(unsigned a) { return __brevll(a) >> 32; }

extern "C" {
float floorf(float), ceilf(float), truncf(float), roundf(float), rintf(float), sqrtf(float);
float copysignf(float, float), fmodf(float, float), fmaf(float, float, float);
double floor(double), ceil(double), trunc(double), round(double), rint(double), sqrt(double);
double copysign(double, double), fmod(double, double), fma(double, double, double);
}
inline float fabs(float a) { return __builtin_fabsf(a); }
inline double fabs(double a) { return __builtin_fabs(a); }
template <typename T> T fmin(T a, T b) { return a != a || b < a ? b : a; }
template <typename T> T fmax(T a, T b) { return a != a || b > a ? b : a; }
template <typename T> bool isfinite(T a) { return __builtin_isfinite(a); }
