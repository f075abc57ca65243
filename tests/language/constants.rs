//! Constants, whose values and types only rustc knows.

use kernova::prelude::*;

const WIDTH: usize = 3;
const ROUNDS: u8 = 4;
const OFFSET: i32 = -5;
const GAIN: f32 = 1.5;
const ENABLED: bool = true;
const SHIFT: u32 = 2;
const ZERO: i32 = 0;
const PRIMES: [i32; 5] = [2, 3, 5, 7, 11];
const SOBEL: [[f32; WIDTH]; 2] = [[1.0, 0.0, -1.0], [2.0, 0.0, -2.0]];
const STEPS: [(i32, i32); 3] = [(0, 1), (-1, 0), (2, 2)];
const WEIGHTS: &[i32] = &[4, 5, 6];
static PRIMARY: [u8; 3] = [10, 200, 30];

struct Settings {
    bias: i32,
}

const SETTINGS: Settings = Settings { bias: 17 };

mod nested {
    pub const DEPTH: i32 = 9;
    pub const fn cells(side: usize) -> usize {
        side * side
    }
}

#[kernel]
fn total(values: &[i32]) -> i32 {
    values.iter().sum()
}

agree! {
    fn constants_take_their_type_from_their_use(a: i32, b: i32) {
        let scaled = (a as f32 * GAIN + std::f32::consts::PI) as i32;
        let chosen = match b { OFFSET..ZERO => 1, nested::DEPTH.. => 2, _ => 3 };
        if ENABLED { scaled + OFFSET * chosen + SETTINGS.bias } else { 0 }
    }

    fn constants_work_where_nothing_fixes_their_type(a: i32, b: i32) {
        let mut sum = WIDTH as i32 + OFFSET as f32 as i32 + (WIDTH * WIDTH - 1) as i32 + (GAIN.sqrt() * 10.0) as i32;
        for round in 0..ROUNDS {
            sum += (a << SHIFT) + round as i32 * b;
        }
        for step in OFFSET..-OFFSET {
            sum += (step as f32 * 0.5) as i32 + 1;
        }
        sum + WIDTH.div_ceil(2) as i32
    }

    fn constants_size_arrays(a: i32, b: i32) {
        let mut grid = [[a; WIDTH]; nested::cells(2)];
        grid[3][WIDTH - 1] = b;
        let copy = grid;
        copy.iter().map(|row| total(row)).sum::<i32>() + copy.len() as i32
    }

    fn constant_tables_can_be_indexed_and_iterated(a: i32, b: i32) {
        let (i, j) = (a.unsigned_abs() as usize, b.unsigned_abs() as usize);
        let mut sum = PRIMES[i % PRIMES.len()] + (SOBEL[i % 2][j % WIDTH] * a as f32) as i32 + total(&PRIMES[1..]);
        for (dx, dy) in STEPS {
            sum += a * dx + b * dy;
        }
        sum += (a..).zip(PRIMES).map(|(n, prime)| n * prime).sum::<i32>();
        sum += STEPS[i % 3].1 * b;
        let level: u8 = PRIMARY[j % 3];
        sum + total(WEIGHTS) + WEIGHTS.iter().map(|weight| weight * a).sum::<i32>() + i32::from(level)
    }

    fn a_const_in_the_body_hides_an_outer_one(a: i32, b: i32) {
        let inner = {
            let early = OFFSET;
            const OFFSET: i32 = LOCAL * 2;
            early * a
        };
        const LOCAL: i32 = nested::DEPTH + 1;
        const TABLE: [u8; 2] = [LOCAL as u8, 250];
        inner + OFFSET * b + TABLE[a.rem_euclid(2) as usize].wrapping_add(10) as i32 + const { LOCAL * 3 }
    }

    #[allow(unconditional_panic, arithmetic_overflow)]
    fn a_zero_divisor_in_a_dead_branch_is_harmless(a: i32, b: i32) {
        if ZERO != 0 { a / ZERO + (1 << (SHIFT + 40)) } else { a - b }
    }
}
