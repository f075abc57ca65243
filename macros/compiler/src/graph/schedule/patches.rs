//! A GPU's walk for small windows over tensors whose lines are whole vectors.
//!
//! A thread takes a *run* of neighbouring results in each of a *stack* of lines, and computes them from a
//! [`Patch`] of each input. A run fills one vector, or half of one if the stride is even. So at a stride of 2 a
//! thread still loads a single vector a line, and a request leaves no gaps.

use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::passes::{EachElement, EachRow, Element, Passes, Rows, Share, Walker};
use super::patch::{Frame, MAX_TURNS, Patch, Reach};
use super::slides::{Slide, Slides};
use super::windows::{MAX_SETTINGS, each_tap, settle_window};
use super::{
    Argument, HALF_VECTOR, Job, Lowered, MAX_VECTOR_COST, Target, VECTOR, VECTOR_BYTES, Variant, Walk, at_most,
};
use crate::graph::plan::{Footprint, Order};
use crate::graph::tensor::{Dim, Node, Op};
use crate::ir::{self, Binary, Builtin, GroupSize, Memory, Size, Space, Stmt, Value};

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

/// One of a thread's results.
struct Window<'a> {
    rows: Rows,
    over: &'a [Dim],
    frame: &'a Frame<'a>,
    patches: &'a [Patch<'a>],
    slides: &'a Slides,
    /// Its position and its step from the thread's first result, down and across.
    steps: [[Value; 2]; 2],
    /// The totals of the run that it belongs to.
    totals: &'a [(Node, Memory)],
}

/// Adds a variant for each width of vector that the stage's types can use, the widest first.
pub(super) fn lower(job: Job, lowered: &mut Lowered, footprint: &Footprint, order: &Order) {
    let axes = footprint.axes(&order.dims);
    let [.., down, across] = &axes[..] else { return };
    let Some(slides) = Slides::of(job, [down, across]).filter(|_| footprint.cost <= MAX_VECTOR_COST) else { return };
    if order.over.len() + arguments(&slides).len() > WINDOW_SETTINGS {
        return;
    }
    let format = |slot: usize| job.plan.slots[slot].element.format();
    let inputs: Vec<_> =
        slides.tensors.iter().filter_map(|source| job.stage.slot_of(source.node)).map(format).collect();
    let outputs: Vec<_> = job.stage.writes.iter().map(|write| format(write.1)).collect();
    let Some(all) = at_most(inputs.iter().chain(&outputs).copied(), VECTOR_BYTES / VECTOR) else { return };
    // Strides make one side the larger, and its vectors should be full.
    let larger = if slides.across.divides { outputs } else { inputs };
    let halves =
        at_most(larger, VECTOR_BYTES / HALF_VECTOR).map(|narrow| (HALF_VECTOR, [narrow, all.clone()].concat()));
    for (width, narrow) in halves.into_iter().chain([(VECTOR, all)]) {
        let emit = |emitter: Emitter| emit(emitter, &slides, &axes, &order.over, [width, footprint.cost]);
        lowered.add(job, Target::Gpu, |emitter| Variant { narrow, ..emit(emitter) });
    }
}

fn arguments(slides: &Slides) -> Vec<Argument> {
    slides.down.iter().chain([&slides.across]).flat_map(|slide| slide.arguments.clone()).collect()
}

fn emit(mut emitter: Emitter, slides: &Slides, axes: &[Axis], over: &[Dim], [width, cost]: [u32; 2]) -> Variant {
    let (passes, e) = (Passes::on_chip(&emitter), &mut emitter);
    let [outer @ .., down, across] = axes else { unreachable!("the stage has two axes") };
    let sliding = [slides.down.as_ref(), Some(&slides.across)].map(|slide| Sliding::of(e, slide));
    settle_window(e, over, &arguments(slides), WINDOW_SETTINGS);
    let (stack, room) = (e.setting(e.tuning.batch, "stack", 4), e.setting(e.tuning.chunk, "room", MAX_TURNS));
    let (stack, run) = (e.b.size(stack), run_len(e, &slides.across, width));

    let (thread, count, height, len) = (thread(e), e.count(&outer.concat()), e.count(down), e.count(across));
    let (seats, stacks) = (e.b.binary(Binary::Div, len, run), e.div_ceil(height, stack));
    // A thread past the end has no lines, but still meets the others of its subgroup.
    let threads = [stacks, seats].into_iter().fold(count, |all, each| e.b.mul(all, each));
    let (is_active, zero, label) = (e.below(thread, threads), e.b.u32(0), e.b.label());
    let thread = e.b.select(is_active, thread, zero);
    let (rest, seat) = e.div_rem(thread, seats);
    let (rest, level) = e.div_rem(rest, stacks);
    // With exits in place of branches, later results can use what the earlier have loaded.
    let leave_unless = |e: &mut Emitter, goes_on| e.if_else(goes_on, |_| {}, |e| e.b.push(Stmt::Break(label)));
    let (top, first) = (e.b.mul(level, stack), e.b.mul(seat, run));
    let frame = Frame {
        down: Reach::new(e, slides.down.as_ref(), [top, stack, height]),
        across: Reach::new(e, Some(&slides.across), [first, run, len]),
        outer: e.point(outer, rest),
        axis: down,
        seat: [seat, seats],
        width,
    };
    let sources = slides.tensors.iter().chain(&slides.producers);
    let patches: Vec<Patch> = sources.map(|source| Patch::new(e, &frame, source, room)).collect();
    let (tensors, producers) = patches.split_at(slides.tensors.len());
    tensors.iter().for_each(|patch| patch.load_own(e));
    tensors.iter().for_each(|patch| patch.load_edges(e));
    tensors.iter().for_each(|patch| patch.share_edges(e));
    producers.iter().for_each(|patch| patch.compute(e, tensors));

    let each_line = |e: &mut Emitter, [row, line]: [Value; 2]| {
        let (fixed, space) = (frame.outer.and(&e.along(down, row)), Space::Local { len: Size::Literal(width) });
        let array = |&total: &Node| (total, e.array("run", e.graph[total].prim.ty(), space.clone()));
        let totals: Vec<_> = passes.phases.iter().flatten().map(array).collect();
        e.unrolled_by(width, run, |e, step| {
            let (position, taps) = (e.b.add(first, step), e.count(over));
            let rows = Rows { points: vec![fixed.and(&e.along(across, position))], first: thread, place: step };
            let steps = [[row, line], [position, step]];
            let walker = &Window { rows, over, frame: &frame, patches: &patches, slides, steps, totals: &totals };
            passes.emit(e, Share { walker, fixed: Point::default(), part: zero, range: (zero, taps), cache: None });
        });
        let [whole, half] = [width, width / 2].map(|len| {
            let (fixed, totals) = (&fixed, &totals);
            move |e: &mut Emitter| {
                let points = e.neighbours(std::slice::from_ref(across), first, len);
                store_run(e, &points.iter().map(|point| fixed.and(point)).collect::<Vec<_>>(), totals);
            }
        });
        let is_whole = e.is(run, width);
        e.if_else(is_whole, whole, half);
    };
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
        e.unrolled_by(MAX_TURNS, stack, |e, line| {
            let row = e.b.add(top, line);
            let has_row = e.below(row, height);
            leave_unless(e, has_row);
            each_line(e, [row, line]);
        });
    });
    e.b.push(Stmt::Block { label, body });
    // The largest patches would spill with the 128 registers that four groups leave.
    e.b.fit_groups(2);
    let size = GroupSize::Fixed([THREADS, 1, 1].map(Size::Literal));
    let walk = Walk::Patches { width, patches: tensors.len() as u32, sliding };
    passes.describe(emitter.finish(size, walk, [&outer.concat(), down, across, over], cost))
}

/// Threads are numbered by their lanes, which they exchange columns by.
fn thread(e: &mut Emitter) -> Value {
    let [subgroup, lanes, lane] =
        [Builtin::SubgroupId, Builtin::SubgroupSize, Builtin::SubgroupLane].map(|builtin| e.b.builtin(builtin));
    let (group, within) = (e.group(), e.mul_add(subgroup, lanes, lane));
    e.scale_add(group, THREADS, within)
}

fn run_len(e: &mut Emitter, across: &Slide, width: u32) -> Value {
    let (whole, half, stride) = (e.b.u32(width), e.b.u32(width / 2), across.stride(e));
    let parity = e.with(Binary::And, stride, 1);
    let is_even = e.is(parity, 0);
    if across.divides { whole } else { e.b.select(is_even, half, whole) }
}

fn store_run(e: &mut Emitter, points: &[Point], totals: &[(Node, Memory)]) {
    for (point, step) in points.iter().zip(0..) {
        for &(total, array) in totals {
            let step = e.b.u32(step);
            let value = e.load(array, step);
            e.remember(e.key(total, point), value);
        }
    }
    e.write(&e.stage.writes, points);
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

impl Walker for Window<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_row(&self, emitter: &mut Emitter, body: EachRow) {
        body(emitter, &self.rows);
    }

    fn block_len(&self, _: &mut Emitter) -> Option<Value> {
        None
    }

    fn each_element(&self, emitter: &mut Emitter, _: (Value, Value), _: &[Node], body: EachElement) {
        each_tap(emitter, self.over, &Point::default(), &mut |e, taps| {
            let (down, across) =
                (self.frame.down.tap(e, self.steps[0], taps), self.frame.across.tap(e, self.steps[1], taps));
            self.patches.iter().for_each(|patch| patch.recall(e, down, across));
            let (point, exists) = (self.rows.points[0].and(taps), e.b.bool(true));
            // Inside the branch for padding, each result would load the weights again.
            for (node, dims) in &self.slides.others {
                e.value(*node, &dims.iter().map(|&[own, dim]| (own, point.at(dim))).collect());
            }
            body(e, &self.rows, &[Element { row: 0, point, place: self.rows.place, exists }]);
        });
    }

    /// The outputs wait for the rest of the run.
    fn write_rows(&self, emitter: &mut Emitter, _: &[(Node, usize)], rows: &Rows) {
        for &(total, array) in self.totals {
            let value = emitter.value(total, &rows.points[0]);
            emitter.store(array, rows.place, value);
        }
    }
}
