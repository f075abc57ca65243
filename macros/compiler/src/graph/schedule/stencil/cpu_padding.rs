//! Copies the values that windows read, with their halo and padding, to the CPU's scratch memory.
//!
//! A value that depends on a position and a tap only through `position * stride + tap * dilation` is the same a
//! few taps and a few positions further on. So the taps fall into a few *phases*, as in a polyphase filter. Each phase is
//! computed once, as a rectangle in which every one of its taps finds consecutive numbers.

use std::collections::HashSet;

use kernova_schedules::stencil::{MAX_CPU_TAPS, STACK};

use super::pattern::terms;
use crate::graph::schedule::emit::{Axis, Emitter, Point};
use crate::graph::tensor::{Dim, Node, Op, includes, renamed};
use crate::ir::{Compare, Memory, Ty, Value};
use crate::scalar::Prim;

/// Taps that are more positions apart than this each have a phase of their own.
const MAX_SHIFT: u32 = 4;
/// The lines of all phases. One stack of any window fits.
const LINES: u32 = MAX_CPU_TAPS * (STACK + MAX_SHIFT);
/// The distance between lines, and the most of it that may lie past the results.
const PITCH: u32 = 176;
const MAX_OVERHANG: u32 = 64;
/// The lines and columns of results that are padded at once, which keep to the first cache.
const BLOCK: [u32; 2] = [32, 128];
const MAX_VALUES: usize = 2;

/// How a value depends on a position and one dimension of the window. A missing factor is 1.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Step {
    stride: Option<Node>,
    dilation: Option<Node>,
    goes_back: bool,
}

/// The taps along one axis. Counted forwards, those that are `period` apart are `shift` positions apart.
struct Phases {
    taps: Option<(Dim, Step)>,
    len: Value,
    period: Value,
    shift: Value,
}

pub(super) struct Padded {
    values: Vec<(Node, Memory)>,
    /// Down and across: the phases, the distance between two, and where each tap's numbers start.
    phases: [Phases; 2],
    distances: [Value; 2],
    starts: [Memory; 2],
    /// The most lines and columns of results that fit.
    pub most: [Value; 2],
}

impl Padded {
    /// Finds what is worth padding for these terms of reductions, which may be nothing.
    pub fn new(e: &mut Emitter, terms: &[Node], axes: [&Axis; 2], over: &[Dim]) -> Padded {
        let (nodes, [down, across]) = find(e, terms, axes, over);
        let phases = [Phases::new(e, down, axes[0], u32::MAX), Phases::new(e, across, axes[1], MAX_OVERHANG)];
        let zero = e.b.u32(0);
        let [below, beside] = phases.each_ref().map(|phases| phases.overhang(e, zero));
        let (capacity, pitch) = (e.b.u32(LINES), e.b.u32(PITCH));
        let lines = e.eval(capacity / (phases[0].period * phases[1].period));
        let most = [(lines, below, STACK, BLOCK[0]), (pitch, beside, 16, BLOCK[1])]
            .map(|(capacity, past, unit, most)| e.eval(((capacity - past) / unit * unit).at_most(most)));
        let distance = e.eval((most[0] + below) * pitch);
        let distances = [e.eval(distance * phases[1].period), distance];
        let starts = [(0, PITCH), (1, 1)].map(|(way, unit)| phases[way].starts(e, distances[way], unit));
        let array = |node: Node| e.shared_for("spread", node, LINES * PITCH);
        Padded { values: nodes.into_iter().map(array).collect(), phases, distances, starts, most }
    }

    /// Computes what `count` lines and columns of results need. Each vector goes down its columns, so it works
    /// out their addresses and padding only once.
    pub fn fill(&self, e: &mut Emitter, plane: &Point, axes: [&Axis; 2], origin: [Value; 2], count: [Value; 2]) {
        let each_phase = |e: &mut Emitter, way: usize, body: &mut dyn FnMut(&mut Emitter, Point, Value, Value)| {
            e.up_to(self.phases[way].period, 1, |e, phase| {
                let (tap, overhang) = (self.phases[way].tap(e, phase), self.phases[way].overhang(e, phase));
                let (start, len) = (e.eval(phase * self.distances[way]), e.eval(count[way] + overhang));
                body(e, tap, start, len);
            });
        };
        for &(node, memory) in &self.values {
            each_phase(e, 0, &mut |e, tap_down, start_down, lines| {
                each_phase(e, 1, &mut |e, tap_across, start_across, columns| {
                    let start = e.eval(start_down + start_across);
                    e.each_of(columns, |e, column| {
                        let (position, start) = (e.eval(origin[1] + column), e.eval(start + column));
                        let fixed = plane.and(&tap_down).and(&tap_across).and(&e.along(axes[1], position));
                        e.hoist(&[node], &fixed);
                        e.up_to(lines, 1, |e, line| {
                            let (position, index) = (e.eval(origin[0] + line), e.eval(line * PITCH + start));
                            let point = fixed.and(&e.along(axes[0], position));
                            e.stash(&[(node, memory)], &point, index);
                        });
                    });
                });
            });
        }
        e.b.barrier();
    }

    /// Where one tap finds its number for the first line, in this column of the block.
    pub fn start(&self, e: &mut Emitter, column: Value, taps: &Point) -> Value {
        let mut start = column;
        for (phases, &starts) in self.phases.iter().zip(&self.starts) {
            if let Some((dim, _)) = phases.taps {
                start = e.eval(start + starts.at(taps.at(dim)));
            }
        }
        start
    }

    /// Makes the values known for that tap at these points, which lie one below the other from a line of the block on.
    pub fn recall(&self, e: &mut Emitter, [line, start]: [Value; 2], points: &[Point], taps: &Point) {
        let start = e.eval(line * PITCH + start);
        for &(node, memory) in &self.values {
            for (below, point) in (0..).zip(points) {
                e.remember(node, &point.and(taps), memory.at(start + below * PITCH));
            }
        }
    }
}

impl Phases {
    fn new(e: &mut Emitter, taps: Option<(Dim, Step)>, axis: &Axis, max_overhang: u32) -> Phases {
        let one = e.b.u32(1);
        let Some((dim, step)) = taps else { return Phases { taps, len: one, period: one, shift: one } };
        let factors = [step.stride, step.dilation];
        let [stride, dilation] = factors.map(|factor| factor.map_or(one, |node| e.value(node, &Point::default())));
        let (len, divisor) = (e.size(dim), e.eval(stride.at_least(one)));
        let (steps, rest) = e.div_rem(dilation, divisor);
        let is_whole = e.eval(rest.equals(0));
        let shared =
            Phases { taps, len, period: e.select(is_whole, one, divisor), shift: e.select(is_whole, steps, dilation) };
        // A longer shift than the axis would pass positions that no window has, and those may be out of bounds.
        let (positions, zero, limit) = (e.count(axis), e.b.u32(0), e.b.u32(max_overhang));
        let (longest, overhang) = (e.eval(positions.at_most(MAX_SHIFT)), shared.overhang(e, zero));
        let shares = [(one, stride), (shared.shift, longest), (overhang, limit), (shared.period, len)];
        let shares = shares.into_iter().fold(e.b.bool(true), |all, (a, b)| e.eval(all & a.not_above(b)));
        Phases { period: e.select(shares, shared.period, len), ..shared }
    }

    /// The number of a tap when they are counted forwards, or the other way round.
    fn forwards(&self, e: &mut Emitter, tap: Value) -> Value {
        if !self.taps.is_some_and(|taps| taps.1.goes_back) {
            return tap;
        }
        e.eval(self.len - 1 - tap)
    }

    /// The first tap of a phase.
    fn tap(&self, e: &mut Emitter, phase: Value) -> Point {
        self.taps.iter().map(|&(dim, _)| (dim, self.forwards(e, phase))).collect()
    }

    /// How many positions the last tap of a phase lies past its first.
    fn overhang(&self, e: &mut Emitter, phase: Value) -> Value {
        e.eval((self.len - 1 - phase) / self.period * self.shift)
    }

    /// A table of where each tap starts, if phases are `distance` apart and positions `unit`.
    fn starts(&self, e: &mut Emitter, distance: Value, unit: u32) -> Memory {
        let table = e.shared("starts", Ty::U32, MAX_CPU_TAPS);
        e.each_of(self.len, |e, tap| {
            let number = self.forwards(e, tap);
            let (periods, phase) = e.div_rem(number, self.period);
            let (positions, start) = (e.eval(periods * self.shift), e.eval(phase * distance));
            e.store(table, tap, positions * unit + start);
        });
        table
    }
}

/// The largest parts of the terms that move alike, and the dimension of the window that goes with each axis.
fn find(e: &Emitter, terms: &[Node], axes: [&Axis; 2], over: &[Dim]) -> (Vec<Node>, [Option<(Dim, Step)>; 2]) {
    let (mut pending, mut seen, mut nodes, mut all_taps) = (terms.to_vec(), HashSet::new(), Vec::new(), None);
    while let Some(node) = pending.pop().filter(|_| nodes.len() < MAX_VALUES) {
        let info = &e.graph[node];
        if !info.data || !includes(&info.dims, over) || e.stage.slot_of(node).is_some() || !seen.insert(node) {
            continue;
        }
        let taps = axes.map(|axis| over.iter().find_map(|&tap| Some((tap, step(e, node, [*axis.last()?, tap])?))));
        let has_all = over.iter().all(|&dim| taps.iter().flatten().filter(|taps| taps.0 == dim).count() == 1);
        if has_all && info.prim != Prim::Bool && *all_taps.get_or_insert(taps) == taps {
            nodes.push(node);
        } else if info.op == Op::Select && e.graph[info.operands[0]].op == Op::Compare(Compare::Eq) {
            // The gradient of max pooling chooses a tap so, and guards its own reads.
            pending.extend(info.operands.iter().filter(|&&operand| e.graph[operand].exposure == 0));
        } else {
            pending.extend(e.eager_operands(node));
        }
    }
    (nodes, all_taps.unwrap_or_default())
}

/// The step, if a position and a tap reach this node only after they meet in sums that all have the same.
fn step(e: &Emitter, start: Node, pair: [Dim; 2]) -> Option<Step> {
    let (graph, mut pending, mut seen, mut found) = (e.graph, vec![(start, pair)], HashSet::new(), None);
    while let Some((node, pair)) = pending.pop() {
        let info = &graph[node];
        match pair.map(|dim| info.dims.contains(&dim)) {
            [true, true] if e.stage.slot_of(node).is_none() => {}
            [false, false] => continue,
            _ => return None,
        }
        if !seen.insert((node, pair)) {
            continue;
        }
        if info.op.is_elementwise() && !info.operands.iter().any(|&operand| includes(&graph[operand].dims, &pair)) {
            let terms = terms(graph, node).filter(|_| info.prim == Prim::U32 && !info.data)?;
            let [position, tap] = pair.map(|dim| Vec::from_iter(terms.iter().filter(|term| term.0 == dim)));
            let (&[&(_, stride, false)], &[&(_, dilation, goes_back)]) = (&position[..], &tap[..]) else { return None };
            let step = Step { stride, dilation, goes_back };
            (*found.get_or_insert(step) == step).then_some(())?;
            continue;
        }
        let inner = match &info.op {
            Op::Rename(pairs) => {
                let sources = &graph[info.operands[0]].dims;
                let old = |dim: Dim| Vec::from_iter(sources.iter().filter(|&&old| renamed(old, pairs) == dim));
                let ([position], [tap]) = (&old(pair[0])[..], &old(pair[1])[..]) else { return None };
                [**position, **tap]
            }
            // The source's own position is replaced, as in a stencil.
            Op::Gather(dim) if *dim == pair[0] && !graph[info.operands[0]].dims.contains(&pair[1]) => {
                pending.push((info.operands[1], pair));
                continue;
            }
            Op::Gather(dim) if !pair.contains(dim) => pair,
            op if op.is_elementwise() => pair,
            _ => return None,
        };
        pending.extend(info.operands.iter().map(|&operand| (operand, inner)));
    }
    found
}
