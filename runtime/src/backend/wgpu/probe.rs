//! Tries a device's 16-bit stores, its conversions of halves and its cooperative matrices, each when a kernel first wants it.
//!
//! WGSL lets a conversion round either way and flush subnormals, and cooperative matrices are experimental. A device
//! that gets one wrong does without it.

use std::mem::MaybeUninit;

use half::f16;

use super::memory::Memory;
use super::pipeline::{Pipeline, Shader, Slot, Window};
use crate::Result;
use crate::backend::Span;
use crate::source::{Extensions, Source};

/// Neighbouring threads store the two halves of a word.
const STORES: &str = "
enable wgpu_int16;
@group(0) @binding(0) var<storage, read_write> shorts: array<u16>;
@compute @workgroup_size(64)
fn probe(@builtin(global_invocation_id) id: vec3<u32>) {
    shorts[id.x] = u16(u32(shorts[id.x]) ^ 0xffffu);
}";

/// The same casts as in generated code. Each word is widened as a half, and narrowed as an `f32`.
const CONVERSIONS: &str = "
enable f16, wgpu_int16;
@group(0) @binding(0) var<storage, read_write> words: array<vec2<u32>>;
@compute @workgroup_size(64)
fn probe(@builtin(global_invocation_id) id: vec3<u32>) {
    let pair = words[id.x];
    words[id.x] = vec2(bitcast<u32>(f32(bitcast<f16>(u16(pair.x)))), u32(bitcast<u16>(f16(bitcast<f32>(pair.y)))));
}";

/// The words hold two factors and a sum. The right factor is transposed, and the rows of both are padded.
const PRODUCT: &str = "
enable f16, wgpu_cooperative_matrix;
@group(0) @binding(0) var<storage, read_write> words: array<f32>;
var<workgroup> factors: array<f16, 768>;
var<workgroup> sums: array<f32, 256>;
@compute @workgroup_size(32)
fn probe(@builtin(local_invocation_index) thread: u32) {
    for (var at = thread; at < 256u; at += 32u) {
        factors[at / 16u * 24u + at % 16u] = f16(words[at]);
        factors[at / 16u * 24u + at % 16u + 384u] = f16(words[at + 256u]);
        sums[at] = words[at + 512u];
    }
    workgroupBarrier();
    let left = coopLoadT<coop_matSIDExSIDE<f16, A>>(&factors[0], 24u);
    let right = coopLoad<coop_matSIDExSIDE<f16, B>>(&factors[384], 24u);
    let sum = coopMultiplyAdd(left, right, coopLoadT<coop_matSIDExSIDE<f32, C>>(&sums[0], 16u));
    workgroupBarrier();
    coopStoreT(sum, &sums[0], 16u);
    workgroupBarrier();
    for (var at = thread; at < 256u; at += 32u) {
        words[at + 512u] = sums[at];
    }
}";

/// What the device offers and has not been found to get wrong.
pub(super) struct Probes {
    pub extensions: Extensions,
    has_tried_shorts: bool,
    has_tried_halves: bool,
    has_tried_matrices: bool,
}

impl Probes {
    pub fn new(extensions: Extensions) -> Probes {
        Probes { extensions, has_tried_shorts: false, has_tried_halves: false, has_tried_matrices: false }
    }

    /// Tries what this text needs, unless that has been done. Says whether all of it works.
    pub fn allow(&mut self, source: &Source, memory: &mut Memory) -> Result<bool> {
        let offered = self.extensions;
        if source.needs_shorts && !self.has_tried_shorts {
            (self.extensions.shorts, self.has_tried_shorts) = (stores(memory, STORES)?, true);
        }
        if source.needs_halves && !self.has_tried_halves {
            (self.extensions.halves, self.has_tried_halves) = (converts(memory, CONVERSIONS)?, true);
        }
        if source.needs_matrices {
            self.has_matrices(memory)?;
        }
        Ok(self.extensions == offered)
    }

    pub fn has_matrices(&mut self, memory: &mut Memory) -> Result<bool> {
        let side = &mut self.extensions.matrix_side;
        if !self.has_tried_matrices && *side > 0 && !multiplies(memory, PRODUCT, *side)? {
            *side = 0;
        }
        self.has_tried_matrices = true;
        Ok(*side > 0)
    }
}

fn stores(memory: &mut Memory, text: &str) -> Result<bool> {
    let given: Vec<u32> = (0..128u32).map(|at| at.wrapping_mul(0x9e37_79b9)).collect();
    gives(memory, text, 4, &given, &given.iter().map(|word| !word).collect::<Vec<_>>())
}

/// Takes every finite half, and the `f32`s at and beside the tie above it. Generated code converts NaN by its bits.
fn converts(memory: &mut Memory, text: &str) -> Result<bool> {
    let halves = (0..0x7c00u16).flat_map(|size| [size, size | 0x8000]);
    let cases = halves.flat_map(|bits| {
        let [own, next] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32().clamp(-65536.0, 65536.0));
        let tie = f32::midpoint(own, next).to_bits();
        [own.to_bits(), tie - 1, tie, tie + 1].map(|wide| [u32::from(bits), wide])
    });
    let mut cases: Vec<[u32; 2]> = cases.collect();
    cases.extend(
        [f32::MAX, f32::INFINITY, f32::NEG_INFINITY, 1e-40].repeat(16).into_iter().map(|wide| [0, wide.to_bits()]),
    );
    let expected = cases.iter().flat_map(|&[half, wide]| {
        [f16::from_bits(half as u16).to_f32().to_bits(), f16::from_f32(f32::from_bits(wide)).to_bits().into()]
    });
    gives(memory, text, cases.len() as u32 / 64, cases.as_flattened(), &expected.collect::<Vec<_>>())
}

/// Every product and sum is exact, but not in `f16`. The first row has subnormal factors.
fn multiplies(memory: &mut Memory, text: &str, side: u32) -> Result<bool> {
    let number = |at: usize| ((at * at + 3 * at) % 251) as f32 - 125.0;
    let scale = |at: usize| if at % 512 < 16 { f16::MIN_POSITIVE_SUBNORMAL.to_f32() } else { 1.0 };
    let given: Vec<f32> = (0..768).map(|at| number(at) * scale(at)).collect();
    let (mut expected, side_len) = (given.clone(), side as usize);
    for (row, column) in (0..side_len).flat_map(|row| (0..side_len).map(move |column| (row, column))) {
        let products = (0..side_len).map(|step| given[row * 16 + step] * given[256 + column * 16 + step]);
        expected[512 + row * 16 + column] += products.sum::<f32>();
    }
    gives(
        memory,
        &text.replace("SIDE", &side.to_string()),
        1,
        bytemuck::cast_slice(&given),
        bytemuck::cast_slice(&expected),
    )
}

/// Whether the shader compiles, and turns one buffer's words into the expected ones.
fn gives(memory: &mut Memory, text: &str, groups: u32, given: &[u32], expected: &[u32]) -> Result<bool> {
    let shader =
        Shader { text, entry: "probe", slots: &[Slot::storage(0, true)], immediate_bytes: 0, is_trusted: true };
    let Ok(pipeline) = Pipeline::new(&memory.batch, &shader, None) else {
        return memory.batch.health.check().map(|()| false);
    };
    let bytes = size_of_val(given);
    let (handle, mut found) = (memory.insert(memory.batch.scratch(bytes)?), vec![0u32; given.len()]);
    let mut run = || {
        let span = Span { handle, offset: 0, bytes };
        memory.upload(bytemuck::cast_slice(given), span)?;
        let bindings =
            pipeline.bind(&memory.batch, [(0, memory.buffer(handle), Window { start: 0, bytes })].into_iter())?;
        memory.batch.dispatch(&pipeline, &bindings, &[], [groups, 1, 1], None)?;
        memory.touch(handle);
        // SAFETY: the words are that many bytes, and a download writes only initialised ones.
        memory.download(span, unsafe {
            std::slice::from_raw_parts_mut(found.as_mut_ptr().cast::<MaybeUninit<u8>>(), bytes)
        })
    };
    let outcome = run();
    memory.remove(handle);
    outcome.map(|()| found == expected)
}

#[cfg(test)]
mod tests {
    use super::super::{Wgpu, adapters};
    use super::*;
    use crate::Options;
    use crate::device::lock;

    #[test]
    fn a_wrong_result_or_a_refused_shader_fails_its_probe() {
        for position in 0..adapters::all().len() {
            let Ok(backend) = Wgpu::listed(position, &Options::default()) else { continue };
            let (offered, memory) = (backend.info.extensions, &mut lock(&backend.state).memory);
            let must_pass = backend.info.is_software;
            assert!(!offered.shorts || stores(memory, STORES).unwrap() || !must_pass);
            if offered.halves {
                assert!(converts(memory, CONVERSIONS).unwrap() || !must_pass);
                assert!(!converts(memory, &CONVERSIONS.replace("(pair.y)", "(pair.y & 0xffffe000u)")).unwrap());
            }
            if offered.matrix_side > 0 {
                assert!(multiplies(memory, PRODUCT, offered.matrix_side).unwrap() || !must_pass);
                assert!(!multiplies(memory, &PRODUCT.replace("coopLoad<", "coopLoadT<"), offered.matrix_side).unwrap());
            }
            assert!(!multiplies(memory, "no WGSL", 8).unwrap());
        }
    }
}
