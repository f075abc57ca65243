//! Long chains of constants, which become lookups in tables.

#![allow(
    clippy::possible_missing_else,
    clippy::suspicious_else_formatting,
    reason = "long chains are written compactly"
)]

use kernova::prelude::*;

const LUCKY: i32 = -77;

#[kernel]
#[rustfmt::skip]
fn by_returns(key: u32) -> u8 {
    if key == 1 { return 11 } if key == 2 { return 22 } if key == 3 { return 33 } if key == 4 { return 44 } if key == 5 { return 55 }
    if key == 6 { return 66 } if key == 7 { return 77 } if key == 8 { return 88 } if key == 9 { return 99 } if key == 10 { return 110 }
    if key == 11 { return 121 } if key == 12 { return 132 } if key == 13 { return 143 } if key == 14 { return 154 } if key == 15 { return 165 }
    if key == 16 { return 176 } if key == 17 { return 187 } if key == 18 { return 198 } if key == 19 { return 209 } if key == 20 { return 220 }
    key as u8
}

agree! {
    fn close_keys_give_their_arms(a: i32, b: i32) {
        let (number, scale, is_odd): (i32, f32, bool) = match a + b {
            -6 => (31, -1.5, false), -5 => (20, -1.25, true), -4 => (11, -1.0, false), -3 => (4, -0.75, true), -2 => (-1, -0.5, false),
            -1 => (-4, -0.25, true), 0 => (-5, 0.0, false), 1 => (-4, 0.25, true), 2 => (-1, 0.5, false), 3 => (4, 0.75, true),
            4 => (11, 1.0, false), 6 => (31, 1.5, false), 7 => (44, 1.75, true), 8 => (59, 2.0, false), 9 => (76, 2.25, true),
            10 => (95, 2.5, false), 11 => (116, 2.75, true), 12 => (139, 3.0, false), 13 => (164, 3.25, true),
            _ => (LUCKY, 3.0, false),
        };
        number + (scale * 4.0) as i32 * 1000 + i32::from(is_odd) * 100_000
    }

    fn scattered_keys_give_their_arms(a: i32, b: i32) {
        let key = if a == 40 && b < 2 { i32::MAX.wrapping_add(b) } else { a * b };
        match key {
            i32::MIN => 5000, -900 => 5001, -81 => 5002, -9 => 5003, -8 => 5004,
            -3 => 5005, 0 => 5006, 1 => 5007, 4 => 5008, 7 => 5009,
            12 => 5010, 16 => 5011, 27 => 5012, 49 => 5013, 64 => 5014,
            144 => 5015, 360 => 5016, 480 => 5017, 1600 => 5018, i32::MAX => 5019,
            other => other ^ b,
        }
    }

    #[allow(clippy::match_overlapping_arm, reason = "the first that matches must win")]
    fn the_first_range_or_alternative_wins(a: i32, b: i32) {
        let mut key = (a * b) as u32;
        key = match key {
            3 | 9 | 28 => 1,
            0..5 => 10, 3..8 => 11, 6..11 => 12, 9..14 => 13, 12..17 => 14,
            15..20 => 15, 18..23 => 16, 21..26 => 17, 24..29 => 18, 27..32 => 19,
            30..35 => 20, 33..38 => 21, 36..41 => 22, 39..44 => 23, 42..47 => 24,
            45..50 => 25, 48..53 => 26, 51..56 => 27, 54..59 => 28, 57..62 => 29,
            100..=2000 => 2,
            0xFFFF_FFF0.. => 3,
            _ => 4,
        };
        key as i32
    }

    fn a_chain_of_ifs_gives_its_arms(a: i32, b: i32) {
        let mut key = a;
        key += b;
        let mut found = b;
            if key <= -12 { found = -42 } else if key <= -10 { found = -35 } else if key <= -8 { found = -28 } else if key <= -6 { found = -21 } else if key <= -4 { found = -14 } else
            if key <= -2 { found = -7 } else if key <= 0 { found = 0 } else if key <= 2 { found = 7 } else if key <= 4 { found = 14 } else if key <= 6 { found = 21 } else
            if key <= 8 { found = 28 } else if key <= 10 { found = 35 } else if key <= 12 { found = 42 } else if key <= 14 { found = 49 } else if key <= 16 { found = 56 } else
            if key <= 18 { found = 63 } else if key <= 20 { found = 70 } else if key <= 22 { found = 77 } else if key <= 24 { found = 84 } else if key <= 26 { found = 91 } else
            if key > 50 { found += a }
        found * 256 + i32::from(by_returns(key as u32))
    }
}
