//! Ranges and iterators that give some of their items now, and the rest later.

use std::ops::Range;

use kernova::prelude::*;

#[kernel]
mod cursors {
    use std::ops::Range;

    pub struct Cursor(pub Range<i32>);

    impl Cursor {
        pub fn advance(&mut self) -> i32 {
            self.0.next().unwrap_or(-50)
        }
    }
}

#[kernel]
fn add_two(range: &mut Range<i32>) -> i32 {
    range.take(2).sum::<i32>() * 10 + range.len() as i32
}

#[kernel]
fn pair(items: &mut impl Iterator<Item = i32>) -> i32 {
    items.next().unwrap_or(3) * 7 - items.next().unwrap_or(5)
}

#[kernel]
fn first_two(items: impl IntoIterator<Item = i32>) -> i32 {
    pair(&mut items.into_iter())
}

agree! {
    fn an_iterable_and_a_temporary_advance(a: i32, b: i32) {
        first_two([a, b]) + first_two((a > 0).then_some(b)) * 3 + pair([b, a].into_iter().by_ref()) * 5 + pair((a..b).by_ref())
    }

    fn a_copy_of_a_closure_has_its_own_state(a: i32, b: i32) {
        let (mut count, mut seen) = (a, [b; 2]);
        let mut first = move |step: i32| {
            count += step;
            seen[(count & 1) as usize] += 1;
            count * seen[0]
        };
        first(1);
        let mut second = first;
        let mut total = first(2) + first(3) * 3 + second(b) * 5 + (0..3).map(first).sum::<i32>();
        for _ in 0..2 {
            total += (b != 1).then_some(b).map(second).unwrap_or(0);
        }
        total
    }

    fn a_range_advances_in_a_field_or_behind_a_reference(a: i32, b: i32) {
        let (mut cursor, mut rest) = (cursors::Cursor(a..b), b..a);
        let first = cursor.advance() * 3 - cursor.advance();
        first + add_two(&mut cursor.0) * 100 + pair(&mut rest) * 1000 + rest.start + pair(&mut (a..b))
    }

    fn a_range_is_assigned_between_its_items(a: i32, b: i32) {
        let (mut range, mut interval) = (a..20, 0.0..b as f32);
        let found = range.find(|item| item % 3 == 0).unwrap_or(-1);
        (range.end, interval.start) = (b, a as f32);
        let mut total = found + range.clone().count() as i32 * 7 + i32::from(interval.contains(&2.5));
        for item in &mut range {
            total += item;
            if item % 4 == 0 {
                break;
            }
        }
        total * 100 + range.rev().fold(0, |all, item| item - all)
    }

    fn inclusive_and_endless_ranges_advance_to_their_ends(a: i32, b: i32) {
        let mut ranges = ((250 + a.clamp(-2, 5)) as u8..=255, b.., [a..=b, b..=a]);
        let skipped = ranges.0.nth(b.unsigned_abs() as usize % 5).map_or(-1, i32::from);
        let rest = ranges.0.by_ref().map(i32::from).sum::<i32>() + i32::from(ranges.0.is_empty());
        let chosen = usize::from(a > b);
        skipped + rest * 3 + pair(&mut ranges.1) + pair(&mut ranges.1) * 5 + pair(&mut ranges.2[chosen]) + ranges.2[chosen].clone().sum::<i32>()
    }

    fn an_iterator_advances_in_a_tuple_or_behind_a_reference(a: i32, b: i32) {
        let x = [a, b, a * b, 9];
        let (mut state, borrowed) = ((x.iter(), 1), &mut x.into_iter().map(|item| item + 1));
        state.1 += state.0.next().unwrap() * 3 - state.0.next().unwrap();
        state.1 + pair(borrowed) * 11 + pair(borrowed) * 13
    }
}
