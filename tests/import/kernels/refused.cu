__global__ void leaves_early(float* x, int n) {
    if (threadIdx.x >= n) return;
    __syncthreads();
    x[threadIdx.x] = 1;
}

__global__ void assembles(unsigned* x) {
    asm("mov.u32 %0, %%laneid;" : "=r"(x[0]));
}
