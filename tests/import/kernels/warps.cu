// Threads that work together: reductions, scans, sorts and votes.
#include "common.cuh"

__device__ float warp_sum(float value) {
    for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_down_sync(FULL_MASK, value, offset);
    return value;
}

__device__ float block_sum(float value) {
    static __shared__ float partial[32];
    int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    value = warp_sum(value);
    if (lane == 0) partial[warp] = value;
    __syncthreads();
    value = threadIdx.x < blockDim.x / warpSize ? partial[lane] : 0;
    if (warp == 0) value = warp_sum(value);
    return value;
}

template <class T>
__device__ void exchange(T& a, T& b) { T kept = a; a = b; b = kept; }

extern "C" {

__global__ void shuffle_sum(const float* x, float* total, int n) {
    float sum = 0;
    EACH(i, n) sum += x[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

__global__ void warp_softmax(const float* x, float* y, int rows, int width) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) >> 5, lane = threadIdx.x & 31;
    if (row >= rows) return;
    x += row * width;
    float peak = __int_as_float(0xff7fffff), sum = 0;
    for (int i = lane; i < width; i += 32) peak = max(peak, x[i]);
    for (int mask = 16; mask; mask >>= 1) peak = fmaxf(peak, __shfl_xor_sync(FULL_MASK, peak, mask));
    for (int i = lane; i < width; i += 32) sum += expf(x[i] - peak);
    sum = __shfl_sync(FULL_MASK, warp_sum(sum), 0);
    for (int i = lane; i < width; i += 32) y[row * width + i] = expf(x[i] - peak) / sum;
}

// The warps take different numbers of rows, and leave their loops in different ways.
__global__ void rows_by_warps(const float* x, float* sums, int rows) {
    int lane = threadIdx.x % 32;
    for (int row = threadIdx.x / 32; row < rows; row += blockDim.x / 32) {
        if (row == 4) continue;
        float sum = row % 2 ? warp_sum(x[row * 32 + lane]) : -x[row * 32];
        if (lane == 0) sums[row] = sum;
        if (row == 5) break;
    }
}

__global__ void votes(const int* x, unsigned* out) {
    int value = x[threadIdx.x], steps = 0;
    unsigned odd = __ballot_sync(FULL_MASK, value & 1);
    out[3 * threadIdx.x] = __popc(odd & ((1u << threadIdx.x % 32) - 1)) + 100 * __all_sync(FULL_MASK, value >= 0) + 1000 * __ffs(odd);
    if (threadIdx.x >= 32) {
        while (__any_sync(FULL_MASK, value > 1)) { value /= 2; steps++; }
    }
    out[3 * threadIdx.x + 1] = steps;
    out[3 * threadIdx.x + 2] = __syncthreads_count(x[threadIdx.x] > 20);
}

__global__ void segmented_scan(int* x) {
    int value = x[threadIdx.x];
    for (int by = 1; by < 8; by <<= 1) {
        int earlier = __shfl_up_sync(FULL_MASK, value, by, 8);
        if (threadIdx.x % 8 >= by) value += earlier;
    }
    x[threadIdx.x] = value * 1000 + __shfl_sync(FULL_MASK, value, 21, 16) - __shfl_down_sync(FULL_MASK, value, 3, 4);
}

__global__ void block_scan(const int* x, int* y) {
    extern __shared__ int buffer[];
    int *from = buffer, *to = buffer + blockDim.x, t = threadIdx.x;
    from[t] = t > 0 ? x[t - 1] : 0;
    __syncthreads();
    for (int by = 1; by < blockDim.x; by *= 2) {
        to[t] = from[t] + (t >= by ? from[t - by] : 0);
        int* kept = from; from = to; to = kept;
        __syncthreads();
    }
    y[t] = from[t] + (int)(from - buffer);
}

__global__ void bitonic_sort(int* keys) {
    __shared__ int own[64];
    const unsigned t = threadIdx.x;
    own[t] = keys[t];
    __syncthreads();
    for (unsigned size = 2; size <= 64; size <<= 1)
        for (unsigned stride = size >> 1; stride > 0; stride >>= 1) {
            unsigned other = t ^ stride;
            if (other > t && (own[t] > own[other]) == !(t & size)) exchange(own[t], own[other]);
            __syncthreads();
        }
    keys[t] = own[t];
}

__global__ void histogram(const unsigned char* bytes, unsigned int* counts, int n) {
    __shared__ unsigned int own[16];
    if (threadIdx.x < 16) own[threadIdx.x] = 0;
    __syncthreads();
    EACH(i, n) atomicAdd(&own[bytes[i] >> 4], 1);
    __syncthreads();
    if (threadIdx.x < 16) atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}

__device__ void atomic_max(float* address, float value) {
    int *bits = (int*)address, old = atomicOr(bits, 0), assumed;
    do {
        assumed = old;
        old = atomicCAS(bits, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
    } while (assumed != old);
}

__global__ void extremes(const float* x, float* peak, int* least, unsigned* counter) {
    float value = x[threadIdx.x];
    atomic_max(peak, value);
    atomicMin(least, (int)(value * 100));
    atomicInc(counter, 9);
    atomicDec(counter + 1, 6);
}

__global__ void transpose(const float* x, float* y, int side) {
    __shared__ float tile[TILE][TILE + 1];
    float (*rows)[TILE + 1] = tile;
    rows[threadIdx.y][threadIdx.x] = x[(blockIdx.y * TILE + threadIdx.y) * side + blockIdx.x * TILE + threadIdx.x];
    __syncthreads();
    y[(blockIdx.x * TILE + threadIdx.y) * side + blockIdx.y * TILE + threadIdx.x] = (&tile[0][0])[threadIdx.x * (TILE + 1) + threadIdx.y];
}

} // extern "C"

template <typename T, unsigned int SIZE>
__global__ void tree_sum(const T* x, T* sums, T scale, int n) {
    extern __shared__ __align__(8) unsigned char bytes[];
    T* partial = reinterpret_cast<T*>(bytes);
    int* counts = (int*)(bytes + SIZE * sizeof(T));
    unsigned t = threadIdx.x, i = blockIdx.x * SIZE + t;
    partial[t] = i < n ? x[i] : T(0);
    counts[t] = i < n;
    __syncthreads();
    for (unsigned half = SIZE / 2; half > 0; half >>= 1) {
        if (t < half) partial[t] += partial[t + half], counts[t] += counts[t + half];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0] * scale / counts[0];
}
template __global__ void tree_sum<float, 32>(const float*, float*, float, int);
template __global__ void tree_sum<int, 32>(const int*, int*, int, int);

__device__ void add_neighbour(int& own, int by) { own += own > 20 && by > 0 ? by : 0; own += __shfl_xor_sync(0xffffffff, own, by); }
__device__ int if_large(int value) { return value > 1000 ? 0 : __shfl_xor_sync(0xffffffff, value, 4); }

extern "C" __global__ void one_warp_only(int* x) {
    if (threadIdx.x < 32) {
        add_neighbour(x[threadIdx.x], 1);
        int& own = x[threadIdx.x];
        add_neighbour(own, 2);
        own += if_large(2000) + if_large(own);
    }
}
