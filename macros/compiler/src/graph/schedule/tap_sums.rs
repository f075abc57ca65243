//! Sums that keep the taps of a window and add up over its places, as the gradient of a depthwise weight does.
//!
//! On a GPU a thread adds its [runs](super::runs) to a sum for each tap, so all taps share one reading of the inputs. Each
//! group leaves one part of each sum of its channel, and a second launch adds up the parts.

use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::passes::{Passes, partials_buffer};
use super::runs::Runs;
use super::slides::Slides;
use super::windows::each_tap;
use super::{Job, Lowered, Target, Variant};
use crate::graph::plan::{Footprint, Kind, MAX_WRITTEN, Order};
use crate::graph::tensor::{Dim, Node, Op, Reduction, includes, without};
use crate::ir::{Binary, Memory, Size, Space, Value};

/// The most taps that the runtime allows.
const MAX_TAPS: u32 = 49;

pub(super) struct Sums<'a> {
    pub runs: &'a Runs<'a>,
    pub total: Node,
    /// The kept axes that are not the window's.
    pub channels: Vec<Axis>,
}

pub(super) fn lower(job: Job, lowered: &mut Lowered, footprint: &Footprint, order: &Order) {
    let Job { graph, stage, .. } = job;
    let (axes, totals) = (footprint.axes(&order.over), Vec::from_iter(stage.reductions(graph)));
    let ([.., down, across], &[total], Kind::Reduce) = (&axes[..], &totals[..], stage.kind) else { return };
    let is_narrow = stage.writes.iter().all(|write| includes(&stage.dims, &graph[write.0].dims));
    if !matches!(graph[total].op, Op::Reduce(Reduction::Sum, _)) || !is_narrow || stage.writes.len() >= MAX_WRITTEN {
        return;
    }
    // The first search only finds which of the kept dimensions are taps.
    let Some(found) = Slides::of(job, [down, across], &stage.dims) else { return };
    let window: Vec<Dim> = found.each().filter_map(|slide| Some(slide.taps?.dim)).collect();
    if window.is_empty() || window[1..].contains(&window[0]) {
        return;
    }
    let Some(slides) = Slides::of(job, [down, across], &window) else { return };
    if slides.each().filter_map(|slide| slide.taps).count() == window.len() {
        let runs = &Runs { slides, axes: &axes, window: &window, cost: footprint.cost };
        let sums = Sums { runs, total, channels: footprint.axes(&without(&order.dims, &window)) };
        lowered.add(job, Target::Cpu, |emitter| sums.on_cpu(emitter));
        runs.lower(job, lowered, &[], |emitter, width| sums.emit(emitter, width));
    }
}

impl Sums<'_> {
    fn emit(&self, mut emitter: Emitter, width: u32) -> Variant {
        let (passes, e) = (Passes::on_chip(&emitter), &mut emitter);
        let (walk, ty, group) = (self.runs.settle(e, width, true), e.graph[self.total].prim.ty(), e.group());
        let (partials, is_first, (channel, part)) =
            (partials_buffer(e, ty), e.is(e.tuning.step, 0), e.div_rem(group, e.tuning.parts));
        let fixed = e.point(&self.channels, channel);
        // Where the parts of a tap's sum start.
        let parts = |e: &mut Emitter, point: &Point| {
            let tap = self.number(e, point, channel);
            e.b.mul(tap, e.tuning.splits)
        };
        let add_windows = |e: &mut Emitter| {
            let (sums, zero) = (self.add_windows(e, width, part, &fixed), e.b.u32(0));
            each_tap(e, self.runs.window, &fixed, &mut |e, point| {
                let tap = self.number(e, point, zero);
                let own = e.load(sums, tap);
                combine(e, own, |e, sum| {
                    let is_whole = e.is(e.tuning.splits, 1);
                    e.if_else(
                        is_whole,
                        |e| self.write(e, point, sum),
                        |e| {
                            let first = parts(e, point);
                            let index = e.b.add(first, part);
                            e.store(partials, index, sum);
                        },
                    );
                });
            });
        };
        let add_parts = |e: &mut Emitter| {
            let (axes, taps) =
                (Vec::from_iter(self.runs.window.iter().map(|&dim| vec![dim])), e.count(self.runs.window));
            e.up_to(taps, 1, |e, tap| {
                let (point, nothing, zero) = (fixed.and(&e.point(&axes, tap)), e.b.constant(ty, 0), e.b.u32(0));
                let (first, own) = (parts(e, &point), e.b.declare("total", nothing));
                e.each_lane(zero, e.tuning.splits, |e, part| {
                    let index = e.b.add(first, part);
                    let term = e.load(partials, index);
                    e.update(own, Binary::Add, term);
                });
                let own = e.b.get(own);
                combine(e, own, |e, sum| self.write(e, &point, sum));
            });
        };
        e.if_else(is_first, add_windows, add_parts);
        let kept = [&self.channels.concat()[..], self.runs.window].concat();
        Variant { partials: vec![(ty, 1)], ..passes.describe(self.runs.finish(emitter, walk, &kept)) }
    }

    /// Gives an array with the thread's sum for each tap.
    fn add_windows(&self, e: &mut Emitter, width: u32, part: Value, fixed: &Point) -> Memory {
        let (info, space) = (&e.graph[self.total], Space::Local { len: Size::Literal(MAX_TAPS) });
        let (sums, taps, zero) = (e.array("sums", info.prim.ty(), space), e.count(self.runs.window), e.b.u32(0));
        let nothing = e.b.constant(info.prim.ty(), 0);
        e.unrolled_by(MAX_TAPS, taps, |e, tap| e.store(sums, tap, nothing));
        self.runs.each(e, width, part, fixed, |e, run| {
            run.each_window(e, |e, point, step| {
                each_tap(e, self.runs.window, &point, &mut |e, point| {
                    run.recall(e, point, step);
                    let (tap, term) = (self.number(e, point, zero), e.value(info.operands[0], point));
                    let earlier = e.load(sums, tap);
                    let sum = e.b.add(earlier, term);
                    e.store(sums, tap, sum);
                });
            });
        });
        sums
    }

    /// The number of a point's tap, after those of so many channels.
    pub fn number(&self, e: &mut Emitter, point: &Point, channels: Value) -> Value {
        self.runs.window.iter().fold(channels, |number, &dim| {
            let size = e.size(dim);
            e.mul_add(number, size, point.at(dim))
        })
    }

    pub fn write(&self, e: &mut Emitter, point: &Point, sum: Value) {
        e.remember(e.key(self.total, point), sum);
        e.write(&e.stage.writes, std::slice::from_ref(point));
    }
}

/// Gives `body` the sum over the group, in one of its threads.
pub(super) fn combine(e: &mut Emitter, own: Value, body: impl FnOnce(&mut Emitter, Value)) {
    let (sum, lane) = (e.combine_group(Reduction::Sum, own), e.lane());
    let is_writer = e.is(lane, 0);
    e.when(is_writer, |e| body(e, sum));
}
