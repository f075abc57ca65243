//! Picks the threads that share a row on a GPU: a power of two within one subgroup, or a whole group.
//!
//! Each choice is compiled by itself, so work that cannot fill a GPU anyway gets one of only a few.

use super::schedule::{Grid, Tuning};
use super::{Call, Variant, Walk, riders};
use crate::launch::{Buffer, launch};
use crate::{DeviceInfo, Result};

/// The threads of a group that holds several teams.
const PACKED: u64 = 128;
const SMALLEST_GROUP: u64 = 32;
/// The group that every GPU allows.
const GROUP: u64 = 256;
const FEW_ROWS: u64 = 256;
/// The longest row that any team keeps.
const LONGEST_KEPT: u64 = 1 << 14;
/// A thread of the largest group has 64 registers, which do for so many operations an element and words of totals.
const LIGHT_COST: u32 = 48;
const LIGHT_TOTALS: u32 = 2;

/// How a stage runs whose teams keep their rows in registers. Those are never split.
pub(super) struct Kept {
    pub tuning: Tuning,
    pub groups: u64,
    pub len: u64,
}

/// What a schedule asks of its teams.
struct Wish {
    /// The elements of one access, and how many a thread should have in all.
    width: u64,
    each: u64,
    largest: u64,
}

impl Kept {
    /// Unless these rows are too long for the variant, or too few for its riders.
    pub fn of(gpu: &DeviceInfo, variant: &Variant, [rows, _, outer, inner]: [u64; 4]) -> Option<Kept> {
        let Walk::KeptRows { width, most, arrays } = variant.walk else { return None };
        let ([width, most, arrays], len) = ([width, most, arrays].map(u64::from), outer.saturating_mul(inner));
        let each = (32 / arrays.next_power_of_two()).clamp(8, if width == 1 { 16 } else { 32 }).min(most);
        // The arrays may take half of the 128 registers that a thread of a larger group has.
        let fits = len.saturating_mul(arrays) <= 64 * 2 * GROUP;
        // With many arrays such a group has a multiprocessor to itself, which idles at each barrier.
        let is_worth_it = arrays < 3 || len > GROUP * most;
        let threads = Wish { width, each, largest: if fits && is_worth_it { 2 * GROUP } else { GROUP } };
        let threads = threads.threads(gpu, rows, len);
        let each = len.div_ceil(threads);
        let each = match each {
            _ if rows < FEW_ROWS => each.next_power_of_two().max(width).max(4),
            ..=4 => each.next_multiple_of(width),
            _ => each.next_multiple_of(width.max(4)),
        };
        if len == 0 || each > most {
            return None;
        }
        let parts = if variant.has_riders() { Some(riders::parts(gpu, threads, rows, len)?) } else { None };
        let (group, chunk) = (group_for(gpu, threads), each * threads);
        let tuning = Tuning { splits: 1, step: 0, parts: parts.unwrap_or(1), chunk, width: threads, batch: group };
        Some(Kept { tuning, groups: parts.unwrap_or(rows).div_ceil(group / threads), len })
    }
}

impl Call {
    pub(super) fn keep_rows(
        &self,
        variant: &Variant,
        kept: &Kept,
        buffers: &[Buffer<'_>],
        scalars: &mut [u64],
    ) -> Result<()> {
        if kept.groups == 0 {
            return Ok(());
        }
        kept.tuning.write(scalars);
        let (kernel, groups) = (variant.settled(scalars, kept.tuning), [kept.groups as usize, 1, 1]);
        let run = |buffers: &[Buffer<'_>]| launch(kernel, groups, buffers, scalars);
        if variant.has_riders() { self.carry(variant, kept, buffers, run) } else { run(buffers) }
    }
}

impl Grid {
    /// For rows that each pass reads again, `width` elements at a time.
    pub(super) fn teams(&mut self, gpu: &DeviceInfo, variant: &Variant, width: u64) {
        let Tuning { splits, chunk: len, .. } = self.tuning;
        // With larger groups fewer rows are under way, so the later passes find theirs in the GPU's cache.
        let reads_again = splits == 1 && len > LONGEST_KEPT && variant.phases + u32::from(variant.stores_elements) > 1;
        let is_light = variant.cost <= LIGHT_COST && variant.partials.iter().sum::<u32>() <= LIGHT_TOTALS;
        let largest = match width {
            4 if reads_again && is_light => 4 * GROUP,
            _ if reads_again => 2 * GROUP,
            _ => GROUP,
        };
        let threads = Wish { width, each: (8 * width).max(32), largest }.threads(gpu, self.items * splits, len);
        let group = group_for(gpu, threads);
        (self.tuning.width, self.tuning.batch, self.per_group) = (threads, group, group / threads);
    }
}

impl Wish {
    /// For so many rows of this length.
    fn threads(self, gpu: &DeviceInfo, rows: u64, len: u64) -> u64 {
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
        let shuns_barriers = gpu.is_software && gpu.features.subgroups && rows >= FEW_ROWS && len <= 1 << 14;
        let largest = largest.min(1 << gpu.limits.group_threads.min(gpu.limits.group_size[0]).max(1).ilog2());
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

fn group_for(gpu: &DeviceInfo, team: u64) -> u64 {
    if team > gpu.least_subgroup.into() { team } else { PACKED }
}
