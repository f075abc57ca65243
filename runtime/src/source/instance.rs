//! The text that a device compiles for one instance of a kernel, and what it asks of the device.

use kernova_schedules::convention::PORTABLE_BINDINGS;

use super::template::{Instance, Output};
use super::{Language, Options};
use crate::descriptor::Kernel;

pub(crate) struct Source {
    pub text: String,
    pub entry: &'static str,
    pub needs_f64: bool,
    /// Also set by `f64`.
    pub needs_i64: bool,
    pub needs_atomic64: bool,
    /// The extensions that a device must be found to get right.
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code))]
    pub needs_shorts: bool,
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code))]
    pub needs_halves: bool,
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code))]
    pub needs_matrices: bool,
    /// The shared memory that the text declares, and what a launch on CUDA must add.
    pub shared_bytes: u64,
    #[cfg_attr(not(feature = "cuda-backend"), expect(dead_code))]
    pub dynamic_bytes: u64,
    /// The arrays of one thread, and the tables that it has a copy of.
    pub local_bytes: u64,
    /// How deeply a shader compiler will nest its branches. Only WGSL says.
    pub nesting: u64,
    /// The kernel can fault or print, so it needs the status buffer.
    pub has_status: bool,
    /// For each buffer, whether WGSL reads it from the pool binding instead of its own.
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code))]
    pub pooled: Vec<bool>,
    /// How many storage buffers WGSL binds. It passes `max_bindings` if pooling cannot help.
    pub bindings: u32,
}

/// Gives `None` for a stage that was scheduled for other devices alone.
pub(crate) fn fill(kernel: &Kernel, language: Language, options: Options) -> Option<Source> {
    let (sources, has_matrices) =
        (kernel.sources.as_ref()?, language == Language::Wgsl && options.extensions.matrix_side > 0);
    let (entry, template) =
        sources.template(language).or(sources.template(Language::CooperativeWgsl).filter(|_| has_matrices))?;
    let has_status = kernel.prints || kernel.has_kept_checks || (options.hoisted_checks && kernel.proof.is_some());
    let unpooled = kernel.buffers.len() + usize::from(has_status);
    let first_pooled = match language {
        Language::Wgsl | Language::CooperativeWgsl => {
            first_pooled(kernel, unpooled.saturating_sub(options.max_bindings as usize))
        }
        Language::Cuda | Language::Hip | Language::OpenCl => usize::MAX,
    };
    let pooled: Vec<_> =
        kernel.buffers.iter().enumerate().map(|(index, buffer)| index >= first_pooled && !buffer.writable).collect();
    let bindings = unpooled - pooled.iter().filter(|&&pooled| pooled).count().saturating_sub(1);

    let instance = Instance { kernel, options, first_pooled, stage: None };
    let mut measure = Output::new(&mut []);
    instance.write(template, &mut measure);
    let needs = measure.needs;
    measure.preamble(language, needs);
    let mut bytes = vec![0; measure.len];
    let mut output = Output::new(&mut bytes);
    output.preamble(language, needs);
    instance.write(template, &mut output);
    let text = String::from_utf8(bytes).expect("templates are cut only at ASCII characters");

    Some(Source {
        text,
        entry,
        needs_f64: needs.f64,
        needs_i64: needs.i64,
        needs_atomic64: needs.atomic64,
        needs_shorts: needs.shorts,
        needs_halves: needs.halves,
        needs_matrices: needs.matrices,
        shared_bytes: needs.shared_bytes,
        dynamic_bytes: needs.dynamic_bytes,
        local_bytes: needs.local_bytes,
        nesting: needs.nesting,
        has_status,
        pooled,
        bindings: bindings as u32,
    })
}

/// Where pooling must start to save `excess` bindings. The pool takes one itself.
fn first_pooled(kernel: &Kernel, excess: usize) -> usize {
    if excess == 0 || kernel.buffers.len() < PORTABLE_BINDINGS {
        return usize::MAX;
    }
    (0..kernel.buffers.len()).rev().filter(|&index| !kernel.buffers[index].writable).nth(excess).unwrap_or(usize::MAX)
}
