//! `mma.sync`, `ldmatrix` and `cp.async`, against a plain product.

use half::{bf16, f16};

use crate::harness::{groups, noise, open};

type Encode = fn(f32) -> u16;

/// Multiplies a 16 × `depth` matrix by a `depth` × 8 one and adds one. `code` finds them at the starts of the rows of
/// `a[16][16]` and `b[16][8]` in shared memory, and updates the fragment `float d[4]`.
fn check_product(depth: usize, encode: Encode, code: &str) {
    let Some(emulator) = open() else { return };
    let mut next = noise();
    // Small integers keep every sum exact, in any order and format.
    let values: Vec<_> = (0..384).map(|_| (next() % 15) as f32 - 7.0).collect();
    let body = format!(
        "__shared__ __align__(16) u16 a[16][16], b[16][8];
        auto shared = [](void* pointer) {{ return (u32)__cvta_generic_to_shared(pointer); }};
        const char* copy = (const char*)x + 16 * i;
        asm(\"cp.async.cg.shared.global [%0], [%1], 16;\" :: \"r\"(shared(a) + 16 * i), \"l\"(copy) : \"memory\");
        if (i < 16)
            asm(\"cp.async.ca.shared.global [%0], [%1], 16;\" :: \"r\"(shared(b[i])), \"l\"(copy + 512) : \"memory\");
        asm volatile(\"cp.async.wait_all;\" ::: \"memory\");
        __syncthreads();
        u32 g = i / 4, t = i % 4 * 2, p[4], q[2];
        float d[4] = {{1, 1, 1, 1}};
        {code}
        for (int k = 0; k < 4; k++) y[(g + k / 2 * 8) * 8 + t + k % 2] = d[k];"
    );
    let found: Vec<f32> = emulator.run(&body, groups(1, 32), &Vec::from_iter(values.iter().map(|v| encode(*v))), 128);
    let (a, b) = values.split_at(256);
    let wanted = (0..128).map(|at| 1.0 + (0..depth).map(|k| a[at / 8 * 16 + k] * b[k * 8 + at % 8]).sum::<f32>());
    assert_eq!(found, Vec::from_iter(wanted));
}

/// Fills the fragments by the ISA's formulas.
const BY_ELEMENT: &str = "
    for (int k = 0; k < 4; k++) p[k] = *(u32*)&a[g + k % 2 * 8][t + k / 2 * 8];
    for (int k = 0; k < 2; k++) q[k] = b[t + 8 * k][g] | b[t + 8 * k + 1][g] << 16;";

const BY_LDMATRIX: &str = r#"
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(p[0]), "=r"(p[1]), "=r"(p[2]), "=r"(p[3]) : "r"(shared(&a[i % 16][i / 16 * 8])));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
        : "=r"(q[0]), "=r"(q[1]) : "r"(shared(b[i % 16])));"#;

#[test]
fn mma_matches_a_plain_product_in_each_shape_and_format() {
    let formats: [(_, Encode); 2] =
        [("f16", |x| f16::from_f32(x).to_bits()), ("bf16", |x| bf16::from_f32(x).to_bits())];
    for (format, encode) in formats {
        for (depth, inputs) in [(16, "{%4, %5, %6, %7}, {%8, %9}"), (8, "{%4, %5}, {%8}")] {
            let multiply = format!(
                r#"asm("mma.sync.aligned.m16n8k{depth}.row.col.f32.{format}.{format}.f32 "
                    "{{%0, %1, %2, %3}}, {inputs}, {{%0, %1, %2, %3}};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                    : "r"(p[0]), "r"(p[1]), "r"(p[2]), "r"(p[3]), "r"(q[0]), "r"(q[1]));"#
            );
            for load in [BY_ELEMENT, BY_LDMATRIX] {
                check_product(depth, encode, &format!("{load}{multiply}"));
            }
        }
    }
}

#[test]
fn mma_accumulates_in_half_precision() {
    let multiply = r#"u32 h[2] = {0x3c003c00, 0x3c003c00};
        asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
            : "+r"(h[0]), "+r"(h[1]) : "r"(p[0]), "r"(p[1]), "r"(p[2]), "r"(p[3]), "r"(q[0]), "r"(q[1]));
        for (int k = 0; k < 4; k++) asm("cvt.f32.f16 %0, %1;" : "=f"(d[k]) : "h"((u16)(h[k / 2] >> k % 2 * 16)));"#;
    check_product(16, |x| f16::from_f32(x).to_bits(), &format!("{BY_ELEMENT}{multiply}"));
}

#[test]
fn mma_takes_tf32() {
    let multiply = r#"auto tf32 = [](u32 brain) {
            u32 rounded;
            asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(brain << 16)));
            return rounded;
        };
        for (int k = 0; k < 4; k++) p[k] = tf32(a[g + k % 2 * 8][i % 4 + k / 2 * 4]);
        for (int k = 0; k < 2; k++) q[k] = tf32(b[i % 4 + 4 * k][g]);
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
            "{%0, %1, %2, %3};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(p[0]), "r"(p[1]), "r"(p[2]), "r"(p[3]), "r"(q[0]), "r"(q[1]));"#;
    check_product(8, |x| bf16::from_f32(x).to_bits(), multiply);
}

#[test]
fn an_asynchronous_copy_arrives_only_when_its_group_is_waited_for() {
    let Some(emulator) = open() else { return };
    let body = r#"__shared__ __align__(8) volatile u32 s[4];
        u32 to = __cvta_generic_to_shared((void*)s);
        asm volatile("cp.async.ca.shared.global [%0], [%1], 8; cp.async.commit_group;" :: "r"(to), "l"(x));
        asm volatile("cp.async.ca.shared.global [%0+8], [%1], 8, 4; cp.async.commit_group;" :: "r"(to), "l"(x));
        y[0] = s[1];
        asm volatile("cp.async.wait_group 1;");
        y[1] = s[1]; y[2] = s[2];
        asm volatile("cp.async.wait_group 0;");
        y[3] = s[2]; y[4] = s[3];"#;
    assert_eq!(emulator.run::<u32, u32>(body, groups(1, 1), &[7, 8], 5), [u32::MAX, 8, u32::MAX, 7, 0]);
}
