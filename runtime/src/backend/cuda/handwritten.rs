//! Loads and launches the user's own CUDA C and PTX.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::{fmt, ptr};

use cudarc::driver::sys::CUfunction_attribute as Attribute;

use super::module::Module;
use super::nvrtc::Binaries;
use super::{Cuda, address};
use crate::backend::gpu::{self, KernelArgument, Passed};
use crate::device::{Counter, Step, lock};
use crate::launch::check_group_size;
use crate::{Device, Error, Result};

/// The user's modules, by text and entry point. They stay until the device is dropped.
pub(super) type Handwritten = HashMap<(String, &'static str), Module>;

/// A kernel in hand-written CUDA C or PTX, loaded on one device.
///
/// ```no_run
/// use kernova::{CudaKernel, Device, KernelArgument, Tensor};
///
/// let source = r#"extern "C" __global__ void scale(float factor, float* x) { x[threadIdx.x] *= factor; }"#;
/// let device = Device::open("cuda")?;
/// let mut x = Tensor::<f32>::zeros(&device, [64])?;
/// let scale = CudaKernel::compile(&device, source, "scale")?;
/// let arguments = [KernelArgument::value(&2.0f32), KernelArgument::output(&mut x)];
/// // SAFETY: these are the kernel's parameters, and each thread has an element.
/// unsafe { scale.launch([1, 1, 1], [64, 1, 1], 0, &arguments)? };
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct CudaKernel {
    device: Device,
    entry: &'static str,
    /// A copy of the handles that the device owns.
    module: Module,
    /// Its launch bounds or its registers may allow fewer than the device does.
    max_threads: u32,
}

impl CudaKernel {
    /// Compiles CUDA C with NVRTC and the device's [`Options`](crate::Options), or finds it in the
    /// caches. `entry` names an `extern "C" __global__` function.
    ///
    /// A source with an `#include` is not kept on disk, since the header may change.
    pub fn compile(device: &Device, source: &str, entry: &str) -> Result<CudaKernel> {
        CudaKernel::load(device, source, entry, "cu", |cuda| {
            cuda.compiler.build(source, entry, None, &device.queue.counters, |binaries| Module::load(binaries, entry))
        })
    }

    /// Loads PTX, which the driver compiles and keeps in a cache of its own.
    pub fn from_ptx(device: &Device, ptx: &str, entry: &str) -> Result<CudaKernel> {
        CudaKernel::load(device, ptx, entry, "ptx", |_| {
            let binaries = Binaries { cubin: Vec::new(), ptx: [ptx.as_bytes(), &[0]].concat() };
            Module::load(&binaries, entry).inspect(|_| device.queue.counters.count(Counter::Compiles))
        })
    }

    fn load(
        device: &Device,
        text: &str,
        entry: &str,
        extension: &str,
        build: impl FnOnce(&Cuda) -> Result<Module, String>,
    ) -> Result<CudaKernel> {
        let entry = gpu::lasting(entry);
        let cuda = Cuda::of(device, entry)?;
        let _entered = cuda.report(cuda.stream.enter())?;
        let module = match lock(&cuda.handwritten).entry((text.to_owned(), entry)) {
            Entry::Occupied(loaded) => *loaded.get(),
            Entry::Vacant(vacant) => {
                let _span = tracing::debug_span!("load", kernel = entry).entered();
                gpu::dump(entry, extension, text);
                *vacant.insert(build(cuda).map_err(|log| cuda.refusal(entry, log))?)
            }
        };
        let max_threads = cuda.report(module.attribute(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK))?;
        Ok(CudaKernel { device: device.clone(), entry, module, max_threads })
    }

    /// Queues `groups` blocks of `group_size` threads, each with `shared_bytes` of dynamic shared
    /// memory. A tensor is passed as a pointer to its first element, and an empty grid does nothing.
    ///
    /// # Safety
    ///
    /// The arguments match the kernel's parameters in number and size. The kernel accesses nothing
    /// outside its tensors, and writes only those given as [`KernelArgument::output`].
    pub unsafe fn launch(
        &self,
        groups: [u32; 3],
        group_size: [u32; 3],
        shared_bytes: u32,
        arguments: &[KernelArgument<'_>],
    ) -> Result<()> {
        let cuda = Cuda::of(&self.device, self.entry)?;
        let threads: u32 = check_group_size(self.entry, &self.device, group_size)?.iter().product();
        if threads > self.max_threads {
            let reason = format!("its group size is {threads} threads, and its code allows {}", self.max_threads);
            return Err(Error::unsupported(self.entry, &cuda.info, reason));
        }
        gpu::run(
            &self.device,
            Step { kernel: self.entry, schedule: None, id: None, groups, group_size },
            arguments,
            |timed| {
                let (_entered, stream) = (cuda.report(cuda.stream.enter())?, cuda.stream.shared.cu_stream());
                let mut kernels = lock(&cuda.kernels);
                (self.module.allow_shared_memory(shared_bytes))
                    .map_err(|reason| Error::unsupported(self.entry, &cuda.info, reason))?;
                let (timer, addresses, pointers) = kernels.timer_and_scratch();
                addresses.extend(arguments.iter().map(|argument| match &argument.0 {
                    Passed::Tensor { region, .. } => address(region.span),
                    Passed::Value(_) => 0,
                }));
                pointers.extend(arguments.iter().zip(&*addresses).map(|(argument, address)| match &argument.0 {
                    Passed::Tensor { .. } => ptr::from_ref(address).cast_mut().cast::<c_void>(),
                    Passed::Value(bytes) => bytes.as_ptr().cast_mut().cast(),
                }));
                timer.around(timed, cuda, || {
                    // SAFETY: the caller's promise. The driver only reads the arguments, and copies them.
                    cuda.report(unsafe { self.module.launch(groups, group_size, shared_bytes, stream, pointers) })
                })
            },
        )
    }
}

impl fmt::Debug for CudaKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CudaKernel").field("entry", &self.entry).field("device", &self.device).finish_non_exhaustive()
    }
}
