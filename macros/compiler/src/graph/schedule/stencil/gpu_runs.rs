//! How a GPU's threads share small windows over tensors whose lines are whole vectors.
//!
//! A thread takes a *run* of neighbouring windows in each of a *stack* of lines, and reads them from a [`HaloTile`]
//! of each input. A run fills one vector, or half of one if the stride is even. So at a stride of 2 a thread still
//! loads a single vector a line, and a request leaves no gaps.

use kernova_schedules::stencil::{Number, WindowAxis, Windows};
use kernova_schedules::{HALF_VECTOR, MAX_SPECIALIZED, Schedule, VECTOR, VECTOR_BYTES};

use super::gpu_halo_tile::{Frame, HaloTile, Reach};
use super::gpu_unrolled::specialize_window;
use super::pattern::{Source, Stencil, StencilAxis};
use crate::graph::schedule::emit::{
    Argument, Axis, Emitter, Lowering, MAX_VECTOR_COST, Passes, Point, Variant, at_most, group_of,
};
use crate::graph::tensor::{Dim, Op};
use crate::ir::{self, ALL_TURNS, Stmt, Value};

const THREADS: u32 = Windows::THREADS;
/// The specialization constants that are left for the window, beside the stack and the capacity of a tile.
const WINDOW_CONSTANTS: usize = MAX_SPECIALIZED - 2;

/// The windows of a stage.
pub(super) struct Runs<'a> {
    pub stencil: &'a Stencil,
    /// The axes that they lie along, of which there are at least two, and their own dimensions.
    pub axes: &'a [Axis],
    pub window: &'a [Dim],
}

/// One of a thread's runs.
pub(super) struct Run<'a> {
    stencil: &'a Stencil,
    frame: &'a Frame<'a>,
    /// Those that the windows move over, and those with a number for each window.
    tiles: [&'a [HaloTile<'a>]; 2],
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
    pub fn lower(&self, stage: &mut Lowering, outputs: &[usize], emit: impl Fn(&mut Emitter, u32) -> Variant) {
        let (Runs { stencil, window, .. }, job) = (self, stage.job);
        if stencil.tensors.is_empty()
            || stage.footprint.cost > MAX_VECTOR_COST
            || window.len() + self.arguments().len() > WINDOW_CONSTANTS
        {
            return;
        }
        let format = |slot: usize| job.plan.slots[slot].element.buffer_format();
        let formats = |sources: &[Source]| -> Vec<_> {
            sources.iter().filter_map(|source| job.stage.slot_of(source.node)).map(format).collect()
        };
        let (windowed, mut level) = (formats(&stencil.tensors), formats(&stencil.plain));
        level.extend(outputs.iter().copied().map(format));
        let Some(all) = at_most(windowed.iter().chain(&level).copied(), VECTOR_BYTES / VECTOR) else { return };
        // Strides make one side the larger, and its vectors should be full.
        let larger = if stencil.across.divides && !level.is_empty() { level } else { windowed };
        let half_precision = at_most(larger, VECTOR_BYTES / HALF_VECTOR).map(|narrow| [narrow, all.clone()].concat());
        stage.add_narrow(half_precision, |e| emit(e, HALF_VECTOR));
        stage.add_narrow(Some(all), |e| emit(e, VECTOR));
    }

    fn arguments(&self) -> Vec<Argument> {
        self.stencil.each().flat_map(|motion| motion.arguments.clone()).collect()
    }

    /// Makes specialization constants of the window's numbers, and says where the runtime finds those.
    pub fn specialize(&self, e: &mut Emitter, width: u32) -> Windows {
        let Stencil { down, across, tensors, plain, .. } = &self.stencil;
        let axes = [down.as_ref(), Some(across)].map(|motion| window_axis(e, motion));
        specialize_window(e, self.window, &self.arguments(), WINDOW_CONSTANTS);
        Windows { width, tensors: [tensors.len() as u32, plain.len() as u32], axes }
    }

    /// `last` are the dimensions of the last extent.
    pub fn finish(&self, e: &mut Emitter, passes: &Passes, schedule: impl Schedule + 'static, last: &[Dim]) -> Variant {
        let [outer @ .., down, across] = self.axes else { unreachable!("the windows have two axes") };
        // The largest tiles would spill with the 128 registers that four groups leave.
        e.b.fit_groups(2);
        passes.finish(e, group_of(THREADS), schedule, [&outer.concat(), down, across, last])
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
        let ([outer @ .., down, across], stencil) = (self.axes, &self.stencil) else {
            unreachable!("the windows have two axes")
        };
        let (stack, capacity) =
            (e.specialize_input(e.tuning.batch, "stack", 4), e.specialize_input(e.tuning.chunk, "room", 64));
        let (stack, run) = (e.b.size(stack), run_len(e, &stencil.across, width));
        // Threads are numbered by their lanes, which they exchange columns by.
        let within = e.thread_by_subgroups();
        let thread = e.eval(group * THREADS + within);
        let (count, height, len) = (e.count(&outer.concat()), e.count(down), e.count(across));
        let (members, stacks) = (e.eval(len / run), e.div_ceil(height, stack));
        // A thread past the end has no lines, but still meets the others of its subgroup.
        let (is_active, whole) = (e.eval(thread.below(count * stacks * members)), e.b.u32(width));
        let thread = e.select(is_active, thread, 0);
        let (rest, member) = e.div_rem(thread, members);
        let (rest, level) = e.div_rem(rest, stacks);
        let (top, first, outer) = (e.eval(level * stack), e.eval(member * run), fixed.and(&e.point(outer, rest)));
        let [frame, plain] = [[stencil.down.as_ref(), Some(&stencil.across)], [None, None]].map(|pair| {
            let (lines, across) =
                (Reach::new(e, pair[0], [top, stack, height]), Reach::new(e, pair[1], [first, run, len]));
            let vector = if pair[1].is_some() { e.eval(whole / across.divisor) } else { run };
            Frame { down: lines, across, outer: outer.clone(), axis: down, member: [member, members], width, vector }
        });
        let sources = stencil.tensors.iter().chain(&stencil.producers);
        let windowed: Vec<HaloTile> = sources.map(|source| HaloTile::new(e, &frame, source, capacity)).collect();
        let plain: Vec<HaloTile> =
            stencil.plain.iter().map(|source| HaloTile::new(e, &plain, source, capacity)).collect();
        let (tensors, producers) = windowed.split_at(stencil.tensors.len());
        tensors.iter().chain(&plain).for_each(|tile| tile.load_own(e));
        tensors.iter().for_each(|tile| tile.load_edges(e));
        tensors.iter().for_each(|tile| tile.share_edges(e));
        producers.iter().for_each(|tile| tile.compute(e, tensors));

        // With exits in place of branches, later windows can use what the earlier have loaded.
        e.labelled(|e, label| {
            let leave_unless = |e: &mut Emitter, goes_on: Value| e.unless(goes_on, |e| e.b.push(Stmt::Break(label)));
            leave_unless(e, is_active);
            if stencil.across.divides {
                // Runs are whole, but a compiler that has seen these tests drops those that a gradient makes for each tap.
                for step in 0..width {
                    let is_inside = e.eval((first + step).below(len));
                    leave_unless(e, is_inside);
                }
            }
            e.unrolled_by(ALL_TURNS, stack, |e, line| {
                let row = e.eval(top + line);
                let (has_row, fixed) = (e.eval(row.below(height)), outer.and(&e.along(down, row)));
                leave_unless(e, has_row);
                let (frame, tiles) = (&frame, [&windowed[..], &plain]);
                body(e, &Run { stencil, frame, tiles, across, fixed, line: [row, line], first, len: run });
            });
        });
    }
}

impl Run<'_> {
    /// Gives `body` the point of each window, and its step from the first.
    pub fn each_window(&self, e: &mut Emitter, body: impl FnOnce(&mut Emitter, Point, Value)) {
        e.unrolled_by(self.frame.width, self.len, |e, step| {
            let position = e.eval(self.first + step);
            let point = self.fixed.and(&e.along(self.across, position));
            self.tiles[1].iter().for_each(|tile| tile.recall(e, self.line, [position, step]));
            body(e, point, step);
        });
    }

    /// Makes known all that one tap of a window reads. `point` has the window and the tap.
    pub fn recall(&self, e: &mut Emitter, point: &Point, step: Value) {
        let position = e.eval(self.first + step);
        let (down, across) =
            (self.frame.down.tap(e, self.line, point), self.frame.across.tap(e, [position, step], point));
        self.tiles[0].iter().for_each(|tile| tile.recall(e, down, across));
        // Inside the branch for padding, each window would load the weights again.
        for (node, dims) in &self.stencil.others {
            e.value(*node, &dims.iter().map(|&[own, dim]| (own, point.at(dim))).collect());
        }
    }
}

fn run_len(e: &mut Emitter, across: &StencilAxis, width: u32) -> Value {
    let stride = across.stride(e);
    let is_even = e.eval((stride & 1).equals(0));
    if across.divides { e.b.u32(width) } else { e.select(is_even, width / 2, width) }
}

/// This must come before the numbers are specialized.
fn window_axis(e: &mut Emitter, motion: Option<&StencilAxis>) -> WindowAxis {
    let (graph, taps) = (e.graph, motion.and_then(|motion| motion.taps));
    let [stride, dilation] = [motion.and_then(|motion| motion.stride), taps.and_then(|taps| taps.dilation)]
        .map(|node| node.map(|node| graph[node].op.clone()));
    let [count, line] = [taps.map(|taps| taps.dim), motion.map(|motion| motion.line)].map(|dim| dim.map(Op::Len));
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
            _ => unreachable!("nothing is specialized yet"),
        }
    });
    WindowAxis { numbers, divides: motion.is_some_and(|motion| motion.divides) }
}
