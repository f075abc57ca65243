//! What a module asks of a device: by the runtime's account, and as naga reads the text.

use naga::valid::ModuleInfo;
use naga::{AddressSpace, Module};

/// The first line of a file from `KERNOVA_DUMP_VARIANTS`. The runtime refuses a launch by these numbers.
pub struct Declared {
    pub shared_bytes: u32,
    /// A device with less shared memory than this is given another schedule.
    pub chosen_from: u32,
    pub bindings: u32,
    /// The bindings on a device that has eight.
    pub pooled_bindings: u32,
    pub i64: bool,
    pub f64: bool,
}

impl Declared {
    pub fn parse(text: &str) -> Option<Declared> {
        fn field<T: std::str::FromStr>(line: &str, name: &str) -> Option<T> {
            line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
        }
        let line = text.lines().next()?;
        Some(Declared {
            shared_bytes: field(line, "shared_bytes")?,
            chosen_from: field(line, "chosen_from")?,
            bindings: field(line, "bindings")?,
            pooled_bindings: field(line, "pooled_bindings")?,
            i64: field(line, "i64")?,
            f64: field(line, "f64")?,
        })
    }
}

#[derive(Default)]
pub struct Measured {
    pub group_size: [u32; 3],
    pub shared_bytes: u32,
    /// Metal passes each shared variable as an argument.
    pub shared_variables: u32,
    pub bindings: u32,
    pub uniform_bytes: u32,
}

impl Measured {
    pub fn of(module: &Module, info: &ModuleInfo) -> Measured {
        let mut measured = Measured { group_size: module.entry_points[0].workgroup_size, ..Measured::default() };
        for (handle, global) in module.global_variables.iter() {
            let bytes = module.types[global.ty].inner.size(module.to_ctx());
            match global.space {
                // WebGPU counts only the variables that are used, and rounds each up.
                AddressSpace::WorkGroup if !info.get_entry_point(0)[handle].is_empty() => {
                    measured.shared_bytes += bytes.next_multiple_of(16);
                    measured.shared_variables += 1;
                }
                AddressSpace::Storage { .. } => measured.bindings += 1,
                AddressSpace::Uniform => measured.uniform_bytes += bytes,
                _ => {}
            }
        }
        measured
    }
}
