//! Gets the binaries of a kernel, from the cache on disk or from NVRTC.

use kernova_schedules::Cores;

use super::nvrtc::{Binaries, Nvrtc};
use crate::backend::driver::Entry;
use crate::device::Counters;
use crate::{DiskCache, Options};

pub(super) struct Compiler {
    /// Or why there is none, in which case only cached kernels load.
    nvrtc: Result<&'static Nvrtc, String>,
    /// The architecture that the user or the GPU asks for.
    wanted: String,
    /// The one that this NVRTC is given for it.
    target: String,
    flags: Vec<String>,
    max_registers: Option<u32>,
    cache: Option<DiskCache>,
}

impl Compiler {
    pub fn new(driver_major: u32, (major, minor): (u32, u32), options: &Options) -> Result<Compiler, String> {
        let capability = 10 * major + minor;
        let nvrtc = Nvrtc::find(driver_major, capability);
        // A folder that someone chose and filled stands in for NVRTC. The default one does not, or
        // a machine that lost its NVRTC would pick CUDA and then fail at each new kernel.
        if let Err(reason) = &nvrtc
            && !options.disk_cache.as_ref().is_some_and(|cache| cache.is_supplied_with("nvrtc"))
        {
            return Err(reason.clone());
        }
        let wanted = options.architecture.clone().unwrap_or_else(|| own_target(capability));
        let target = match &nvrtc {
            Ok(nvrtc) if options.architecture.is_none() => target(&nvrtc.architectures, capability),
            _ => wanted.clone(),
        };
        Ok(Compiler {
            nvrtc,
            wanted,
            target,
            flags: flags(options),
            max_registers: options.max_registers,
            cache: options.disk_cache.clone(),
        })
    }

    /// An older target than the GPU lacks some of its instructions.
    pub fn cores(&self, options: &Options) -> Cores {
        // The 128 sums of `wgmma` cannot be spilled.
        let has_registers = !options.debug_info && options.max_registers.is_none_or(|cap| cap >= 168);
        let name = self.target.rsplit('_').next().unwrap_or_default();
        match name.trim_end_matches(char::is_alphabetic).parse() {
            _ if name == "90a" && has_registers => Cores::Warpgroups,
            Ok(80u32..) => Cores::Warps,
            _ => Cores::None,
        }
    }

    /// Loads a kernel with `load`. A cached binary that it refuses is compiled again. Only a
    /// generated kernel has a group size.
    pub fn build<T>(
        &self,
        text: &str,
        entry: &str,
        group_size: Option<[u32; 3]>,
        counters: &Counters,
        load: impl Fn(&Binaries) -> Result<T, String>,
    ) -> Result<T, String> {
        let mut flags = self.flags.clone();
        flags.extend(self.max_registers.into_iter().flat_map(|cap| register_flags(cap, group_size)));
        let key = format!("{}\n{flags:?}\n{text}", self.wanted);
        let version = self.nvrtc.as_ref().ok().map(|nvrtc| format!("nvrtc{}.{}", nvrtc.version.0, nvrtc.version.1));
        // The key does not cover the headers that a source or a flag names.
        let cache = self.cache.as_ref().filter(|_| !includes_headers(text, &flags));
        let load_both = |[cubin, ptx]: [Vec<u8>; 2]| load(&Binaries { cubin, ptx });
        Entry { cache, key, compiler: version.as_deref() }.load_or_compile(counters, load_both, || {
            let nvrtc =
                self.nvrtc.as_ref().map_err(|reason| format!("it is not in the cache on disk, and {reason}"))?;
            flags.insert(0, format!("--gpu-architecture={}", self.target));
            let binaries = tracing::info_span!("compile", entry, target = self.target)
                .in_scope(|| nvrtc.compile(text, entry, &flags))?;
            Ok((load(&binaries)?, Some([binaries.cubin, binaries.ptx])))
        })
    }
}

fn includes_headers(text: &str, flags: &[String]) -> bool {
    let mut directives = text.lines().filter_map(|line| line.trim_start().strip_prefix('#'));
    directives.any(|rest| rest.trim_start().starts_with("include"))
        || flags.iter().any(|flag| flag.starts_with("--pre-include") || flag.starts_with("-include"))
}

/// The GPU's own architecture, or for a GPU that is newer than NVRTC, the newest PTX that it runs.
fn target(known: &[u32], capability: u32) -> String {
    match known.iter().copied().filter(|&architecture| architecture <= capability).max() {
        Some(older) if older != capability => format!("compute_{older}"),
        _ => own_target(capability),
    }
}

/// Only the target that ends in `a` has `wgmma`.
fn own_target(capability: u32) -> String {
    format!("sm_{capability}{}", if capability == 90 { "a" } else { "" })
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
    flags.extend(options.compiler_flags.iter().cloned());
    flags
}

/// The assembler ignores a cap on a kernel that has launch bounds, as ours do, unless it is told to
/// override them. The cap must then do their job, and leave room for a whole group.
fn register_flags(cap: u32, group_size: Option<[u32; 3]>) -> Vec<String> {
    const REGISTERS_OF_A_GROUP: u32 = 65_536;
    let Some(group_size) = group_size else { return vec![format!("--maxrregcount={cap}")] };
    // Registers are handed out eight a thread, to four warps at a time.
    let fitting = REGISTERS_OF_A_GROUP / group_size.iter().product::<u32>().next_multiple_of(128) / 8 * 8;
    vec![format!("--maxrregcount={}", cap.min(fitting)), "--ptxas-options=--override-directive-values".to_owned()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generous_register_cap_still_fits_the_group() {
        assert_eq!(register_flags(200, Some([32, 32, 1]))[0], "--maxrregcount=64");
        assert_eq!(register_flags(200, Some([256, 1, 1]))[0], "--maxrregcount=200");
    }

    #[test]
    fn a_header_that_a_flag_includes_counts_and_a_folder_of_headers_does_not() {
        let flags = ["--pre-include=a.h", "-include=a.h", "--include-path=a"];
        assert_eq!(flags.map(|flag| includes_headers("", &[flag.to_owned()])), [true, true, false]);
    }

    #[test]
    fn a_gpu_that_nvrtc_does_not_know_gets_older_ptx() {
        assert_eq!(target(&[75, 80, 90], 80), "sm_80");
        assert_eq!(target(&[75, 80, 90], 120), "compute_90");
    }
}
