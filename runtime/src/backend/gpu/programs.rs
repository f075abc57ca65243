//! The kernels that a queue has loaded, and the checks that a kernel passes before it is.

use std::any::TypeId;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use crate::backend::Dispatch;
use crate::device::{Counter, DeviceInfo};
use crate::source::{self, Language, Source};
use crate::{Error, Result};

/// Loaded code, by kernel instance, specialization constants, group size and whether the hoisted checks are left out.
pub(crate) struct Programs<P>(HashMap<Key, P>);

type Key = (TypeId, &'static [u64], [u32; 3], bool);

impl<P> Programs<P> {
    pub fn new() -> Self {
        Programs(HashMap::new())
    }

    /// The code for a launch. A failure is not remembered, since its cause may pass.
    pub fn get(&mut self, dispatch: &Dispatch<'_>, load: impl FnOnce() -> Result<P>) -> Result<&mut P> {
        match self.0.entry((
            (dispatch.kernel.id)(),
            dispatch.kernel.spec_constants,
            dispatch.launch.group_size,
            dispatch.proven,
        )) {
            Entry::Occupied(entry) => {
                dispatch.counters.count(Counter::MemoryHits);
                Ok(entry.into_mut())
            }
            Entry::Vacant(entry) => {
                let _span = tracing::debug_span!("load", kernel = dispatch.kernel.name).entered();
                Ok(entry.insert(load()?))
            }
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut P> {
        self.0.values_mut()
    }
}

/// The text for a launch, if the device has all that it needs.
pub(crate) fn checked_source(
    dispatch: &Dispatch<'_>,
    language: Language,
    max_bindings: u32,
    extensions: source::Extensions,
    info: &DeviceInfo,
) -> Result<Source> {
    let options = source::Options {
        group_size: dispatch.launch.group_size,
        hoisted_checks: !dispatch.proven,
        subgroups: info.features.subgroups,
        max_bindings,
        extensions,
    };
    let source = source::fill(dispatch.kernel, language, options);
    let threads = options.group_size.into_iter().map(u64::from).product::<u64>();
    let local_bytes = info.local_bytes.min(info.group_local_bytes / threads.max(1));
    let reason = match source {
        None => "it was built for the CPU alone".to_owned(),
        Some(source) if source.needs_atomic64 && !info.features.atomic64 => {
            "it uses 64-bit atomics (`Atomic<u64>`, `Atomic<i64>` or `Atomic<f64>`), which the device lacks".to_owned()
        }
        Some(source) if source.needs_f64 && !info.features.f64 => {
            "it uses `f64`, which the device lacks; unsuffixed float literals default to `f64`, so write \
             `1.0f32` or give the variable a type if `f32` was meant"
                .to_owned()
        }
        Some(source) if source.needs_i64 && !info.features.i64 => {
            "it needs 64-bit integers (for `i64`, `u64` or `f64`), which the device lacks".to_owned()
        }
        Some(source) if source.shared_bytes > info.limits.shared_memory.into() => format!(
            "it uses {} bytes of shared memory, and the limit is {}",
            source.shared_bytes, info.limits.shared_memory
        ),
        Some(source) if source.local_bytes > local_bytes => format!(
            "each thread's own arrays and constant tables take {} bytes, and the limit is {local_bytes}; use a tensor or shared memory",
            source.local_bytes
        ),
        Some(source) if source.nesting > info.nesting => format!(
            "its branches, with the returns and checks between them, nest {} deep, and the limit is {}",
            source.nesting, info.nesting
        ),
        Some(source) if source.bindings > max_bindings => {
            format!("it binds {} storage buffers, and the limit is {max_bindings}", source.bindings)
        }
        Some(source) => {
            dump(source.entry, language.extension(), &source.text);
            return Ok(source);
        }
    };
    Err(Error::unsupported(dispatch.kernel.name, info, reason))
}

/// Writes a source to the folder `KERNOVA_DUMP`, if that is set. A debugging aid must not fail a
/// launch, so a failure is only reported.
pub(crate) fn dump(entry: &str, extension: &str, text: &str) {
    let Some(folder) = std::env::var_os("KERNOVA_DUMP").filter(|folder| !folder.is_empty()) else { return };
    write_source(Path::new(&folder), entry, extension, text);
}

/// Writes a file that is named by its entry point and its hash.
pub(super) fn write_source(folder: &Path, entry: &str, extension: &str, text: &str) {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let name = entry.replace(|character: char| !character.is_alphanumeric(), "_");
    let path = folder.join(format!("{name}-{:016x}.{extension}", hasher.finish()));
    if let Err(error) = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)) {
        eprintln!("kernova: cannot dump {}: {error}", path.display());
    }
}
