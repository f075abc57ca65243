//! Generated WGSL translates to MSL and HLSL, and fits the platforms' limits or is refused by name.
//!
//! `tests/scripts/check-translations` fills the folders `suite` and `library` under `KERNOVA_TEST_VARIANTS`, and
//! runs this. If `KERNOVA_TEST_TRANSLATED` names a folder, the translations are written to it.

mod needs;
mod writers;

use std::io::Write;
use std::path::{Path, PathBuf};

use naga::Module;
use naga::back::hlsl::ShaderModel;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use needs::{Declared, Measured};
use rayon::prelude::*;

type Result<T = ()> = std::result::Result<T, String>;

/// WebGPU's default limits. Those of Metal and DirectX 12 are no lower.
const THREADS: u32 = 256;
const THREADS_ALONG_Z: u32 = 64;
const BINDINGS: u32 = 8;
const UNIFORM_BYTES: u32 = 64 << 10;
/// WebGPU and the oldest Apple GPUs have the first, and other Apple GPUs and DirectX 12 the second.
const SHARED_BYTES: [u32; 2] = [16 << 10, 32 << 10];
/// The entries of Metal's table of threadgroup memory arguments.
const SHARED_VARIABLES: u32 = 31;

macro_rules! ensure {
    ($holds:expr, $($problem:tt)*) => {
        $holds.then_some(()).ok_or_else(|| format!($($problem)*))?
    };
}

#[test]
fn the_conformance_suite_translates_and_is_refused_where_it_does_not_fit() {
    check_folder("suite", |name, text, declared| {
        // Neither platform has `f64`, so the runtime refuses these before naga sees them.
        if declared.f64 { Ok(()) } else { check_variant(name, text, declared).map(drop) }
    });
}

#[test]
fn the_library_translates_and_fits_every_platform() {
    check_folder("library", |name, text, declared| {
        ensure!(!declared.i64 && !declared.f64, "it needs 64-bit numbers");
        let [x, y, z] = check_variant(name, text, declared)?.group_size;
        ensure!(x * y * z <= THREADS && z <= THREADS_ALONG_Z, "its group is {x} by {y} by {z}");
        ensure!(declared.pooled_bindings <= BINDINGS, "it needs {} bindings", declared.pooled_bindings);
        for limit in SHARED_BYTES.into_iter().filter(|&limit| declared.chosen_from <= limit) {
            let bytes = declared.shared_bytes;
            ensure!(bytes <= limit, "it is chosen on a device with {limit} bytes of shared memory, but uses {bytes}");
        }
        Ok(())
    });
}

#[test]
fn the_runtimes_own_shader_translates() -> Result {
    translate("move_bytes", include_str!("../../../../../runtime/src/backend/wgpu/move_bytes.wgsl"), false).map(drop)
}

#[test]
fn a_form_that_needs_more_than_it_declares_is_caught() {
    let problem = |body: &str| {
        let text = format!(
            "// shared_bytes=16 chosen_from=0 bindings=0 pooled_bindings=0 i64=false f64=false
            var<workgroup> small: u32;
            var<workgroup> large: array<u32, 5>;
            @compute @workgroup_size(1) fn sample() {{ {body} }}"
        );
        check_variant("sample", &text, &Declared::parse(&text).unwrap()).err()
    };
    assert_eq!(problem("small = 1u;"), None);
    assert!(problem("small = large[0];").unwrap().contains("48 bytes of shared memory"));
    let refusal = problem("var wide = u64(small);").unwrap();
    assert!(refusal.contains("SHADER_INT64"), "{refusal}");
}

fn check_folder(part: &str, check: impl Fn(&str, &str, &Declared) -> Result + Sync) {
    let Some(variants) = std::env::var_os("KERNOVA_TEST_VARIANTS") else {
        // The harness would swallow `eprintln!`.
        let _ =
            writeln!(std::io::stderr(), "SKIPPING the translation of the {part}: run tests/scripts/check-translations");
        return;
    };
    let files = std::fs::read_dir(Path::new(&variants).join(part)).unwrap().map(|entry| entry.unwrap().path());
    let files = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|extension| extension == "wgsl")));
    assert!(!files.is_empty(), "no WGSL of the {part} was written");
    let check_file = |path: &PathBuf| {
        let text = std::fs::read_to_string(path).unwrap();
        let declared = Declared::parse(&text).expect("the first line says what a variant needs");
        let problem = check(&path.file_stem().unwrap().to_string_lossy(), &text, &declared).err()?;
        Some(format!("{}: {problem}", path.display()))
    };
    let problems: Vec<String> = files.par_iter().filter_map(check_file).collect();
    println!("{part}: {} variants", files.len());
    assert!(
        problems.is_empty(),
        "{} variants fail, such as\n{}",
        problems.len(),
        problems[..problems.len().min(20)].join("\n")
    );
}

/// The runtime compares what it declares with the device's limits. So if that covers what the text uses,
/// whatever does not fit is refused by name and never reaches a driver.
fn check_variant(name: &str, text: &str, declared: &Declared) -> Result<Measured> {
    let (module, info) = translate(name, text, declared.i64)?;
    let measured = Measured::of(&module, &info);
    let Measured { shared_bytes, shared_variables, bindings, uniform_bytes, .. } = measured;
    ensure!(shared_bytes <= declared.shared_bytes, "it uses {shared_bytes} bytes of shared memory, more than it says");
    ensure!(bindings <= declared.bindings, "it has {bindings} bindings, more than it says");
    ensure!(uniform_bytes <= UNIFORM_BYTES, "its arguments take {uniform_bytes} bytes");
    ensure!(shared_variables <= SHARED_VARIABLES, "it has {shared_variables} shared variables");
    Ok(measured)
}

/// Translates for the oldest language versions at which wgpu offers what the text uses, with no other
/// capability. Without subgroups and 64-bit integers, that is the shader model of FXC.
fn translate(name: &str, text: &str, needs_i64: bool) -> Result<(Module, ModuleInfo)> {
    let mut capabilities = Capabilities::empty();
    capabilities.set(Capabilities::SUBGROUP, text.contains("@builtin(subgroup_size)"));
    capabilities.set(Capabilities::SHADER_INT64, needs_i64);
    let has_atomic64 = text.contains("needs 64-bit atomics");
    capabilities.set(Capabilities::SHADER_INT64_ATOMIC_ALL_OPS, has_atomic64);
    let (has_shorts, has_matrices) =
        (text.contains("enable wgpu_int16"), text.contains("enable wgpu_cooperative_matrix"));
    capabilities.set(Capabilities::SHADER_FLOAT16, text.contains("enable f16"));
    capabilities.set(Capabilities::SHADER_INT16, has_shorts);
    capabilities.set(Capabilities::COOPERATIVE_MATRIX, has_matrices);
    let module = naga::front::wgsl::parse_str(text).map_err(|error| error.emit_to_string(text))?;
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    let info = info.map_err(|error| error.emit_to_string(text))?;
    let (metal, model) =
        if capabilities.is_empty() { ((2, 1), ShaderModel::V5_1) } else { ((2, 3), ShaderModel::V6_0) };
    // Metal has no 64-bit atomics that Kernova can use.
    let msl = (!has_atomic64).then(|| ("metal", writers::msl(&module, &info, metal)));
    let model = if has_atomic64 {
        ShaderModel::V6_6
    } else if has_shorts {
        ShaderModel::V6_2
    } else {
        model
    };
    // DirectX 12 has no cooperative matrices.
    for (extension, written) in
        msl.into_iter().chain((!has_matrices).then(|| ("hlsl", writers::hlsl(&module, &info, model))))
    {
        let written = written.map_err(|error| format!("no .{extension} can be written: {error}"))?;
        if let Some(folder) = std::env::var_os("KERNOVA_TEST_TRANSLATED").map(PathBuf::from) {
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join(format!("{name}.{extension}")), written).unwrap();
        }
    }
    Ok((module, info))
}
