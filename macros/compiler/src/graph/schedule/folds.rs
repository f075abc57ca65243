//! The CPU's walk for an innermost axis that is too short to fill vectors: the lanes run on across its ends.
//!
//! The stage's large tensors are seen as `[batch, line, middle, tail]`. A *strip* is some of a line's middle with
//! the whole tail, and where whole lines are short, several of them make one *fold*. Each place of a fold is
//! at the same middle and tail in every fold, so whatever does not change from line to line is worked out once, into
//! a table. A reduction is over the lines and the tail. It has a total for each place, and combines those of a
//! row when its pass ends.

use std::collections::HashSet;

use super::columns::{BLOCK, each_few, is_light};
use super::emitter::Emitter;
use super::loops::{Axis, Point, split_axes};
use super::passes::{EachElement, EachRow, Element, Passes, Rows, Share, Walker};
use super::{Job, Variant, Walk};
use crate::graph::plan::{Footprint, Kind, Order};
use crate::graph::tensor::{Dim, Node, Reduction, overlap};
use crate::ir::{Binary, Compare, GroupSize, Memory, Ty, Value};

/// The most places of a strip.
const STRIP: u32 = 1024;
/// The longest innermost axis, and the longest line that is folded. Sixteen lines fill whole vectors.
const SHORT_LINE: u32 = STRIP / 16;
/// The longest innermost axis that gains, if some tensor must be read lane by lane.
const LONGEST_GATHERED: u32 = 11;
/// About the places of a fold. A reduction has fewer, since it must combine them.
const PLACES: [u32; 2] = [STRIP, STRIP / 4];
/// More would not stay in the first cache.
const MAX_TABLES: usize = 6;

pub(super) struct Folding {
    batch: Vec<Axis>,
    line: Axis,
    middle: Vec<Axis>,
    tail: Axis,
}

/// What a group is working on.
struct Strip<'a> {
    folding: &'a Folding,
    batch: Point,
    /// The flat number of the batch's first row, the strip's first position along the middle, and how many it has.
    origin: Value,
    start: Value,
    count: Value,
    tail: Value,
    /// The places of one line, and the lines of a fold.
    span: Value,
    lines: Value,
    /// For each place, its line within the fold.
    steps: Memory,
    first_line: Value,
}

impl Folding {
    /// Nothing, if no tensor has its numbers in this order, or if the innermost axis is known to be long.
    pub fn of(job: Job, footprint: &Footprint, order: &Order) -> Option<Folding> {
        let (dims, over) = (footprint.axes(&order.dims), footprint.axes(&order.over));
        let (outer, last) = (split_axes(&dims).0, dims.last()?.clone());
        let along =
            |line: &Axis, tail| Folding { batch: outer.to_vec(), line: line.clone(), middle: vec![last.clone()], tail };
        let folding = match (job.stage.kind, &over[..], order.along_rows) {
            (Kind::Map, [], _) => {
                let (line, middle) = outer.split_first()?;
                Folding { batch: Vec::new(), line: line.clone(), middle: middle.to_vec(), tail: last.clone() }
            }
            (Kind::Reduce, [line], false) => along(line, Vec::new()),
            (Kind::Reduce, [line, tail], true) => along(line, tail.clone()),
            _ => return None,
        };
        let (innermost, is_whole) = (folding.innermost(), footprint.end_with(&folding.line, &folding.dims()));
        let is_long = job.graph.fixed_count(innermost).is_some_and(|count| count > SHORT_LINE);
        let slides = innermost.iter().any(|&dim| footprint.slides_along(dim));
        (!is_long && !slides && is_whole.contains(&true)).then_some(folding)
    }

    fn innermost(&self) -> &[Dim] {
        if self.tail.is_empty() { &self.middle[0] } else { &self.tail }
    }

    fn dims(&self) -> Vec<Dim> {
        [&self.line[..], &self.middle.concat(), &self.tail].concat()
    }

    /// A group takes a batch of strips, each for one part of the lines.
    pub fn emit(&self, mut emitter: Emitter, footprint: &Footprint) -> Variant {
        let (e, [batch, middle]) = (&mut emitter, [&self.batch, &self.middle].map(|axes| axes.concat()));
        let passes = Passes::new(e);
        let is_gathering = footprint.end_with(&self.line, &self.dims()).contains(&false);
        e.bounds.push((self.innermost().to_vec(), if is_gathering { LONGEST_GATHERED } else { SHORT_LINE }));
        e.hoist(&passes.nodes(e), &Point::default());
        let [batches, len, whole, tail] = [&batch, &self.line, &middle, &self.tail].map(|dims| e.count(dims));
        let (lines, width) =
            (lines_of_fold(e, whole, tail, PLACES[usize::from(!passes.phases.is_empty())]), e.tuning.width);
        let (strips, steps) = (e.div_ceil(whole, width), e.shared("steps", Ty::U32, STRIP));
        let items = e.b.mul(batches, strips);
        let all = e.b.mul(items, e.tuning.parts);
        e.each_item(all, |e, item| {
            let (part, item) = e.div_rem(item, items);
            let (number, strip) = e.div_rem(item, strips);
            let (batch, origin, start) = (e.point(&self.batch, number), e.b.mul(number, whole), e.b.mul(strip, width));
            let (left, range) = (e.b.sub(whole, start), e.share(part, len));
            let count = e.b.binary(Binary::Min, width, left);
            let (span, fixed) = (e.b.mul(count, tail), batch.clone());
            let strip =
                Strip { folding: self, batch, origin, start, count, tail, span, lines, steps, first_line: range.0 };
            strip.each_place(e, lines, |e, place| {
                let step = e.b.binary(Binary::Div, place, span);
                e.store(steps, place, step);
            });
            if passes.phases.is_empty() {
                strip.each_element(e, range, &passes.nodes(e), &mut |e, _, elements| {
                    elements.iter().for_each(|each| e.write(&passes.narrow, std::slice::from_ref(&each.point)));
                });
            } else {
                passes.emit(e, Share { walker: &strip, fixed, part, range, cache: None });
            }
            e.b.barrier();
        });
        let extents = [&batch[..], &middle, &self.line, &self.tail];
        let variant = passes.describe(emitter.finish(GroupSize::Subgroup, Walk::Folds, extents, footprint.cost));
        Variant { stores_elements: variant.stores_elements || variant.phases == 0, ..variant }
    }
}

/// It decides how a sum rounds, so it depends on the sizes alone.
fn lines_of_fold(e: &mut Emitter, middle: Value, tail: Value, places: u32) -> Value {
    let (line, [one, longest, most]) = (e.b.mul(middle, tail), [1, SHORT_LINE, places / 16].map(|n| e.b.u32(n)));
    let (is_short, sixteens) = (e.b.compare(Compare::Le, line, longest), e.b.binary(Binary::Div, most, line));
    let sixteens = e.b.binary(Binary::Max, sixteens, one);
    let lines = e.with(Binary::Mul, sixteens, 16);
    e.b.select(is_short, lines, one)
}

impl Strip<'_> {
    /// Shares among the lanes the places of so many lines.
    fn each_place(&self, e: &mut Emitter, lines: Value, body: impl FnOnce(&mut Emitter, Value)) {
        let (zero, places) = (e.b.u32(0), e.b.mul(lines, self.span));
        e.each_lane(zero, places, body);
    }

    /// The row of a place, its line within the fold, and its point but for the line.
    fn locate(&self, e: &mut Emitter, place: Value) -> (Rows, Value, Point) {
        let step = e.load(self.steps, place);
        let before = e.b.mul(step, self.span);
        let within = e.b.sub(place, before);
        let (along, tail) =
            if self.folding.middle.is_empty() { (e.b.u32(0), within) } else { e.div_rem(within, self.tail) };
        let position = e.b.add(self.start, along);
        let (row, first) = (self.batch.and(&e.point(&self.folding.middle, position)), e.b.add(self.origin, position));
        let point = row.and(&e.along(&self.folding.tail, tail));
        (Rows { points: vec![row], first, place }, step, point)
    }

    /// The latest values on the way to these nodes that are the same on every line, but not at every place.
    fn steady(&self, e: &Emitter, nodes: &[Node]) -> Vec<Node> {
        let (mut pending, mut seen, mut steady, all) =
            (nodes.to_vec(), HashSet::new(), Vec::new(), self.folding.dims());
        while let Some(node) = pending.pop() {
            let dims = &e.graph[node].dims;
            if !seen.insert(node) || !overlap(dims, &all) {
                continue;
            } else if overlap(dims, &self.folding.line) || e.may_fault(node) {
                pending.extend(e.eager_operands(node));
            } else if steady.len() < MAX_TABLES {
                steady.push(node);
            }
        }
        steady
    }
}

impl Walker for Strip<'_> {
    fn resident(&self) -> Option<&Rows> {
        None
    }

    /// A row comes once for each of its places.
    fn each_row(&self, e: &mut Emitter, body: EachRow) {
        self.each_place(e, self.lines, |e, place| {
            let rows = self.locate(e, place).0;
            body(e, &rows);
        });
    }

    fn block_len(&self, e: &mut Emitter) -> Option<Value> {
        Some(e.with(Binary::Mul, self.lines, BLOCK))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let steady = self.steady(e, nodes);
        let table = |node: Node| (node, e.shared("table", e.graph[node].prim.ty(), STRIP));
        let tables: Vec<(Node, Memory)> = steady.into_iter().map(table).collect();
        let is_first = e.b.compare(Compare::Eq, start, self.first_line);
        e.when(is_first, |e| {
            self.each_place(e, self.lines, |e, place| {
                let (rows, _, point) = self.locate(e, place);
                body(e, &rows, &[]);
                for &(node, table) in &tables {
                    let value = e.value(node, &point);
                    e.store(table, place, value);
                }
            });
        });
        let (dims, zero, exists) = (self.folding.dims(), e.b.u32(0), e.b.bool(true));
        let (skipped, is_light) = (e.b.mul(self.start, self.tail), is_light(e, nodes));
        each_few(e, [start, end, self.lines], is_light, |e, firsts| {
            let left = e.b.sub(end, firsts[0]);
            let lines = e.b.binary(Binary::Min, self.lines, left);
            self.each_place(e, lines, |e, place| {
                let ((rows, step, point), rest) = (self.locate(e, place), e.b.add(skipped, place));
                let elements = firsts.iter().map(|&first| {
                    let line = e.b.add(first, step);
                    let point = point.and(&e.along(&self.folding.line, line));
                    let flat: Point = dims.iter().map(|&dim| (dim, zero)).collect();
                    let flat = flat.and(&e.along(&self.folding.line, first)).with(dims[dims.len() - 1], rest);
                    e.alias(&dims, &point, flat);
                    Element { row: 0, point, place, exists }
                });
                let elements: Vec<Element> = elements.collect();
                for &(node, table) in &tables {
                    let value = e.load(table, place);
                    e.remember(e.key(node, &point), value);
                }
                body(e, &rows, &elements);
            });
        });
    }

    fn across_strip(&self, e: &mut Emitter, how: Reduction, total: Node, array: Memory) {
        let (zero, identity) = (e.b.u32(0), e.identity(how, e.graph[total].prim));
        e.b.barrier();
        e.each_lane(zero, self.count, |e, row| {
            let (all, home) = (e.b.declare("total", identity), e.b.mul(row, self.tail));
            let each_cell = |e: &mut Emitter, body: &dyn Fn(&mut Emitter, Value)| {
                e.up_to(self.lines, 1, |e, line| {
                    let first = e.mul_add(line, self.span, home);
                    if self.folding.tail.is_empty() {
                        return body(e, first);
                    }
                    e.up_to(self.tail, 1, |e, tail| {
                        let place = e.b.add(first, tail);
                        body(e, place);
                    });
                });
            };
            each_cell(e, &|e, place| {
                let (earlier, own) = (e.b.get(all), e.load(array, place));
                let both = e.combine(how, earlier, own);
                e.b.set(all, both);
            });
            let all = e.b.get(all);
            each_cell(e, &|e, place| e.store(array, place, all));
        });
        e.b.barrier();
    }

    /// Only a row's first place writes, since an output may be added to.
    fn write_rows(&self, e: &mut Emitter, outputs: &[(Node, usize)], rows: &Rows) {
        let (is_in_line, tail) = (e.below(rows.place, self.span), e.div_rem(rows.place, self.tail).1);
        let starts_tail = e.is(tail, 0);
        let is_first = e.b.binary(Binary::And, is_in_line, starts_tail);
        e.when(is_first, |e| e.write(outputs, &rows.points));
    }
}
