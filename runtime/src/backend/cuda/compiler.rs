//! Gets the binaries of a kernel, from the cache on disk or from NVRTC.

use super::nvrtc::{Binaries, Nvrtc};
use crate::device::{Counter, Counters};
use crate::source::Source;
use crate::{DiskCache, Options};

pub(super) struct Compiler {
    /// Or why there is none, in which case only cached kernels load.
    nvrtc: Result<&'static Nvrtc, String>,
    /// The architecture that the user or the GPU asks for.
    wanted: String,
    /// The one that this NVRTC is given for it.
    target: String,
    flags: Vec<String>,
    cache: Option<DiskCache>,
}

impl Compiler {
    pub fn new(driver_major: u32, (major, minor): (u32, u32), options: &Options) -> Result<Compiler, String> {
        let capability = 10 * major + minor;
        let nvrtc = Nvrtc::find(driver_major, capability);
        // A folder that someone chose and filled stands in for NVRTC. The default one does not, or
        // a machine that lost its NVRTC would pick CUDA and then fail at each new kernel.
        let supplied = |cache: &DiskCache| !cache.is_in_platform_folder() && cache.stats().entries > 0;
        if let Err(reason) = &nvrtc
            && !options.disk_cache.as_ref().is_some_and(supplied)
        {
            return Err(reason.clone());
        }
        let wanted = options.architecture.clone().unwrap_or_else(|| format!("sm_{capability}"));
        let target = match &nvrtc {
            Ok(nvrtc) if options.architecture.is_none() => target(&nvrtc.architectures, capability),
            _ => wanted.clone(),
        };
        Ok(Compiler { nvrtc, wanted, target, flags: flags(options), cache: options.disk_cache.clone() })
    }

    /// Loads a kernel with `load`. A cached binary that it refuses is compiled again.
    pub fn build<T>(
        &self,
        source: &Source,
        counters: &Counters,
        load: impl Fn(&Binaries) -> Result<T, String>,
    ) -> Result<T, String> {
        let key = format!("{}\n{:?}\n{}", self.wanted, self.flags, source.text);
        let version = self.nvrtc.as_ref().ok().map(|nvrtc| format!("nvrtc{}.{}", nvrtc.version.0, nvrtc.version.1));
        let cached = self.cache.as_ref().and_then(|cache| cache.read(&key, version.as_deref()));
        if let Some(loaded) = cached.and_then(|[cubin, ptx]| load(&Binaries { cubin, ptx }).ok()) {
            counters.count(Counter::DiskHits);
            return Ok(loaded);
        }
        let nvrtc = self.nvrtc.as_ref().map_err(|reason| format!("it is not in the cache on disk, and {reason}"))?;
        let flags = [&[format!("--gpu-architecture={}", self.target)], &self.flags[..]].concat();
        let binaries = nvrtc.compile(&source.text, source.entry, &flags)?;
        counters.count(Counter::Compiles);
        let loaded = load(&binaries)?;
        if let (Some(cache), Some(version)) = (&self.cache, version) {
            cache.write(&key, &version, [&binaries.cubin, &binaries.ptx]);
        }
        Ok(loaded)
    }
}

/// The GPU's own architecture, or for a GPU that is newer than NVRTC, the newest PTX that it runs.
fn target(known: &[u32], capability: u32) -> String {
    match known.iter().copied().filter(|&architecture| architecture <= capability).max() {
        Some(older) if older != capability => format!("compute_{older}"),
        _ => format!("sm_{capability}"),
    }
}

fn flags(options: &Options) -> Vec<String> {
    let mut flags = Vec::new();
    if options.opt_level < 3 {
        flags.push(format!("--ptxas-options=--opt-level={}", options.opt_level));
    }
    if options.fast_math {
        flags.push("--use_fast_math".to_owned());
    }
    if options.debug_info {
        flags.push("--device-debug".to_owned());
    } else if options.line_info {
        flags.push("--generate-line-info".to_owned());
    }
    flags.extend(options.max_registers.map(|count| format!("--maxrregcount={count}")));
    flags.extend(options.compiler_flags.iter().cloned());
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_that_nvrtc_does_not_know_gets_older_ptx() {
        assert_eq!(target(&[75, 80, 90], 80), "sm_80");
        assert_eq!(target(&[75, 80, 90], 120), "compute_90");
    }
}
