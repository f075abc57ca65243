//! What a pattern binds, and which of a type's impls run.

#![allow(clippy::toplevel_ref_arg, reason = "`ref mut` is what is tested")]

use kernova::prelude::*;

#[kernel]
mod counted {
    use std::ops::{Deref, DerefMut};

    /// Counts how often it is borrowed for writing.
    pub struct Watched(pub [(i32, i32); 2], pub i32);

    impl Deref for Watched {
        type Target = [(i32, i32); 2];

        fn deref(&self) -> &Self::Target {
            &self.0
        }
    }

    impl DerefMut for Watched {
        fn deref_mut(&mut self) -> &mut Self::Target {
            self.1 += 1;
            &mut self.0
        }
    }

    pub fn clear(pairs: &mut [(i32, i32); 2]) {
        pairs[0].0 = 0;
    }

    /// Its impls fault, or give themselves away.
    pub struct Ratio(pub i32, pub i32);

    impl PartialEq for Ratio {
        fn eq(&self, other: &Ratio) -> bool {
            self.0 / self.1 == other.0 / other.1
        }
    }

    impl Clone for Ratio {
        fn clone(&self) -> Ratio {
            Ratio(self.0 + 100, self.1)
        }
    }

    impl Default for Ratio {
        fn default() -> Ratio {
            panic!("a ratio has no default")
        }
    }
}

use counted::{Ratio, Watched};

#[kernel]
fn overwrite(ref mut row: [i32; 2]) -> i32 {
    row[0] = 100;
    row[0] + row[1]
}

#[kernel]
fn duplicate<T: Clone>(value: &T) -> T {
    value.clone()
}

agree! {
    fn ref_mut_of_a_copy_leaves_the_original(a: i32, b: i32) {
        let (rows, mut total) = ([[a, b], [b, a]], 0);
        for ref mut row in rows {
            row[1] += 50;
            total += row[1];
        }
        if let Some(ref mut row) = Some(rows[0]) {
            row[0] = 70;
        }
        let ref mut next = a + 1;
        *next += b;
        total + overwrite(rows[1]) + rows[0][0] * 3 + rows[0][1] * 5 + rows[1][0] * 7 + *next
    }

    fn two_names_of_one_temporary_are_two_arrays(a: i32, b: i32) {
        let whole @ [_, mut rest @ ..] = [a, b, 3];
        rest[0] += 100;
        whole[1] * 1000 + rest[0]
    }

    fn a_guard_is_tried_for_each_inner_alternative(a: i32, b: i32) {
        match (Some((a, b)), [b, 3]) {
            (Some((x, _) | (_, x)), [y, 0..=9] | [_, y]) if x + y == 7 => x * 10 + y,
            (Some((x, ..0) | (0.., x)), _) if x > 2 => x + 500,
            _ => -1,
        }
    }

    fn a_guard_runs_for_each_alternative_that_matches(a: i32, b: i32) {
        let mut runs = 0;
        let mut count = || {
            runs += 1;
            runs > b
        };
        let arm = match (a, b) {
            (0.., _) | (_, 0..) if count() => 100,
            _ => 200,
        };
        arm + runs
    }

    #[allow(non_snake_case, reason = "such a name is what is tested")]
    fn a_variable_in_capitals_is_bound_again(a: i32, b: i32) {
        let N = a;
        N + if let Some(N) = (b > 0).then_some(b) { N * 10 } else { -1 }
    }

    fn each_write_goes_through_deref_mut(a: i32, b: i32) {
        let (mut watched, last);
        watched = Watched([(a, b); 2], 0);
        counted::clear(&mut watched);
        let (_, ref mut part) = watched[0];
        *part += 5;
        ((watched[1].0, watched[1].1), last) = ((b, 2), a);
        watched.1 * 1000 + watched[0].1 * 10 + watched[1].0 + last
    }

    #[allow(suspicious_double_ref_op, clippy::unnecessary_literal_unwrap, reason = "neither may run an impl")]
    fn an_impl_runs_only_where_rust_runs_it(a: i32, b: i32) {
        let ratios = [Some(Ratio(a, b)).unwrap_or_default()];
        let is_one = (b != 0, Ratio(a, b)) == (true, Ratio(1, 1));
        let copies = duplicate(&&ratios[0]).0 + std::iter::once(&&ratios[0]).cloned().map(|ratio| ratio.0).sum::<i32>();
        ratios.iter().filter(|ratio| ratio.clone().0 > 2).count() as i32 + 10 * i32::from(is_one) + 100 * copies
    }
}
