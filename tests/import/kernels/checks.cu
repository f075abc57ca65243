#include <assert.h>
#include <cuda_fp16.h>
#include "accesses.cuh"

__constant__ float weights[2];
__device__ int calls;
struct Point { float x; int Count; };

__global__ void shift(const float* x, float* y, int by) {
    y[threadIdx.x] = x[threadIdx.x + by];
}

__global__ void shift_in_header(const float* x, float* y, long long by) { y[threadIdx.x] = element(x, threadIdx.x + by); }

__global__ void race(float* y) {
    __shared__ float line[4];
    line[threadIdx.x] = threadIdx.x;
    y[threadIdx.x] = line[3 - threadIdx.x];
}

__global__ void talk(const float* x, int limit) {
    printf("%d%% of %s: %5.2f %f {%03u} %-3x|%lld\n", threadIdx.x, "all", x[0], -x[0], 7u, 255, 1ll << 40);
    assert(x[0] < limit && "too large");
}

__global__ void weigh(Point* points, Point start) {
    Point& point = points[threadIdx.x];
    point.x = start.x + weights[0] * point.x + weights[1];
    point.Count++;
    atomicAdd(&calls, start.Count);
}

__global__ void halves(const half* x, __half* y) {
    half2 pair = reinterpret_cast<const half2*>(x)[threadIdx.x];
    float2 wide = __half22float2(__hmul2(pair, pair));
    y[2 * threadIdx.x] = __hadd(x[2 * threadIdx.x], __float2half(wide.y));
    y[2 * threadIdx.x + 1] = hsqrt(pair.x * pair.x) + (half)wide.x;
}
