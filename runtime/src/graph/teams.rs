//! Picks the threads that share a row on a GPU: a power of two within one subgroup, or a whole group.
//!
//! Each choice is compiled by itself, so work that cannot fill a GPU anyway gets one of only a few.

use super::Walk;
use super::schedule::Grid;
use crate::DeviceInfo;

/// The threads of a group that holds several teams.
const PACKED: u64 = 128;
const SMALLEST_GROUP: u64 = 32;
/// The group that every GPU allows.
const GROUP: u64 = 256;
const FEW_ROWS: u64 = 256;

pub(super) struct Team {
    pub threads: u64,
    /// The elements of a row that its threads keep, in whole turns.
    room: Option<u64>,
}

impl Team {
    /// For so many rows of this length, unless the walk keeps rows and these are too long.
    pub fn of(gpu: &DeviceInfo, walk: Walk, rows: u64, len: u64) -> Option<Team> {
        let (width, comfortable, largest) = match walk {
            Walk::KeptRows { width, most, arrays } => {
                let comfortable = (32 / arrays.next_power_of_two()).clamp(8, if width == 1 { 16 } else { 32 });
                // The arrays may take half of the 128 registers that a thread of a larger group has.
                let fits = len.saturating_mul(arrays.into()) <= 64 * 2 * GROUP;
                // With many arrays such a group has a multiprocessor to itself, which idles at each barrier.
                let is_worth_it = arrays < 3 || len > GROUP * u64::from(most);
                (width, comfortable.min(most), if fits && is_worth_it { 2 * GROUP } else { GROUP })
            }
            Walk::Rows { width } => (width, (8 * width).max(32), GROUP),
            _ => return None,
        };
        let (width, comfortable, subgroup) = (u64::from(width), u64::from(comfortable), u64::from(gpu.least_subgroup));
        let (accesses, enough) = (len.div_ceil(width), len.div_ceil(comfortable).next_power_of_two());
        let wanted = if rows < FEW_ROWS {
            len.div_ceil(8).next_power_of_two().clamp(subgroup, GROUP).max(enough)
        } else {
            // A request should fill a cache line, or at least a sector.
            let (line, sector) = if width > 1 { (8, accesses.min(2)) } else { (32, 1) };
            enough.max(accesses.div_ceil(2).max(sector).next_power_of_two().min(line.min(subgroup)))
        };
        // A software driver runs a kernel with barriers at half the speed, and has a cache for a row that is
        // read again. So where rows are plenty, a subgroup takes any that its sums can stay accurate over.
        let shuns_barriers = gpu.is_software && gpu.features.subgroups && rows >= FEW_ROWS && len <= 1 << 14;
        let largest = largest.min(1 << gpu.limits.group_threads.min(gpu.limits.group_size[0]).max(1).ilog2());
        let threads = if wanted <= subgroup || shuns_barriers {
            wanted.min(subgroup)
        } else {
            wanted.max(SMALLEST_GROUP).min(largest)
        };
        // Threads are counted in 32 bits.
        let countable = (u64::from(u32::MAX) - largest) / rows.max(1);
        let threads = if threads <= countable { threads } else { 1 << countable.clamp(1, subgroup).ilog2() };
        let Walk::KeptRows { most, .. } = walk else { return Some(Team { threads, room: None }) };
        let each = len.div_ceil(threads);
        let each = match each {
            _ if rows < FEW_ROWS => each.next_power_of_two().max(width).max(4),
            ..=4 => each.next_multiple_of(width),
            _ => each.next_multiple_of(width.max(4)),
        };
        (len > 0 && each <= most.into()).then_some(Team { threads, room: Some(each * threads) })
    }
}

impl Grid {
    pub(super) fn teams(&mut self, gpu: &DeviceInfo, walk: Walk) {
        let team = Team::of(gpu, walk, self.items * self.tuning.splits, self.tuning.chunk);
        let Team { threads, room } = team.expect("the variant suits these sizes");
        let group = if threads > gpu.least_subgroup.into() { threads } else { PACKED };
        (self.tuning.width, self.tuning.batch, self.tuning.chunk) = (threads, group, room.unwrap_or(self.tuning.chunk));
        self.per_group = group / threads;
    }
}
