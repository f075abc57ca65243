// The kernels of imported.rs, as a CUDA programmer writes them.
#define TILE 16

__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

__global__ void saxpy_wide(float a, const float* x, float* y, size_t n) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

__global__ void gelu(const float* x, float* y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        float v = x[i];
        y[i] = 0.5f * v * (1.0f + tanhf(0.7978846f * (v + 0.044715f * v * v * v)));
    }
}

__global__ void jacobi(const float* x, float* y, int n) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row > 0 && row < n - 1 && column > 0 && column < n - 1) {
        int at = row * n + column;
        y[at] = 0.25f * (x[at - 1] + x[at + 1] + x[at - n] + x[at + n]);
    }
}

__global__ void naive(const float* x, float* y, int n) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= n || column >= n) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += x[row * n + k] * x[k * n + column];
    y[row * n + column] = sum;
}

__global__ void tiled(const float* x, float* y, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int column = blockIdx.x * TILE + tx, row = blockIdx.y * TILE + ty;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[ty][tx] = x[row * n + start + tx];
        right[ty][tx] = x[(start + ty) * n + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[ty][k] * right[k][tx];
        __syncthreads();
    }
    y[row * n + column] = sum;
}

__global__ void tree(const float* x, float* y) {
    __shared__ float partial[256];
    unsigned t = threadIdx.x;
    partial[t] = x[blockIdx.x * blockDim.x + t];
    __syncthreads();
    for (unsigned half = 128; half > 0; half >>= 1) {
        if (t < half) partial[t] += partial[t + half];
        __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = partial[0];
}

__global__ void shuffled(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = x[i];
    for (int by = 2; by > 0; by /= 2) sum += __shfl_xor_sync(0xffffffff, sum, by);
    y[i] = sum;
}
