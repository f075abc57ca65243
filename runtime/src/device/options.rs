//! The choices that are made when a device is opened.

use crate::DiskCache;

/// How [`Device::open_with`](crate::Device::open_with) sets a device up.
///
/// Each field names the back ends that it affects, and the others ignore it, so one value serves
/// whichever device is opened.
///
/// ```
/// let mut options = kernova::Options::default();
/// options.line_info = true;
/// let device = kernova::Device::best_with(&options)?;
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// CUDA, HIP: how hard the code is optimised, from 0 to the default of 3. OpenCL: 0 turns that off.
    pub opt_level: u8,
    /// CUDA, HIP, OpenCL: approximate division and square roots, and flush subnormals. The documented
    /// error bounds then no longer hold. Off by default.
    pub fast_math: bool,
    /// CUDA, HIP: unoptimised code with full debug information, for `cuda-gdb` or `rocgdb`.
    pub debug_info: bool,
    /// CUDA, HIP: a map from instructions to Rust lines, for profilers.
    pub line_info: bool,
    /// CUDA: a target such as `sm_86` or `compute_80`. The default is the GPU's own.
    pub architecture: Option<String>,
    /// CUDA: the most registers that a thread may use.
    pub max_registers: Option<u32>,
    /// CUDA: further flags for NVRTC.
    pub compiler_flags: Vec<String>,
    /// Where compiled GPU kernels and the tuner's winners are kept between runs. The default is
    /// [`DiskCache::from_env`].
    pub disk_cache: Option<DiskCache>,
    /// wgpu: use only the limits and features that every WebGPU device has, to see on a large GPU
    /// how a program fares on a small one.
    pub webgpu_baseline: bool,
    /// CUDA: give each tensor an allocation of exactly its size, and pool none, so that `compute-sanitizer` sees
    /// every access outside a tensor. It is slow. Off by default.
    pub exact_allocations: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            opt_level: 3,
            fast_math: false,
            debug_info: false,
            line_info: false,
            architecture: None,
            max_registers: None,
            compiler_flags: Vec::new(),
            disk_cache: DiskCache::from_env(),
            webgpu_baseline: false,
            exact_allocations: false,
        }
    }
}
