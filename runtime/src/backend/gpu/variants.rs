//! Writes every variant of a kernel's WGSL and HIP to the folder `KERNOVA_DUMP_VARIANTS`, whatever device runs it.
//!
//! `KERNOVA_DUMP` shows what one device compiled. This shows what any GPU could be given, so that
//! it can be put through the compilers of platforms that are not at hand.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use kernova_schedules::convention::PORTABLE_BINDINGS;

use super::open_group_size;
use super::programs::write_source;
use crate::descriptor::{GroupSize, Kernel};
use crate::device::{Limits, lock};
use crate::source::{self, Language};

/// The shared memory of a group on AMD's GPUs.
const AMD_SHARED_BYTES: u64 = 64 << 10;

/// `chosen_from` is the shared memory below which a device is given another schedule instead.
#[inline]
pub(crate) fn dump_variants(kernel: &Kernel, grid: [usize; 3], chosen_from: u32) {
    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os("KERNOVA_DUMP_VARIANTS").filter(|folder| !folder.is_empty()).map(Into::into));
    if let Some(folder) = &*FOLDER {
        [kernel].into_iter().chain(kernel.in_vectors).for_each(|each| write_variants(folder, each, grid, chosen_from));
    }
}

#[cold]
fn write_variants(folder: &Path, kernel: &Kernel, grid: [usize; 3], chosen_from: u32) {
    type Variant = (TypeId, &'static [u64], [u32; 3]);
    static WRITTEN: Mutex<BTreeSet<Variant>> = Mutex::new(BTreeSet::new());
    let group_size = match kernel.group_size {
        GroupSize::Fixed(size) => size,
        GroupSize::Open | GroupSize::Subgroup => {
            let limits = Limits { group_threads: u32::MAX, group_size: [u32::MAX; 3], ..Limits::default() };
            open_group_size(grid.map(|axis| axis.try_into().unwrap_or(u32::MAX)), &limits)
        }
    };
    if !lock(&WRITTEN).insert(((kernel.id)(), kernel.spec_constants, group_size)) {
        return;
    }
    let checks: &[bool] = if kernel.proof.is_some() { &[false, true] } else { &[false] };
    let extensions = source::Extensions::NONE;
    for &hoisted_checks in checks {
        let options =
            source::Options { group_size, hoisted_checks, subgroups: true, max_bindings: u32::MAX, extensions };
        let hip = source::fill(kernel, Language::Hip, options).filter(|source| source.shared_bytes <= AMD_SHARED_BYTES);
        hip.iter().for_each(|source| write_source(folder, source.entry, Language::Hip.extension(), &source.text));
    }
    // A file is named by its hash, so a choice that changes nothing adds none.
    let plain = checks.iter().flat_map(|&checks| [(checks, false, extensions), (checks, true, extensions)]);
    let as_on_metal = source::Extensions { shorts: true, halves: true, matrix_side: 8 };
    for (hoisted_checks, subgroups, extensions) in plain.chain([(false, true, as_on_metal)]) {
        let fill = |max_bindings| {
            let options = source::Options { group_size, hoisted_checks, subgroups, max_bindings, extensions };
            source::fill(kernel, Language::Wgsl, options)
        };
        let Some(pooled) = fill(PORTABLE_BINDINGS as u32) else { continue };
        let unpooled = pooled.pooled.contains(&true).then(|| fill(u32::MAX)).flatten();
        for source in [&pooled].into_iter().chain(&unpooled) {
            let text = format!(
                "// shared_bytes={} chosen_from={chosen_from} bindings={} pooled_bindings={} i64={} f64={}\n{}",
                source.shared_bytes, source.bindings, pooled.bindings, source.needs_i64, source.needs_f64, source.text
            );
            write_source(folder, source.entry, "wgsl", &text);
        }
    }
}
