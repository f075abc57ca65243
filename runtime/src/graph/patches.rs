//! Picks how many windows a thread takes on a GPU, where it keeps all that they cover in registers.

use super::gpu::{WINDOW, WINDOW_SIDE};
use super::schedule::{Grid, MAX_PARTIALS, Tuning};
use super::{Variant, Walk};

const GROUP: u64 = 128;
/// The most lines of results that a thread takes, and of input unless one line of results needs more.
const STACK: u64 = 8;
const LINES: u64 = 10;
/// The most numbers in a thread's patches, together with a weight for each tap.
const KEPT: u64 = 120;
/// Below this length, no id that has wrapped below zero is in bounds after a division.
const LONGEST: u64 = 1 << 26;

/// How windows move along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sliding {
    /// The stride, the dilation, the taps, and the length of the line that they read.
    pub numbers: [Number; 4],
    /// Positions are divided by the stride, as in a gradient.
    pub divides: bool,
}

/// A number of a graph, which may be among the scalars of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Literal(u32),
    Scalar(u16),
}

/// The windows of a thread: a run of neighbours in each of a stack of lines.
pub(super) struct Patch {
    stack: u64,
    /// The numbers that the array for each input needs.
    room: u64,
    /// The groups that share the windows. For sums that keep the taps, each channel has as many.
    groups: u64,
    /// The channels and the results of such sums.
    sums: Option<[u64; 2]>,
}

/// A [`Sliding`] for one launch.
struct Steps {
    factor: u64,
    divisor: u64,
    taps: u64,
    /// From the first tap to the last.
    reach: u64,
    line: u64,
}

impl Steps {
    fn of(sliding: Sliding, scalars: &[u64]) -> Option<Steps> {
        let [stride, dilation, taps, line] = sliding.numbers.map(|number| match number {
            Number::Literal(literal) => literal.into(),
            Number::Scalar(at) => scalars[usize::from(at)],
        });
        let is_small = [stride, dilation, taps].iter().all(|number| (1..=WINDOW_SIDE).contains(number));
        let (factor, divisor) = if sliding.divides { (1, stride) } else { (stride, 1) };
        (is_small && line <= LONGEST).then(|| Steps { factor, divisor, taps, reach: (taps - 1) * dilation, line })
    }

    /// The most ids that so many neighbouring results read.
    fn cover(&self, results: u64) -> u64 {
        ((results - 1) * self.factor + self.reach) / self.divisor + 1
    }
}

impl Patch {
    /// Nothing, if the variant has no patches or they do not suit these sizes.
    pub fn of(variant: &Variant, [outer, height, len, last]: [u64; 4], scalars: &[u64]) -> Option<Patch> {
        let Walk::Patches { width, patches, sliding: [down, across], keeps_taps } = variant.walk else { return None };
        let (down, across, width) = (Steps::of(down, scalars)?, Steps::of(across, scalars)?, u64::from(width));
        let (run, vector) = (if across.factor.is_multiple_of(2) { width / 2 } else { width }, width / across.divisor);
        let window = if keeps_taps { down.taps * across.taps } else { last };
        let mut settings = variant.settings.iter().map(|at| usize::from(at.1)).filter(|&at| at >= Tuning::LEN);
        let is_small = window <= WINDOW && height.max(len) <= LONGEST && settings.all(|at| scalars[at] <= WINDOW_SIDE);
        let is_whole = across.divisor <= 2 && len.is_multiple_of(run) && across.line.is_multiple_of(vector);
        if !is_small || !is_whole || [outer, height, len, last].contains(&0) {
            return None;
        }
        let (span, [slid, plain]) = (run * across.factor / across.divisor, patches.map(u64::from));
        let fits = |&stack: &u64| {
            let kept = slid * down.cover(stack) * across.cover(run).max(span) + plain * stack * run;
            kept + window <= KEPT && (stack == 1 || down.cover(stack) <= LINES)
        };
        // Finding its place costs a thread about as much as one more line.
        let work = |&stack: &u64| height.div_ceil(stack) * (down.cover(stack) + 1);
        let stack = (1..=STACK).filter(|stack| stack.is_multiple_of(down.divisor)).filter(fits).min_by_key(work)?;
        let groups = (outer.saturating_mul(height.div_ceil(stack)).saturating_mul(len / run)).div_ceil(GROUP);
        // The thread's own vectors start up to one of them into a line of its patch.
        let room = (down.cover(stack) * across.cover(run).max(span + vector - 1)).max(stack * run);
        let sums = keeps_taps.then_some([last / window, last]);
        (!keeps_taps || groups.saturating_mul(last) <= MAX_PARTIALS).then_some(Patch { stack, room, groups, sums })
    }
}

impl Grid {
    pub(super) fn patches(&mut self, Patch { stack, room, groups, sums }: Patch) {
        (self.tuning.batch, self.tuning.chunk, self.items) = (stack, room, groups);
        if let Some([channels, results]) = sums {
            (self.tuning.splits, self.items, self.rows) = (groups, channels, results);
        }
    }
}
