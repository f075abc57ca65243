//! The guards of a kernel's speculative copy, which takes a stretch of a row as if it had no edge.
//!
//! A guard gives how many lanes, from the first of the stretch on, behave as that one does. `first` is a value in that
//! lane, and `stride` its step. Signed numbers come with their top bit flipped, which keeps their order.

use kernova_macros::inline_in_release;

/// The lanes that neither reach `bound` nor wrap. With `may_leave`, the first may be on it.
#[inline_in_release]
pub fn lanes_before(first: u32, stride: i32, bound: u32, may_leave: bool) -> u32 {
    let (first, bound) = if stride < 0 { (!first, !bound) } else { (first, bound) };
    let end = if first < bound || first == bound && !may_leave { bound } else { u32::MAX };
    (end - first) / stride.unsigned_abs()
}

/// The lanes that have the same quotient by `period` as the first, whose remainder is `place`.
#[inline_in_release]
pub fn lanes_in_period(first: u32, stride: i32, place: u32, period: u32) -> u32 {
    let left = if stride < 0 { place } else { period.saturating_sub(place).min(u32::MAX - first) };
    left / stride.unsigned_abs()
}

/// Decides which vectors try the speculative copy. While it keeps failing, ever fewer do.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
    pause: u32,
}

#[inline_in_release]
impl Backoff {
    /// So many vectors in a row may lie at an edge.
    const FREE_FAILURES: u32 = 4;
    const MOST_FAILURES: u32 = 12;

    pub fn allows(&mut self) -> bool {
        let pause = self.pause;
        self.pause = pause.saturating_sub(1);
        pause == 0
    }

    /// Notes how many lanes a stretch has done, and says whether there were any.
    pub fn note(&mut self, done: u32) -> bool {
        self.failures = if done > 0 { 0 } else { Self::MOST_FAILURES.min(self.failures + 1) };
        self.pause = (1 << self.failures) >> (Self::FREE_FAILURES + 1);
        done > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guards_promise_no_lane_that_differs_from_the_first() {
        let numbers = Vec::from_iter((0..12).chain(u32::MAX - 11..=u32::MAX));
        for (&first, stride) in numbers.iter().flat_map(|first| [1, 3, -1, -2].map(|stride| (first, stride))) {
            let lanes = |count: u32| (0..count.min(40) as i32).map(|at| first.checked_add_signed(at * stride).unwrap());
            for &bound in &numbers {
                assert!(
                    lanes(lanes_before(first, stride, bound, false)).all(|lane| lane.cmp(&bound) == first.cmp(&bound))
                );
                let side = |lane: u32| if stride > 0 { lane < bound } else { lane > bound };
                assert!(lanes(lanes_before(first, stride, bound, true)).all(|lane| side(lane) == side(first)));
                if bound > 0 {
                    assert!(
                        lanes(lanes_in_period(first, stride, first % bound, bound))
                            .all(|lane| lane / bound == first / bound)
                    );
                }
            }
        }
        assert_eq!([lanes_before(3, 1, 10, false), lanes_in_period(13, 1, 3, 10)], [7, 7]);
    }
}
