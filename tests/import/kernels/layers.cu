// The layers and optimizers of a small network.
#include "common.cuh"

extern "C" {

__global__ void vector_add(float* a, float* b, float* c, int n) {
    int i = blockDim.x * blockIdx.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

__global__ void naive_matmul(const float* __restrict__ A, const float* __restrict__ B, float* C, int M, int N, int K) {
    const int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= M || column >= N) return;
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += A[AT(row, k, K)] * B[AT(k, column, N)];
    C[AT(row, column, N)] = sum;
}

__global__ void __launch_bounds__(TILE * TILE) tiled_matmul(float* A, float* B, float* C, int M, int N, int K) {
    __shared__ float left[TILE][TILE], right[TILE][TILE + 1];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, column = blockIdx.x * TILE + tx;
    float sum = 0.f;
    for (int start = 0; start < K; start += TILE) {
        left[ty][tx] = row < M && start + tx < K ? A[row * K + start + tx] : 0.0f;
        right[ty][tx] = (column < N && start + ty < K) ? B[(start + ty) * N + column] : 0;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k++) sum = fmaf(left[ty][k], right[k][tx], sum);
        __syncthreads();
    }
    if (row < M && column < N) C[row * N + column] = sum;
}

enum Activation { RELU, LEAKY = 2, SIGMOID, GELU, SOFTPLUS };

__device__ float activate(float x, int kind) {
    switch (kind) {
    case RELU: return fmaxf(x, 0.0f);
    case LEAKY: return x > 0 ? x : 0.01f * x;
    case SIGMOID: return 1.0f / (1.0f + __expf(-x));
    case GELU: return 0.5f * x * (1.0f + tanhf(0.7978845608f * (x + 0.044715f * powf(fabsf(x), 2) * x)));
    case SOFTPLUS: return log1pf(expf(x));
    default: break;
    }
    return 0.5f * x * (1 + erff(x * rsqrtf(2)));
}

__global__ void activations(const float* x, float* y, int n) { EACH(i, n) y[i] = activate(x[i], i % 6); }

__global__ void convolve(float* input, float* weights, float* output, int channels, int height, int width, int size) {
    int x = threadIdx.x + blockIdx.x * blockDim.x, y = threadIdx.y + blockIdx.y * blockDim.y, filter = blockIdx.z;
    if (x >= width || y >= height) return;
    float sum = 0.0f;
    const float* weight = weights + filter * channels * size * size;
    for (int c = 0; c < channels; c++)
        for (int dy = -size / 2; dy <= size / 2; dy++)
            for (int dx = -size / 2; dx <= size / 2; dx++, weight++) {
                if (y + dy < 0 || y + dy >= height || x + dx < 0 || x + dx >= width) continue;
                sum += input[(c * height + y + dy) * width + x + dx] * *weight;
            }
    output[(filter * height + y) * width + x] = sum;
}

__device__ float dot(const float* a, const float* b, int n, int stride = 1) {
    float sum = 0;
    while (n-- > 0) {
        sum += *a++ * *b;
        b += stride;
    }
    return sum;
}

__global__ void dense_forward(float* x, float* w, float* bias, float* y, int inputs, int outputs) {
    int row = blockIdx.x, o = threadIdx.x;
    if (o < outputs) y[row * outputs + o] = dot(&x[row * inputs], w + o, inputs, outputs) + (bias != nullptr ? bias[o] : 0.0f);
}

__global__ void dense_backward(float* x, float* w, float* dy, float* dx, float* dw, float* db, int inputs, int outputs) {
    int row = blockIdx.x, i = threadIdx.x;
    if (i < inputs) {
        dx[row * inputs + i] = dot(dy + row * outputs, w + i * outputs, outputs);
        for (int o = 0; o < outputs; o++) atomicAdd(&dw[i * outputs + o], x[row * inputs + i] * dy[row * outputs + o]);
    }
    if (i < outputs) atomicAdd(db + i, dy[row * outputs + i]);
}

__global__ void sgd(float* weights, float* grads, float* velocity, float rate, float momentum, unsigned int n) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        float& v = velocity[i];
        v = momentum * v - rate * grads[i];
        weights[i] += v;
    }
}

__global__ void adam(float* w, float* g, float* m, float* v, float rate, int step, int n) {
    const float beta1 = 0.9f, beta2 = 0.999f;
    EACH(i, n) {
        m[i] = beta1 * m[i] + (1 - beta1) * g[i];
        v[i] = beta2 * v[i] * v[i] + (1 - beta2) * g[i] * g[i];
        w[i] -= rate * (m[i] / (1 - powf(beta1, step))) / (sqrtf(v[i] / (1 - powf(beta2, step))) + 1e-8f);
    }
}

__global__ void max_pool(const float* x, float* y, int* chosen, int width) {
    int column = threadIdx.x, row = blockIdx.x, best = -1;
    float peak = -3.0e38f;
    for (int k = 0; k < 4; k++) {
        int at = (2 * row + (k >> 1)) * width + 2 * column + (k & 1);
        if (x[at] > peak) peak = x[best = at];
    }
    y[row * blockDim.x + column] = peak, chosen[row * blockDim.x + column] = best;
}

__global__ void scale_fours(const float* x, float* y, float by, int n) {
    EACH(i, n / 4) {
        float4 v = reinterpret_cast<const float4*>(x)[i];
        float* parts = (float*)&v;
        for (int k = 0; k < 3; k++) parts[k] *= by;
        *(float4*)(y + 4 * i) = make_float4(v.w, v.x, v.y, v.z);
    }
}

} // extern "C"

template <int BM, int TM, bool ADDS>
__global__ void blocked_matmul(const float* A, const float* B, float* C, int N) {
    constexpr int THREADS = BM / TM;
    __shared__ float rows[BM * round_up(BM, 4)];
    float sums[TM * TM] = {0.0f};
    A += blockIdx.y * BM * N;
    for (int start = 0; start < N; start += BM) {
        float column[TM];
        for (int at = threadIdx.y * THREADS + threadIdx.x; at < BM * BM; at += THREADS * THREADS) rows[at] = A[at / BM * N + start + at % BM];
        __syncthreads();
        for (int k = 0; k < BM; k++) {
            for (int j = 0; j < TM; j++) column[j] = B[(start + k) * N + blockIdx.x * BM + threadIdx.x * TM + j];
            for (int i = 0; i < TM * TM; i++) sums[i] += rows[(threadIdx.y * TM + i / TM) * BM + k] * column[i % TM];
        }
        __syncthreads();
    }
    for (int i = 0; i < TM * TM; i++) {
        float* out = &C[(blockIdx.y * BM + threadIdx.y * TM + i / TM) * N + blockIdx.x * BM + threadIdx.x * TM + i % TM];
        if constexpr (ADDS) *out += sums[i]; else *out = sums[i];
    }
}
template __global__ void blocked_matmul<8, 2, true>(const float*, const float*, float*, int);

#ifndef __CUDACC_RTC__
#include <vector>
#define CHECK(call) do { if ((call) != cudaSuccess) { fprintf(stderr, "%s failed\n", #call); exit(1); } } while (0)

class Timer { public: Timer() : start{0} {} ~Timer(); private: double start; };

int main(int argc, char** argv) {
    std::vector<std::vector<float>> host(3);
    float* device;
    CHECK(cudaMalloc(&device, 1'024 * sizeof(float)));
    auto launch = [&](int n) { vector_add<<<(n + 255) / 256, 256>>>(device, device, device, n); };
    launch(argc > 1 && argv[1][0] == '}' ? 1 : 1024);
    return 0;
}
#endif
