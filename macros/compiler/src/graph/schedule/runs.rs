//! How a GPU's threads share small windows over tensors whose lines are whole vectors.
//!
//! A thread takes a *run* of neighbouring windows in each of a *stack* of lines, and reads them from a [`Patch`]
//! of each input. A run fills one vector, or half of one if the stride is even. So at a stride of 2 a thread still
//! loads a single vector a line, and a request leaves no gaps.

use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::patch::{Frame, Patch, Reach};
use super::slides::{Slide, Slides, Source};
use super::windows::{MAX_SETTINGS, settle_window};
use super::{
    Argument, HALF_VECTOR, Job, Lowered, MAX_VECTOR_COST, Target, VECTOR, VECTOR_BYTES, Variant, Walk, at_most,
};
use crate::graph::tensor::{Dim, Op};
use crate::ir::{self, ALL_TURNS, Binary, Builtin, GroupSize, Size, Stmt, Value};

const THREADS: u32 = 128;
/// The settings that are left for the window, beside the stack and the room of a patch.
const WINDOW_SETTINGS: usize = MAX_SETTINGS - 2;

/// As the runtime's type of this name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sliding {
    /// The stride, the dilation, the taps, and the length of the line.
    pub numbers: [Number; 4],
    pub divides: bool,
}

/// As the runtime's type of this name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    Literal(u32),
    Scalar(u16),
}

/// The windows of a stage.
pub(super) struct Runs<'a> {
    pub slides: Slides,
    /// The axes that they lie along, of which there are at least two, and their own dimensions.
    pub axes: &'a [Axis],
    pub window: &'a [Dim],
    pub cost: u32,
}

/// One of a thread's runs.
pub(super) struct Run<'a> {
    slides: &'a Slides,
    frame: &'a Frame<'a>,
    /// Those that the windows slide over, and those with a number for each window.
    patches: [&'a [Patch<'a>]; 2],
    pub across: &'a Axis,
    /// All of its position but that along the last axis.
    pub fixed: Point,
    /// Its line, and how far down the stack that is.
    line: [Value; 2],
    pub first: Value,
    pub len: Value,
}

impl Runs<'_> {
    /// Adds a variant for each width of vector that the stage's types can use, the widest first. `outputs` are the
    /// slots that take a number for each window.
    pub fn lower(&self, job: Job, lowered: &mut Lowered, outputs: &[usize], emit: impl Fn(Emitter, u32) -> Variant) {
        let Runs { slides, window, cost, .. } = self;
        if slides.tensors.is_empty()
            || *cost > MAX_VECTOR_COST
            || window.len() + self.arguments().len() > WINDOW_SETTINGS
        {
            return;
        }
        let format = |slot: usize| job.plan.slots[slot].element.format();
        let formats = |sources: &[Source]| -> Vec<_> {
            sources.iter().filter_map(|source| job.stage.slot_of(source.node)).map(format).collect()
        };
        let (slid, mut level) = (formats(&slides.tensors), formats(&slides.plain));
        level.extend(outputs.iter().copied().map(format));
        let Some(all) = at_most(slid.iter().chain(&level).copied(), VECTOR_BYTES / VECTOR) else { return };
        // Strides make one side the larger, and its vectors should be full.
        let larger = if slides.across.divides && !level.is_empty() { level } else { slid };
        let halves =
            at_most(larger, VECTOR_BYTES / HALF_VECTOR).map(|narrow| (HALF_VECTOR, [narrow, all.clone()].concat()));
        for (width, narrow) in halves.into_iter().chain([(VECTOR, all)]) {
            lowered.add(job, Target::Gpu, |emitter| Variant { narrow, ..emit(emitter, width) });
        }
    }

    fn arguments(&self) -> Vec<Argument> {
        self.slides.each().flat_map(|slide| slide.arguments.clone()).collect()
    }

    /// Makes settings of the window's numbers, and gives the walk that tells the runtime of them.
    pub fn settle(&self, e: &mut Emitter, width: u32, keeps_taps: bool) -> Walk {
        let Slides { down, across, tensors, plain, .. } = &self.slides;
        let sliding = [down.as_ref(), Some(across)].map(|slide| Sliding::of(e, slide));
        settle_window(e, self.window, &self.arguments(), WINDOW_SETTINGS);
        Walk::Patches { width, patches: [tensors.len() as u32, plain.len() as u32], sliding, keeps_taps }
    }

    /// `last` are the dimensions of the last extent.
    pub fn finish(&self, mut emitter: Emitter, walk: Walk, last: &[Dim]) -> Variant {
        let [outer @ .., down, across] = self.axes else { unreachable!("the windows have two axes") };
        // The largest patches would spill with the 128 registers that four groups leave.
        emitter.b.fit_groups(2);
        let size = GroupSize::Fixed([THREADS, 1, 1].map(Size::Literal));
        emitter.finish(size, walk, [&outer.concat(), down, across, last], self.cost)
    }

    /// Gives `body` each run of a thread. This is the number of its group among those that share the windows at `fixed`.
    pub fn each(
        &self,
        e: &mut Emitter,
        width: u32,
        group: Value,
        fixed: &Point,
        body: impl FnOnce(&mut Emitter, &Run),
    ) {
        let ([outer @ .., down, across], slides) = (self.axes, &self.slides) else {
            unreachable!("the windows have two axes")
        };
        let (stack, room) = (e.setting(e.tuning.batch, "stack", 4), e.setting(e.tuning.chunk, "room", 64));
        let (stack, run, thread) = (e.b.size(stack), run_len(e, &slides.across, width), thread(e, group));
        let (count, height, len) = (e.count(&outer.concat()), e.count(down), e.count(across));
        let (seats, stacks) = (e.b.binary(Binary::Div, len, run), e.div_ceil(height, stack));
        // A thread past the end has no lines, but still meets the others of its subgroup.
        let threads = [stacks, seats].into_iter().fold(count, |all, each| e.b.mul(all, each));
        let (is_active, zero, whole) = (e.below(thread, threads), e.b.u32(0), e.b.u32(width));
        let thread = e.b.select(is_active, thread, zero);
        let (rest, seat) = e.div_rem(thread, seats);
        let (rest, level) = e.div_rem(rest, stacks);
        let (top, first, outer) = (e.b.mul(level, stack), e.b.mul(seat, run), fixed.and(&e.point(outer, rest)));
        let [frame, plain] = [[slides.down.as_ref(), Some(&slides.across)], [None, None]].map(|pair| {
            let (lines, across) =
                (Reach::new(e, pair[0], [top, stack, height]), Reach::new(e, pair[1], [first, run, len]));
            let vector = if pair[1].is_some() { e.b.binary(Binary::Div, whole, across.divisor) } else { run };
            Frame { down: lines, across, outer: outer.clone(), axis: down, seat: [seat, seats], width, vector }
        });
        let sources = slides.tensors.iter().chain(&slides.producers);
        let slid: Vec<Patch> = sources.map(|source| Patch::new(e, &frame, source, room)).collect();
        let plain: Vec<Patch> = slides.plain.iter().map(|source| Patch::new(e, &plain, source, room)).collect();
        let (tensors, producers) = slid.split_at(slides.tensors.len());
        tensors.iter().chain(&plain).for_each(|patch| patch.load_own(e));
        tensors.iter().for_each(|patch| patch.load_edges(e));
        tensors.iter().for_each(|patch| patch.share_edges(e));
        producers.iter().for_each(|patch| patch.compute(e, tensors));

        // With exits in place of branches, later windows can use what the earlier have loaded.
        let label = e.b.label();
        let leave_unless = |e: &mut Emitter, goes_on| e.if_else(goes_on, |_| {}, |e| e.b.push(Stmt::Break(label)));
        let body = e.block(|e| {
            leave_unless(e, is_active);
            if slides.across.divides {
                // Runs are whole, but a compiler that has seen these tests drops those that a gradient makes for each tap.
                for step in 0..width {
                    let position = e.with(Binary::Add, first, step);
                    let is_inside = e.below(position, len);
                    leave_unless(e, is_inside);
                }
            }
            e.unrolled_by(ALL_TURNS, stack, |e, line| {
                let row = e.b.add(top, line);
                let (has_row, fixed) = (e.below(row, height), outer.and(&e.along(down, row)));
                leave_unless(e, has_row);
                let (frame, patches) = (&frame, [&slid[..], &plain]);
                body(e, &Run { slides, frame, patches, across, fixed, line: [row, line], first, len: run });
            });
        });
        e.b.push(Stmt::Block { label, body });
    }
}

impl Run<'_> {
    /// Gives `body` the point of each window, and its step from the first.
    pub fn each_window(&self, e: &mut Emitter, body: impl FnOnce(&mut Emitter, Point, Value)) {
        e.unrolled_by(self.frame.width, self.len, |e, step| {
            let position = e.b.add(self.first, step);
            let point = self.fixed.and(&e.along(self.across, position));
            self.patches[1].iter().for_each(|patch| patch.recall(e, self.line, [position, step]));
            body(e, point, step);
        });
    }

    /// Makes known all that one tap of a window reads. `point` has the window and the tap.
    pub fn recall(&self, e: &mut Emitter, point: &Point, step: Value) {
        let position = e.b.add(self.first, step);
        let (down, across) =
            (self.frame.down.tap(e, self.line, point), self.frame.across.tap(e, [position, step], point));
        self.patches[0].iter().for_each(|patch| patch.recall(e, down, across));
        // Inside the branch for padding, each window would load the weights again.
        for (node, dims) in &self.slides.others {
            e.value(*node, &dims.iter().map(|&[own, dim]| (own, point.at(dim))).collect());
        }
    }
}

/// Threads are numbered by their lanes, which they exchange columns by.
fn thread(e: &mut Emitter, group: Value) -> Value {
    let [subgroup, lanes, lane] =
        [Builtin::SubgroupId, Builtin::SubgroupSize, Builtin::SubgroupLane].map(|builtin| e.b.builtin(builtin));
    let within = e.mul_add(subgroup, lanes, lane);
    e.scale_add(group, THREADS, within)
}

fn run_len(e: &mut Emitter, across: &Slide, width: u32) -> Value {
    let (whole, half, stride) = (e.b.u32(width), e.b.u32(width / 2), across.stride(e));
    let parity = e.with(Binary::And, stride, 1);
    let is_even = e.is(parity, 0);
    if across.divides { whole } else { e.b.select(is_even, half, whole) }
}

impl Sliding {
    /// This must come before the numbers are settled.
    fn of(e: &mut Emitter, slide: Option<&Slide>) -> Sliding {
        let (graph, taps) = (e.graph, slide.and_then(|slide| slide.taps));
        let [stride, dilation] = [slide.and_then(|slide| slide.stride), taps.and_then(|taps| taps.dilation)]
            .map(|node| node.map(|node| graph[node].op.clone()));
        let [count, line] = [taps.map(|taps| taps.dim), slide.map(|slide| slide.line)].map(|dim| dim.map(Op::Len));
        let numbers = [stride, dilation, count, line].map(|op| {
            let value = match op {
                Some(Op::Scalar(param)) => e.argument(Argument::Scalar(param)),
                Some(Op::Len(dim)) => e.size(dim),
                Some(Op::Const(bits)) => e.b.u32(bits as u32),
                _ => e.b.u32(1),
            };
            match e.b.body()[value].op {
                ir::Op::Input(input) => Number::Scalar(input.0 as u16),
                ir::Op::Const(bits) => Number::Literal(bits as u32),
                _ => unreachable!("nothing is settled yet"),
            }
        });
        Sliding { numbers, divides: slide.is_some_and(|slide| slide.divides) }
    }
}
