//! Hand-written CUDA C and PTX.

use kernova::prelude::*;
use kernova::{CudaKernel, DiskCache, KernelArgument, Options};

use crate::devices::device;
use crate::{assert_refused, child, poisoned, saxpy};

/// Each group reverses its part through dynamic shared memory.
const REVERSE: &str = r#"
struct Line { float scale; unsigned char shift; };

extern "C" __global__ void __launch_bounds__(64) reverse(Line line, const float* x, float* y) {
    extern __shared__ float part[];
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    part[threadIdx.x] = x[i];
    __syncthreads();
    y[i] = line.scale * part[blockDim.x - 1 - threadIdx.x] + line.shift;
}
"#;

const STORE: &str = "
.version 7.0
.target sm_75
.address_size 64
.visible .entry store(.param .u64 target, .param .u32 value) {
    .reg .b32 %r<2>;
    .reg .b64 %rd<3>;
    ld.param.u64 %rd1, [target];
    ld.param.u32 %r1, [value];
    cvta.to.global.u64 %rd2, %rd1;
    st.global.u32 [%rd2], %r1;
    ret;
}
";

#[kernel]
#[derive(Clone, Copy)]
struct Line {
    scale: f32,
    shift: u8,
}

fn reverse(
    kernel: &CudaKernel,
    [groups, threads, shared]: [u32; 3],
    x: &Tensor<f32>,
    y: &mut Tensor<f32>,
) -> kernova::Result<()> {
    let arguments =
        [KernelArgument::value(&Line { scale: 2.0, shift: 100 }), KernelArgument::input(x), KernelArgument::output(y)];
    // SAFETY: each test gives an element to each thread, or expects the launch to be refused.
    unsafe { kernel.launch([groups, 1, 1], [threads, 1, 1], shared, &arguments) }
}

#[test]
fn cuda_c_runs_in_order_with_generated_kernels_and_is_profiled() {
    let Some(device) = device("cuda") else { return };
    let kernel = CudaKernel::compile(&device, REVERSE, "reverse").unwrap();
    let [x, mut y] = [[1.0, 2.0, 3.0, 4.0], [0.0; 4]].map(|values| Tensor::from_slice(&device, &values, [4]).unwrap());
    let profiler = device.start_profiler().unwrap();
    // More shared memory than a kernel gets without asking.
    reverse(&kernel, [2, 2, 60_000], &x, &mut y).and(saxpy(1.0, &x, &mut y)).unwrap();
    reverse(&kernel, [0, 2, 8], &x, &mut y).and(device.warm(|| reverse(&kernel, [2, 2, 8], &x, &mut y))).unwrap();
    let profile = profiler.finish().unwrap();
    assert_eq!(profile.launches().iter().map(|launch| launch.kernel).collect::<Vec<_>>(), ["reverse", "saxpy"]);
    assert_eq!(y.to_vec().unwrap(), [105.0, 104.0, 111.0, 110.0]);

    reverse(&kernel, [1, 1, 4], &poisoned(&device), &mut y).unwrap();
    assert_refused(y.to_vec(), "the index is 5");
}

#[test]
fn ptx_writes_to_a_view() {
    let Some(device) = device("cuda") else { return };
    let (kernel, mut values) =
        (CudaKernel::from_ptx(&device, STORE, "store").unwrap(), Tensor::<u32>::zeros(&device, [3]).unwrap());
    let mut middle = values.view_mut(1..2).unwrap();
    // SAFETY: the kernel takes a pointer to one `u32`, and its value.
    unsafe { kernel.launch([1; 3], [1; 3], 0, &[KernelArgument::output(&mut middle), KernelArgument::value(&7u32)]) }
        .unwrap();
    assert_eq!(values.to_vec().unwrap(), [0, 7, 0]);
}

#[test]
fn cuda_c_is_cached_unless_it_includes_a_header() {
    let Some(_) = device("cuda") else { return };
    let (folder, mut options) = (child::folder("handwritten"), Options::default());
    options.disk_cache = Some(DiskCache::new(&folder));
    options.compiler_flags.push(format!("--include-path={}", folder.display()));
    std::fs::write(folder.join("empty.h"), "").unwrap();
    let load = |source: &str| {
        let device = Device::open_with("cuda", &options).unwrap();
        (0..2).for_each(|_| drop(CudaKernel::compile(&device, source, "reverse").unwrap()));
        (device.stats().compiles, device.stats().disk_hits)
    };
    assert_eq!([REVERSE; 2].map(load), [(1, 0), (0, 1)]);
    assert_eq!([format!("  # include \"empty.h\"{REVERSE}").as_str(); 2].map(load), [(1, 0), (1, 0)]);
}

#[test]
fn wrong_sources_and_launches_are_refused_with_the_reason() {
    let Some(device) = device("cuda") else { return };
    assert_refused(CudaKernel::compile(&device, "\n\nvoid broken(", "broken"), "broken.cu(3)");
    assert_refused(CudaKernel::compile(&device, "__global__ void mangled() {}", "mangled"), "extern \"C\"");
    assert_refused(CudaKernel::compile(&Device::cpu(), REVERSE, "reverse"), "needs a CUDA device");
    let kernel = CudaKernel::compile(&device, REVERSE, "reverse").unwrap();
    let [x, mut y] = [(); 2].map(|()| Tensor::zeros(&device, [1]).unwrap());
    assert_refused(reverse(&kernel, [1, 128, 512], &x, &mut y), "its code allows 64");
    assert_refused(reverse(&kernel, [1, 0, 4], &x, &mut y), "has no threads");
    assert_refused(reverse(&kernel, [u32::MAX, 1, 4], &x, &mut y), "its grid is");
    assert_refused(reverse(&kernel, [1, 1, 1 << 30], &x, &mut y), "dynamic shared memory");
    assert_refused(reverse(&kernel, [1, 1, 4], &Tensor::zeros(&Device::cpu(), [1]).unwrap(), &mut y), "is on cpu");
    assert_eq!(y.to_vec().unwrap(), [0.0]);
}

#[test]
fn wrong_ptx_is_a_compile_error() {
    let Some(device) = device("cuda") else { return };
    if child::role().is_none() {
        // Unlike a driver, the emulator breaks its context over this.
        child::run("assembler", &[]);
        return;
    }
    assert_refused(CudaKernel::from_ptx(&device, &STORE.replace("cvta", "cvtb"), "store"), "failed to compile");
}
