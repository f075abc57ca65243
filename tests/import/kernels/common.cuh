#pragma once
#ifndef __CUDACC_RTC__
#include <cuda_runtime.h>
#include <stdio.h>
#include "device_launch_parameters.h"
#endif

#define TILE 8
#define FULL_MASK 0xffffffffu
#define AT(row, column, width) ((row) * (width) + (column))
#define EACH(i, n) \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)

template <typename T>
__device__ __forceinline__ T clamped(T value, T low, T high) { return value < low ? low : value > high ? high : value; }

__host__ __device__ constexpr int round_up(int a, int b) { return (a + b - 1) / b * b; }
