// Stencils, particles and graphs, and the corners of C.
#include "common.cuh"

typedef float real;
namespace physics {
constexpr real SOFTENING = 1e-2f;
}
__constant__ float BLUR[3][3] = {{1, 2, 1}, {2, 4, 2}, 1, 2, 1};

typedef struct {
    float x, y;
    int bounces;
    float trail[2];
} Particle;

struct Limits { float low, high; };

__device__ float3 operator-(const float3& a, float3 b) { return make_float3(a.x - b.x, a.y - b.y, a.z - b.z); }
__device__ float3 operator*(float3 a, float by) { return {a.x * by, a.y * by, a.z * by}; }
__device__ void operator+=(float3& a, float3 b) { a.x += b.x; a.y += b.y; a.z += b.z; }
__device__ float square(float a) { return a * a; }
__device__ float square(float3 a) { return square(a.x) + square(a.y) + square(a.z); }

__device__ bool bounce(Particle* p, Limits limits) {
    if (p->x >= limits.low && p->x <= limits.high) return false;
    p->x = clamped(p->x, limits.low, limits.high);
    return ++p->bounces;
}

#define PASTE(a, b) a##b
#define TWICE(f, ...) f(f(__VA_ARGS__))
#if defined(TILE) && TILE * 2 > 15 && !defined MISSING
#define OFFSET 3
#elif 1 / 0
#else
#error not taken
#endif

extern "C" {

__global__ void blur(const unsigned char* image, unsigned char* blurred, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    real sum = 0;
    for (int i = 0; i < 9; i++) sum += BLUR[i / 3][i % 3] * image[clamped(y + i / 3 - 1, 0, height - 1) * width + clamped(x + i % 3 - 1, 0, width - 1)];
    blurred[y * width + x] = static_cast<unsigned char>(sum / 16 + 0.5f);
}

__global__ void jacobi(int n, double* A, double* B) {
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= 1 && i < n - 1 && j >= 1 && j < n - 1)
        B[i * n + j] = 0.2 * (A[i * n + j] + A[i * n + (j - 1)] + A[i * n + (1 + j)] + A[(1 + i) * n + j] + A[(i - 1) * n + j]);
}

__global__ void atax(real* A, real* x, real* product, size_t n) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) for (size_t j = 0; j < n; j++) product[i] += A[i * n + j] * x[j];
}

__global__ void bodies(const float4* positions, float3* pulls, int n) {
    __shared__ float4 tile[16];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float3 own = {positions[i].x, positions[i].y, positions[i].z}, pull = {0, 0, 0};
    for (int start = 0; start < n; start += 16) {
        tile[threadIdx.x] = positions[start + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < 16; j++) {
            const float4& other = tile[j];
            auto towards = make_float3(other.x, other.y, other.z) - own;
            pull += towards * (other.w * rsqrtf(square(square(towards) + physics::SOFTENING)));
        }
        __syncthreads();
    }
    pulls[i] = pull;
}

__global__ void particles(const float* starts, float* ends, float low, float high) {
    Particle p = {starts[threadIdx.x], 1.5f};
    Limits limits{low, high};
    for (int step = 0; step < 4; step++) {
        p.trail[step % 2] = p.x += p.y * 0.25f;
        if (bounce(&p, limits)) p.y = -p.y;
    }
    ends[threadIdx.x] = p.x + p.trail[0] * 10 + p.bounces * 100 + sizeof(Particle) * 1000;
}

__global__ void frontier(const int* edges, const bool* is_open, int* depths, bool* goes_on, int n) {
    int node = threadIdx.x;
    if (node < n && is_open[node]) {
        for (const int* edge = edges + 2 * node; edge < edges + 2 * node + 2; ++edge) atomicMax(&depths[*edge % n], node);
        if (node == 0) *goes_on = true;
    }
}

__global__ void pathfinder(const int* wall, int* costs, int rows) {
    __shared__ int line[2][32];
    int x = threadIdx.x, now = 0;
    line[now][x] = wall[x];
    for (int row = 1; row < rows; row++, now ^= 1) {
        __syncthreads();
        int best = min(line[now][x], min(line[now][max(x - 1, 0)], line[now][min(x + 1, 31)]));
        line[!now][x] = best + wall[row * 32 + x];
    }
    costs[x] = line[now][x];
}

__global__ void mandelbrot(short* counts, int limit) {
    float2 c = make_float2(threadIdx.x / 8.0f - 2, blockIdx.x * 0.25f), z = c;
    short count = 0;
    do {
        z = make_float2(z.x * z.x - z.y * z.y + c.x, 2 * z.x * z.y + c.y);
        if (z.x * z.x + z.y * z.y > 4) break;
    } while (++count < limit);
    counts[blockIdx.x * blockDim.x + threadIdx.x] = count;
}

__global__ void black_scholes(const float* x, float* prices) {
    float spot = 10 + x[threadIdx.x], sine, cosine, spread = 0.3f * sqrtf(2 + x[threadIdx.x]);
    sincosf(spot, &sine, &cosine);
    double d = (log(spot / 10) + 0.065) / spread;
    prices[threadIdx.x] = spot * 0.5 * (1 + erf(d / sqrt(2.0))) + sine * cosine + fmodf(spot, 3) + floorf(spot) + __saturatef(sine);
}

__global__ void conversions(const int* x, int* out) {
    int v = x[threadIdx.x] - 50, *own = out + 12 * threadIdx.x, n = 0;
    unsigned char byte = v;
    char PASTE(small, est) = v * 5;
    unsigned u = v;
    own[n++] = (byte << 4) + smallest - (byte + byte) / 3;
    own[n++] = (v < 5u) + 2 * (v < 5) + 4 * (v < 5ll) + 8 * (-1 < sizeof(v));
    own[n++] = v / 7 * 100 + v % 7 + (v >> 2) * 10000;
    own[n++] = (u >> 28) + -u / 0x10000000 + ~byte;
    own[n++] = (long long)v * 0x40000000 >> 31;
    byte += 200.75f - byte / 2 - byte;
    own[n++] = byte + (bool)(v & 4) + !v + 'a' + 010;
    own[n++] = TWICE(abs, v) * OFFSET + __mul24(v, 3) + __clz(v) + __brev(u) % 97 + __umulhi(u, 12345u);
    own[n++] = (v > 0 ? v : 0.5f) * 3;
    int a = 1, b = v > 0 && a++ ? a += 10 : (a--, 7);
    own[n++] = a * 100 + b;
    switch (v & 3) {
    case 0: a = 5;
    default: a += 7;
    case 2: a *= 2; break;
    case 3: { if (v < 0) break; a = -1; }
    }
    own[n++] = a;
    own[n++] = ((const uchar4*)&smallest == nullptr) + (*reinterpret_cast<float*>(&v) != 0 || v);
    own[n++] = 1 << 2 + (v & 1) | v & 6 ^ 3 == 3;
}

__global__ void pack_bytes(const unsigned char* bytes, unsigned char* swapped) {
    unsigned word = ((const unsigned*)bytes)[threadIdx.x];
    reinterpret_cast<unsigned*>(swapped)[threadIdx.x] = word >> 8 | word << 24;
}

} // extern "C"

__constant__ float TAPS[3] = {0.25f, 0.5f, 2.0f};

template <int N>
__device__ float total(const float (&numbers)[N]) {
    float sum = 0;
    for (const auto& number : numbers) sum += number;
    return sum;
}

extern "C" __global__ void ranges(const float* x, float* y) {
    float own = x[threadIdx.x], rows[2][3] = {{1, 2, 3}, {4, own, 6}}, sum = 0;
    for (auto& row : rows)
        for (float& cell : row) cell *= own;
    for (float tap : TAPS) sum += tap *= own;
    for (int whole : rows[1]) {
        if (whole == 0) continue;
        if (whole > 2) break;
        sum += whole;
    }
    const int steps[] = {1, 4, 16};
    for (int step : steps) sum += __shfl_xor_sync(FULL_MASK, sum, step);
    y[threadIdx.x] = sum + total(rows[0]);
}

extern "C" __global__ void hinted(const float* x, float* y) {
    int i = threadIdx.x;
    __stcs(y + i, __ldcs(x + i));
    __stcg(&y[8 + i], __ldca(x + i) + 1);
    __stwb(y + 16 + i, __ldlu(x + i) * 2);
    __stwt(y + 24 + i, x[i] - 1);
    __stcs(reinterpret_cast<float4*>(y + 32) + i, float4{x[i], 1, 2, 3});
}

__device__ int second_byte(unsigned word) { return reinterpret_cast<unsigned char*>(&word)[1]; }

extern "C" __global__ void puns(const float* x, int* out) {
    int i = threadIdx.x, *own = out + 8 * i;
    float4 raw = reinterpret_cast<const float4*>(x)[i];
    unsigned char* bytes = reinterpret_cast<unsigned char*>(&raw);
    own[0] = bytes[2 * i + 1];
    bytes[6] ^= 0x10;
    raw.z += raw.y;
    own[1] = __float_as_int(raw.z);
    long long wide = -3 - i;
    int2 ends = reinterpret_cast<int2&>(wide);
    own[2] = ends.x, own[3] = ends.y;
    int words[2] = {-i, i << 20};
    own[4] = ((signed char*)words)[i];
    own[5] = words[i % 2];
    own[6] = second_byte(1000 * i);
}
