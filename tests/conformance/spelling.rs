//! What is plain Rust, but would be refused or misread if it were printed as it stands.

use kernova::prelude::*;

use crate::devices::with_baseline;

fn vector<T: Element>(device: &Device, data: &[T]) -> Tensor<T> {
    Tensor::from_slice(device, data, [data.len()]).unwrap()
}

#[kernel]
#[allow(non_snake_case)]
fn norm(storage: &[f32], double: f32, threads: f32, at: &[f16], select: &mut [f32]) {
    let (half, main, blockIdx, r#loop, __x, größe) = (1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0);
    let i = global_id();
    let (expf, floorf, NULL, kn_launch) = (storage[i] * half, storage[i] + main, double + blockIdx, threads + r#loop);
    let (f32, cudaStreamDefault) = (expf.exp() + __x, floorf.floor() + größe);
    select[i] = if f32 > NULL { f32 + kn_launch } else { cudaStreamDefault + at[i].to_f32() };
}

#[test]
fn names_that_other_languages_reserve_work() {
    for device in with_baseline() {
        let mut out = vector(&device, &[0.0; 2]);
        norm(&vector(&device, &[0.0, -100.5]), 2.5, 10.0, &vector(&device, &[f16::ONE; 2]), &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [20.0, -92.0]);
    }
}

const HUGE: f32 = 3e38;
const FLOATS: [f32; 4] = [f32::NEG_INFINITY, f32::MAX, -0.0, 7.038531e-26];

#[kernel(threads = 1)]
fn edge_literals(at: usize, floats: &mut [f32], integers: &mut [i32]) {
    floats[0] = f32::NEG_INFINITY;
    floats[1] = f32::MAX;
    floats[2] = -0.0;
    floats[3] = 7.038531e-26;
    for i in 0..4 {
        floats[4 + i] = FLOATS[(i + at) % 4];
    }
    floats[8] = HUGE * 2.0;
    integers[0] = i32::MIN;
    integers[1] = -(at as i32) - -1;
}

#[test]
fn literals_and_tables_keep_their_bits() {
    for device in with_baseline() {
        let (mut floats, mut integers) = (vector(&device, &[1.0; 9]), vector(&device, &[0; 2]));
        edge_literals(4, &mut floats, &mut integers).unwrap();
        let expected = [&FLOATS[..], &FLOATS, &[f32::INFINITY]].concat();
        let bits = |numbers: Vec<f32>| numbers.into_iter().map(f32::to_bits).collect::<Vec<_>>();
        assert_eq!(bits(floats.to_vec().unwrap()), bits(expected));
        assert_eq!(integers.to_vec().unwrap(), [i32::MIN, -3]);
    }
}

#[kernel(threads = 1, group_size = 64)]
#[allow(clippy::manual_rotate, reason = "the spelling is what is tested")]
fn constant_traps<const ZERO: u32, const LARGE: u32, const LEN: usize>(x: &[u32], out: &mut [u32]) {
    let table = [5u32; LEN];
    out[0] = if x[0] == 0 { x[1] / ZERO + x[1] % ZERO + table[LEN.wrapping_add(3)] } else { 1 };
    out[1] = x[1].wrapping_shl(LARGE) ^ x[1].wrapping_shr(group_size() as u32);
    out[2] = LARGE.wrapping_mul(0x8000_0001).wrapping_add(ZERO.wrapping_sub(1));
    out[3] = x[1] << 1 | x[1] >> 31;
    out[4] = u32::from(x[0] < x[1]).max(x[1] >> 31) + u32::from(x[0] == 1 || x[0] > 2 && x[1] < 3);
}

#[test]
fn constants_that_would_be_shader_errors_are_not() {
    for device in with_baseline() {
        let (word, mut out) = (0x8000_0001u32, vector(&device, &[0; 5]));
        constant_traps::<0, 35, 2>(&vector(&device, &[1, word]), &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [1, word << 3 ^ word, 35u32.wrapping_mul(word) - 1, 3, 2]);
    }
}

#[kernel]
fn walk(start: u32, end: u32, step: usize) -> u32 {
    let mut hash = 0u32;
    'outer: for i in (start..end).step_by(step) {
        let inner = 'search: {
            for j in 0..5 {
                match (i ^ j) % 7 {
                    0 => continue 'outer,
                    1 if j > 2 => break 'outer,
                    2 => break 'search j,
                    3 => continue,
                    _ => hash = hash.wrapping_mul(31).wrapping_add(j),
                }
            }
            9
        };
        hash = hash.wrapping_mul(31).wrapping_add(i ^ inner);
    }
    hash
}

#[kernel]
fn walks(start: u32, end: u32, out: &mut [u32]) {
    out[global_id()] = walk(start, end, global_id() + 1);
}

#[test]
fn labelled_jumps_and_steps_near_the_largest_number_match_rust() {
    for device in with_baseline() {
        for (start, end) in [(0, 40), (5, 5), (9, 2), (u32::MAX - 30, u32::MAX)] {
            let mut out = vector(&device, &[0; 12]);
            walks(start, end, &mut out).unwrap();
            assert_eq!(out.to_vec().unwrap(), (1..=12).map(|step| walk(start, end, step)).collect::<Vec<_>>());
        }
    }
}

macro_rules! long_chain {
    ($($number:literal)*) => {
        #[kernel]
        fn classify(x: &[u32], out: &mut [u32]) {
            let key = global_id() as u32;
            // SAFETY: the test passes one number.
            out[global_id()] = unsafe { $(if key == $number { *x.get_unchecked(0) + 2 * $number } else)* { 0 } };
        }
    };
}

long_chain! {
    5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
    32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58
    59 60 61 62 63 64 65 66 67 68 69 70 71 72 73 74 75 76 77 78 79 80 81 82 83 84 85
    86 87 88 89 90 91 92 93 94 95 96 97 98 99 100 101 102 103 104 105 106 107 108 109 110 111 112
    113 114 115 116 117 118 119 120 121 122 123 124 125 126 127 128 129 130 131 132 133 134 135 136 137 138 139
}

#[test]
fn a_chain_may_be_longer_than_shaders_may_nest() {
    for device in with_baseline() {
        let len = 150;
        let mut out = vector(&device, &vec![9; len as usize]);
        classify(&vector(&device, &[1]), &mut out).unwrap();
        let expected = (0..len).map(|key| if (5..140).contains(&key) { 1 + 2 * key } else { 0 });
        assert_eq!(out.to_vec().unwrap(), expected.collect::<Vec<_>>());
    }
}
