//! Arrays are values, and references point to places, also when chosen at run time.

use kernova::prelude::*;

#[kernel(helper)]
fn add_to_all(values: &mut [i32], amount: i32) {
    for value in values {
        *value += amount;
    }
}

#[kernel]
fn doubled(mut values: [i32; 3]) -> [i32; 3] {
    add_to_all(&mut values[1..], 1);
    values.map(|value| value * 2)
}

#[kernel]
fn larger<'a>(a: &'a mut i32, b: &'a mut i32) -> &'a mut i32 {
    if *a > *b {
        return a;
    }
    b
}

agree! {
    fn arrays_are_copied_when_they_move(a: i32, b: i32) {
        let mut x = [a, b, 3];
        let before = x;
        x[0] = 9;
        let after = doubled(x);
        x = [x[2], x[0], x[1]];
        let mut rows = [x; 2];
        rows[1][b.rem_euclid(3) as usize] += 1;
        before[0] + after[1] * 10 + x[2] * 100 + (rows[0][1] + rows[1][1]) * 1000
    }

    fn arrays_nest_and_hold_tuples(a: i32, b: i32) {
        let mut grid = [[(0u8, [0.0f32; 2]); 3]; 5];
        for (y, row) in grid.iter_mut().enumerate() {
            for (x, cell) in row.iter_mut().enumerate() {
                *cell = ((y * 3 + x) as u8, [x as f32, (y as i32 * a) as f32]);
            }
        }
        grid[0] = grid[b.rem_euclid(5) as usize];
        let (id, [x, y]) = grid[0][a.rem_euclid(3) as usize];
        i32::from(id) * 10_000 + x as i32 * 1000 + y as i32
    }

    fn a_reference_may_be_chosen_at_run_time(mut a: i32, mut b: i32) {
        *larger(&mut a, &mut b) += 100;
        let (mut short, mut long) = ([a, 1], [b, 2, 3]);
        let chosen: &mut [i32] = if a % 2 == 0 { &mut short } else { &mut long };
        add_to_all(chosen, chosen.len() as i32);
        short[0] * 1000 + long[0] + long[2]
    }

    fn two_references_may_swap_in_a_loop(a: i32, b: i32) {
        let (mut ping, mut pong) = ([a, b, 1], [0; 3]);
        let (mut from, mut to) = (&mut ping, &mut pong);
        for _ in 0..b.min(5) {
            for i in 0..3 {
                to[i] = from[i] + from[(i + 1) % 3];
            }
            std::mem::swap(&mut from, &mut to);
        }
        from[0] * 1000 + ping[1]
    }

    fn a_slice_may_shrink_in_a_loop(a: i32, b: i32) {
        let x = [a, b, 3, 4, 5];
        let (mut rest, mut best, mut total) = (&x[..], None, 0);
        while let [first, others @ ..] = rest {
            if best.is_none_or(|best: &i32| first > best) {
                best = Some(first);
            }
            total = total * 2 + first;
            rest = others;
        }
        total * 100 + best.unwrap()
    }

    #[allow(clippy::needless_borrow)]
    fn references_to_references_coerce(a: i32, b: i32) {
        let mut x = [a, b];
        let mut slice = &mut x[..];
        add_to_all(&mut slice, 3);
        let (first, ref mut second) = (&&x[0], &mut 5);
        **second += *first;
        **second * x[1]
    }
}
