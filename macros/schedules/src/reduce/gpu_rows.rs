//! Row reductions on a GPU. The extents are those of [`rows`].
//!
//! The tuning's `width` is the threads per row: a power of two within one subgroup, or a whole group. Its `batch` is the
//! threads of a group. Each choice is compiled by itself, so work that cannot fill a GPU anyway gets one of only a few.

use super::rows;
use crate::grid::MAX_PARTIALS;
use crate::{GPU_GROUP, Gpu, Grid, Problem, Schedule};

const GROUP: u64 = GPU_GROUP as u64;
/// The threads of a group that holds several rows.
const PACKED_GROUP: u64 = 128;
const SMALLEST_GROUP: u64 = 32;
const FEW_ROWS: u64 = 256;
/// The longest row that any group keeps in registers.
const LONGEST_PERSISTENT: u64 = 1 << 14;
/// The shortest row whose ends are peeled. Each number at the ends of such a row has a thread of its own.
const SHORTEST_PEELED: u64 = 512;

/// Each pass reads the row again.
#[derive(Debug)]
pub struct LoopedRows {
    /// The elements of one access.
    pub width: u32,
    /// Vectors do not fill a row, whose ends are moved in single numbers.
    pub peels: bool,
    /// An element may fault, and not only what a row has one of.
    pub checks_elements: bool,
}

impl LoopedRows {
    /// A thread of the largest group has 64 registers, which do for so many operations an element and words of accumulators.
    const LIGHT_COST: u32 = 48;
    const LIGHT_WORDS: u32 = 2;
}

impl Schedule for LoopedRows {
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let (Problem { variant, gpu, .. }, [rows, len]) = (problem, rows(problem));
        let width = access_width(problem, self.width, self.peels)?;
        // A check holds back the loads after it, so a thread waits for memory once for each element.
        let shortest = if problem.has_checks && self.checks_elements { 1 << 9 } else { 1 << 14 };
        let grid = Grid::split(problem, [rows, len], 1024 / rows, [shortest, 1 << 22]);
        let (splits, len) = (grid.tuning.splits, grid.tuning.chunk);
        // With larger groups fewer rows are under way, so the later passes find theirs in the GPU's cache.
        let reads_again =
            splits == 1 && len > LONGEST_PERSISTENT && variant.passes + u32::from(variant.stores_elements) > 1;
        let is_light = variant.cost <= Self::LIGHT_COST && variant.partials.iter().sum::<u32>() <= Self::LIGHT_WORDS;
        let largest = match width {
            4 if reads_again && is_light => 4 * GROUP,
            _ if reads_again => 2 * GROUP,
            _ => GROUP,
        };
        let threads = Wish { width, each: (8 * width).max(32), largest }.threads(gpu, rows * splits, len);
        Some(with_threads_per_row(grid, gpu, threads))
    }
}

/// The row stays in registers from pass to pass, and is never split. The tuning's `chunk` is the room for it.
#[derive(Debug)]
pub struct PersistentRows {
    /// As those of [`LoopedRows`].
    pub width: u32,
    pub peels: bool,
    /// A thread keeps at most so many elements in each of so many arrays.
    pub most: u32,
    pub arrays: u32,
}

impl Schedule for PersistentRows {
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let ([rows, len], [most, arrays]) = (rows(problem), [self.most, self.arrays].map(u64::from));
        let width = access_width(problem, self.width, self.peels).filter(|_| len > 0)?;
        let each = (32 / arrays.next_power_of_two()).clamp(8, if width == 1 { 16 } else { 32 }).min(most);
        // The arrays may take half of the 128 registers that a thread of a larger group has.
        let fits = len.saturating_mul(arrays) <= 64 * 2 * GROUP;
        // With many arrays such a group has a multiprocessor to itself, which idles at each barrier.
        let is_worth_it = arrays < 3 || len > GROUP * most;
        let wish = Wish { width, each, largest: if fits && is_worth_it { 2 * GROUP } else { GROUP } };
        let threads = wish.threads(problem.gpu, rows, len);
        let each = match len.div_ceil(threads) {
            each if rows < FEW_ROWS => each.next_power_of_two().max(width).max(4),
            each @ ..=4 => each.next_multiple_of(width),
            each => each.next_multiple_of(width.max(4)),
        };
        (each <= most).then(|| with_threads_per_row(Grid::whole(rows, each * threads), problem.gpu, threads))
    }
}

/// Persistent rows that also add up the next stage's column sums. The threads of a row go on to one row in each
/// `active_splits`, and hand on one split of each sum.
#[derive(Debug)]
pub struct FusedColumnSums(pub PersistentRows);

impl FusedColumnSums {
    /// The threads that a multiprocessor holds if each has 128 registers.
    const RESIDENT: u64 = 512;
    /// With fewer rows in a split, the splits would be much of the traffic. With more, a sum would lose accuracy.
    const FEWEST_ROWS: u64 = 8;
    const MOST_ROWS: u64 = 512;
}

impl Schedule for FusedColumnSums {
    fn pays(&self, problem: &Problem) -> bool {
        let rows = problem.extents[0];
        rows > 0 && self.grid(problem).is_some_and(|grid| rows >= Self::FEWEST_ROWS * grid.tuning.active_splits)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let (mut grid, [rows, len]) = (self.0.grid(problem)?, rows(problem));
        // The splits make whole groups, which all fit the GPU at once.
        let resident = u64::from(problem.gpu.multiprocessors) * (Self::RESIDENT / grid.tuning.width).max(1);
        let splits = resident * rows.div_ceil(resident * Self::MOST_ROWS);
        (grid.tuning.active_splits, grid.items, grid.rows, grid.hands_on) = (splits, splits, len, true);
        (splits > 1 && splits.saturating_mul(len) <= MAX_PARTIALS).then_some(grid)
    }
}

/// The width, if the rows can be moved so. A kernel that peels counts on there being some ends.
fn access_width(problem: &Problem, width: u32, peels: bool) -> Option<u64> {
    let (len, fills) = (problem.extents[3], problem.has_vectors(width, problem.extents[3]));
    let suits = if peels { problem.is_aligned && !fills && len >= SHORTEST_PEELED } else { fills };
    suits.then_some(width.into())
}

fn with_threads_per_row(mut grid: Grid, gpu: &Gpu, threads: u64) -> Grid {
    let group = if threads > gpu.least_subgroup.into() { threads } else { PACKED_GROUP };
    (grid.tuning.width, grid.tuning.batch) = (threads, group);
    Grid { per_group: group / threads, group_threads: Some(group as u32), ..grid }
}

/// What a schedule asks of the threads of a row.
struct Wish {
    /// The elements of one access, and how many a thread should have in all.
    width: u64,
    each: u64,
    largest: u64,
}

impl Wish {
    /// For so many rows of this length.
    fn threads(self, gpu: &Gpu, rows: u64, len: u64) -> u64 {
        let (Wish { width, each, largest }, subgroup) = (self, u64::from(gpu.least_subgroup));
        let (accesses, enough) = (len.div_ceil(width), len.div_ceil(each).next_power_of_two());
        let wanted = if rows < FEW_ROWS {
            len.div_ceil((2 * width).max(8)).next_power_of_two().clamp(subgroup, GROUP).max(enough)
        } else {
            // A request should fill a cache line, or at least a sector.
            let (line, sector) = if width > 1 { (8, accesses.min(2)) } else { (32, 1) };
            enough.max(accesses.div_ceil(2).max(sector).next_power_of_two().min(line.min(subgroup)))
        };
        // A software driver runs a kernel with barriers at half the speed, and has a cache for a row that is
        // read again. So where rows are plenty, a subgroup takes any that its sums can stay accurate over.
        let shuns_barriers = gpu.is_software && gpu.has_subgroups && rows >= FEW_ROWS && len <= 1 << 14;
        let largest = largest.min(1 << gpu.group_threads.max(1).ilog2());
        let threads = if wanted <= subgroup || shuns_barriers {
            wanted.min(subgroup)
        } else {
            wanted.max(SMALLEST_GROUP).min(largest)
        };
        // Threads are counted in 32 bits.
        let countable = (u64::from(u32::MAX) - largest) / rows.max(1);
        if threads <= countable { threads } else { 1 << countable.clamp(1, subgroup).ilog2() }
    }
}
