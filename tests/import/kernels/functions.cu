// The functions of the toolkit that have no counterpart in Rust.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename T>
__device__ T special(int which, T x) {
    switch (which) {
        case 0: return sinpi(x);
        case 1: return cospi(x);
        case 2: return erfc(x);
        case 3: return normcdf(x);
        case 4: return tgamma(x);
        case 5: return lgamma(x);
        case 6: return erfinv(x);
        case 7: return erfcinv(x);
        default: return normcdfinv(x);
    }
}

__global__ void special_float(int which, float* x) { x[blockIdx.x] = special(which, x[blockIdx.x]); }
__global__ void special_double(int which, double* x) { x[blockIdx.x] = special(which, x[blockIdx.x]); }

__global__ void exponents(const float* x, const int* powers, float4* parts, int* found) {
    int at = blockIdx.x;
    float whole, fraction = modff(x[at], &whole);
    parts[at] = make_float4(ldexpf(x[at], powers[at]), frexpf(x[at], found + at), fraction, whole);
}

__global__ void factorials(double* y) { y[threadIdx.x] = tgamma(threadIdx.x + 1); }

__global__ void bits(const uint3* x, unsigned* y) {
    uint3 v = x[blockIdx.x];
    unsigned* out = y + 5 * blockIdx.x;
    out[0] = __byte_perm(v.x, v.y, v.z);
    out[1] = __funnelshift_l(v.x, v.y, v.z);
    out[2] = __funnelshift_r(v.x, v.y, v.z);
    out[3] = __dp4a(v.x, v.y, v.z);
    out[4] = __dp4a((int)v.x, (int)v.y, (int)v.z);
}

__global__ void high_products(const unsigned long long* x, unsigned long long* y) {
    y[blockIdx.x] = __umul64hi(x[blockIdx.x], x[blockIdx.x + 1]);
}

__global__ void pairs(float2* x) {
    __nv_bfloat162 a = __float22bfloat162_rn(x[0]), b = __floats2bfloat162_rn(x[1].x, x[1].y);
    half2 c = __hmin2(__habs2(__float22half2_rn(x[0])), __float22half2_rn(x[1]));
    x[0] = __bfloat1622float2(__hmax2(__hfma2(a, b, __hneg2(a)), __lowhigh2highlow(b)));
    x[1] = make_float2(__high2float(c), __low2float(__h2div(a, b)));
}
