//! Scans: prefix sums along one dimension. The same kernels suit the CPU and GPUs.
//!
//! A split line is scanned by reduce-then-scan: one launch stores the total of each split, and the next starts each
//! split from the totals before it. So no group waits for another.

pub(super) mod group;
pub(super) mod serial;

use kernova_schedules::Schedule;

use crate::graph::plan::{Footprint, Kind, MAX_WRITTEN};
use crate::graph::schedule::emit::{Emitter, Lowering, Point, Span, Target, Variant, partials_buffer};
use crate::graph::tensor::{Dim, Node, Op, without};
use crate::ir::{Binary, Collective, GroupSize, Memory, Ty, Unary, Value, Variable};

/// A line that is known to be no longer than this is never split.
const UNSPLIT: u32 = 2048;
/// The vectors that the CPU adds plainly between two steps of Kahan's sum, which hides the latency of those.
const BLOCK: u32 = 8;

struct Scan<'a> {
    node: Node,
    dim: Dim,
    reverse: bool,
    /// It is a linear recurrence, whose lines are never shared among threads.
    has_factors: bool,
    others: Vec<Dim>,
    footprint: &'a Footprint,
}

/// A scan whose kernel is being built.
struct Lines<'a> {
    scan: &'a Scan<'a>,
    size: GroupSize,
    /// The [parts](KahanSum::parts) of the total of each split of each line. Without it, lines are never split.
    totals: Option<Memory>,
}

impl<'a> Scan<'a> {
    fn of(&Lowering { job, footprint, order, .. }: &Lowering<'a>) -> Scan<'a> {
        let Kind::Scan(node) = job.stage.kind else { unreachable!("the stage is a scan") };
        let Op::Scan { dim, reverse } = job.graph[node].op else { unreachable!("the stage's node is a scan") };
        let has_factors = job.graph[node].operands.len() == 2;
        Scan { node, dim, reverse, has_factors, others: without(&order.dims, &[dim]), footprint }
    }

    fn position(&self, e: &mut Emitter, step: Value) -> Value {
        if !self.reverse {
            return step;
        }
        let len = e.size(self.dim);
        e.eval(len - 1 - step)
    }
}

impl<'a> Lines<'a> {
    /// With an open size, each thread has a split to itself.
    fn new(e: &mut Emitter, scan: &'a Scan<'a>, size: GroupSize) -> Lines<'a> {
        let is_whole = scan.has_factors || e.graph.fixed_size(scan.dim).is_some_and(|len| len <= UNSPLIT);
        let ty = e.graph[scan.node].prim.ty();
        Lines { scan, size, totals: (!is_whole && e.stage.writes.len() < MAX_WRITTEN).then(|| partials_buffer(e, ty)) }
    }

    /// The splits of all lines.
    fn count(&self, e: &mut Emitter) -> Value {
        let lines = e.count(&self.scan.others);
        if self.totals.is_some() { e.eval(lines * e.tuning.splits) } else { lines }
    }

    /// Does this launch's work on one split. `scan_steps` gets its line, its steps and the sum of all earlier terms.
    fn run(&self, e: &mut Emitter, item: Value, scan_steps: impl FnOnce(&mut Emitter, &Point, Span, &KahanSum)) {
        let Scan { node, dim, ref others, footprint, .. } = *self.scan;
        let (axes, len, prefix) = (footprint.axes(others), e.size(dim), KahanSum::new(e, e.graph[node].prim.ty()));
        let (zero, lines) = (e.b.u32(0), e.count(others));
        let Some(totals) = self.totals else {
            let line = e.point(&axes, item);
            return scan_steps(e, &line, (zero, len), &prefix);
        };
        let (split, number) = e.div_rem(item, lines);
        let (line, steps) = (e.point(&axes, number), e.share(split, len));
        let parts = prefix.parts().count() as u32;
        let store_total = |e: &mut Emitter| {
            self.add_up(e, &prefix, steps, |e, step| {
                let point = line.with(dim, self.scan.position(e, step));
                e.value(e.graph[node].operands[0], &point)
            });
            let is_writer = if self.size == GroupSize::Open { e.b.bool(true) } else { e.eval(e.lane.equals(0)) };
            e.when(is_writer, |e| {
                let first = e.eval((number * e.tuning.splits + split) * parts);
                prefix.parts().zip(0..).for_each(|(part, at)| e.store(totals, first + at, part));
            });
        };
        e.if_else(e.tuning.splits.differs_from(1) & e.tuning.step.equals(0), store_total, |e| {
            e.when(split.differs_from(0), |e| {
                let (first, count) = (e.eval(number * e.tuning.splits * parts), e.eval(split * parts));
                e.cold(|e| self.add_up(e, &prefix, (zero, count), |e, at| e.load(totals, first + at)));
            });
            scan_steps(e, &line, steps, &prefix);
        });
    }

    /// Sums a range of terms, which all the threads of a split share.
    fn add_up(&self, e: &mut Emitter, total: &KahanSum, range: Span, term: impl FnOnce(&mut Emitter, Value) -> Value) {
        let add = |e: &mut Emitter, value| _ = total.add(e, value);
        if self.size == GroupSize::Open {
            return e.each(range.0, range.1, 1, |e, at| {
                let term = term(e, at);
                add(e, term);
            });
        }
        let own = KahanSum::new(e, e.graph[self.scan.node].prim.ty());
        e.each_chunk(range, e.lanes * if e.target == Target::Cpu { BLOCK } else { 1 }, |e, start, len| {
            let (block, end) = (e.zeroed("block", e.graph[self.scan.node].prim.ty()), e.eval(start + len));
            e.each_lane(start, end, |e, at| {
                let term = term(e, at);
                e.update(block, Binary::Add, term);
            });
            let block = e.b.get(block);
            own.add(e, block);
        });
        for part in own.parts() {
            let part = e.b.get(part);
            let all = e.b.collective(Collective::Group(Binary::Add), part);
            add(e, all);
        }
    }

    fn finish(&self, e: &mut Emitter, schedule: impl Schedule + 'static) -> Variant {
        let ty = e.graph[self.scan.node].prim.ty();
        let variant = e.finish(self.size, schedule, [&self.scan.others, &[], &[], &[self.scan.dim]]);
        let partials = self.totals.iter().map(|_| (ty, if ty.is_integer() { 1 } else { 2 })).collect();
        Variant { partials, passes: 1, stores_elements: true, ..variant }
    }
}

/// A sum that carries its rounding error along, as Kahan's does.
struct KahanSum {
    sum: Variable,
    /// What rounding has left out of a sum that may be of floats.
    lost: Option<Variable>,
}

impl KahanSum {
    fn new(e: &mut Emitter, ty: Ty) -> KahanSum {
        KahanSum { sum: e.zeroed("sum", ty), lost: (!ty.is_integer()).then(|| e.zeroed("lost", ty)) }
    }

    /// They add up to it.
    fn parts(&self) -> impl Iterator<Item = Variable> {
        [self.sum].into_iter().chain(self.lost)
    }

    fn add(&self, e: &mut Emitter, mut value: Value) -> Value {
        let earlier = e.b.get(self.sum);
        value = self.lost.map_or(value, |lost| e.eval(value + lost));
        let sum = e.eval(earlier + value);
        e.set(self.sum, sum);
        if let Some(lost) = self.lost {
            let (added, zero) = (e.eval(sum - earlier), e.b.constant(e.b.ty(sum), 0));
            // A type that may be an integer has no such test. Only zero, which has no error, and infinity are their own doubles.
            let is_finite = match e.graph.is_float(e.b.ty(sum)) {
                true => e.b.unary(Unary::IsFinite, sum),
                false => e.eval(sum.differs_from(sum + sum)),
            };
            let error = e.select(is_finite, value - added, zero);
            e.set(lost, error);
        }
        sum
    }
}
