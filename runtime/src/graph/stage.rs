//! Runs one stage of a graph: takes the first variant whose schedule suits the sizes, and launches that schedule's grid.

use std::iter::repeat;

use kernova_schedules::{Gpu, Grid, Problem, Variant};

use super::Call;
use super::specialize::specialized;
use crate::backend::cpu::{can_run, workers};
use crate::descriptor::Kernel;
use crate::launch::{Buffer, is_cpu, launch_scheduled, output};
use crate::tensor::uninit;
use crate::{BackendKind, DeviceInfo, Result, Tensor};

/// The most buffers that are gathered without the heap.
const INLINE_BUFFERS: usize = 16;

/// Sums that one stage has handed on to the next, as the first launch of a split stage would have left them.
pub(super) struct Partials {
    words: Tensor<u32>,
    splits: u64,
}

impl Call {
    /// `scalars` begins with room for a [`Tuning`](kernova_schedules::Tuning).
    pub fn stage(
        &self,
        variants: &[(&'static Kernel, Variant)],
        buffers: &[Buffer<'_>],
        scalars: &mut [u64],
    ) -> Result<()> {
        #[cfg(all(feature = "__testing", feature = "wgpu"))]
        variants.iter().for_each(|each| crate::backend::gpu::dump_variants(each.0, [1; 3], each.1.shared_bytes));
        let inherited = self.inherited.take();
        let splits = inherited.as_ref().map(|partials| partials.splits);
        let Some((kernel, variant, grid)) = self.choose(variants, buffers, scalars, splits) else { return Ok(()) };
        let scalars = &mut scalars[..variant.scalars];
        let mut run = |buffers: &[Buffer<'_>]| {
            grid.launches(variant).try_for_each(|(tuning, size)| {
                tuning.write(scalars);
                let kernel = specialized(kernel, variant, &grid, scalars);
                launch_scheduled(kernel, Some(variant.schedule.name()), [size as usize, 1, 1], buffers, scalars)
            })
        };
        match inherited {
            Some(mut partials) => with_buffer(buffers, output(&mut partials.words), run),
            None => self.with_partials(variant.partials, &grid, buffers, &mut run),
        }
    }

    /// Nothing, if the stage has no results.
    fn choose<'a>(
        &self,
        variants: &'a [(&'static Kernel, Variant)],
        buffers: &[Buffer<'_>],
        scalars: &[u64],
        inherited: Option<u64>,
    ) -> Option<(&'static Kernel, &'a Variant, Grid)> {
        let (on_cpu, gpu) = (is_cpu(&self.device), &gpu(self.device.info()));
        let sanitizes = self.device.info().backend == BackendKind::Sanitizer;
        let is_aligned = on_cpu || buffers.iter().all(Buffer::is_aligned);
        let has_empty_buffer = buffers.iter().any(|buffer| buffer.span.bytes == 0);
        // Only one schedule can finish inherited sums.
        let forced = super::forced::variants(variants).filter(|_| inherited.is_none());
        for (&(kernel, ref variant), is_forced) in forced.zip(repeat(true)).chain(variants.iter().zip(repeat(false))) {
            if !if on_cpu { can_run(kernel, sanitizes) } else { kernel.sources.is_some() && variant.fits(gpu) } {
                continue;
            }
            let (schedule, extents, has_checks) =
                (variant.schedule, variant.extents_for(scalars), kernel.has_kept_checks);
            let problem = Problem {
                variant,
                extents,
                scalars,
                is_aligned,
                has_empty_buffer,
                has_checks,
                inherited,
                gpu,
                workers,
            };
            let is_faulty =
                || variant.cores == kernova_schedules::Cores::Cooperative && !self.device.queue.backend.has_matrices();
            if !problem.is_within_limits() || !(is_forced || schedule.pays(&problem)) || is_faulty() {
                continue;
            } else if schedule.results(extents) == 0 {
                return None;
            } else if let Some(grid) = schedule.grid(&problem) {
                return Some((kernel, variant, grid));
            }
        }
        unreachable!("each stage has a variant that suits any sizes")
    }

    /// Calls `run` with a buffer appended for each of `words`.
    fn with_partials(
        &self,
        words: &[u32],
        grid: &Grid,
        buffers: &[Buffer<'_>],
        run: &mut dyn FnMut(&[Buffer<'_>]) -> Result<()>,
    ) -> Result<()> {
        let Some((&first, rest)) = words.split_first() else { return run(buffers) };
        let mut words = uninit(&self.device, &[(grid.partials() * u64::from(first)) as usize])?;
        with_buffer(buffers, output(&mut words), |buffers| self.with_partials(rest, grid, buffers, run))?;
        if grid.hands_on {
            self.inherited.set(Some(Partials { words, splits: grid.tuning.active_splits }));
        }
        Ok(())
    }
}

fn gpu(info: &DeviceInfo) -> Gpu {
    Gpu {
        multiprocessors: info.multiprocessors,
        has_subgroups: info.features.subgroups,
        least_subgroup: info.least_subgroup,
        group_threads: info.limits.group_threads.min(info.limits.group_size[0]),
        shared_bytes: info.limits.shared_memory,
        dynamic_shared_bytes: info.dynamic_shared_memory,
        cores: info.cores,
        is_software: info.is_software,
    }
}

fn with_buffer<'a, R>(buffers: &[Buffer<'a>], last: Buffer<'a>, run: impl FnOnce(&[Buffer<'a>]) -> R) -> R {
    if buffers.len() >= INLINE_BUFFERS {
        return run(&[buffers, &[last]].concat());
    }
    let mut all = [last; INLINE_BUFFERS];
    all[..buffers.len()].copy_from_slice(buffers);
    run(&all[..=buffers.len()])
}
