//! The CPU's schedule for an innermost axis that is too short to fill vectors: the lanes run on across its ends.
//!
//! A strip is some of the middle of a [`Flattening`] with the whole tail. Where whole lines are short, it has several of
//! them. Each of its places is at the same middle and tail from one strip to the next, so whatever does not change from
//! line to line is worked out once, into a table. A reduction has an accumulator for each place, and combines those of a
//! row when its pass ends.

use std::collections::HashSet;

use kernova_schedules::MOST_LANES;
use kernova_schedules::elementwise::{FlatStrips, SHORT_LINE, SHORT_STRIP};

use crate::graph::plan::Footprint;
use crate::graph::schedule::emit::{
    EachElement, EachRow, Element, Emitter, Flattening, Lowering, Passes, Point, Rows, SUM_BLOCK, Share, ThreadMap,
    Variant, each_few, is_light,
};
use crate::graph::tensor::{Node, Reduction, overlap};
use crate::ir::{Binary, Compare, GroupSize, Memory, Ty, Value};

/// The longest innermost axis that gains, if some tensor must be read lane by lane.
const LONGEST_GATHERED: u32 = 11;
/// About the places of a strip. A reduction has fewer, since it must combine them.
const PLACES: [u32; 2] = [SHORT_STRIP, SHORT_STRIP / 4];
/// More would not stay in the first cache.
const MAX_TABLES: usize = 6;

/// What a group is working on.
struct Strip<'a> {
    flattening: &'a Flattening,
    batch: Point,
    /// The flat number of the batch's first row, the strip's first position along the middle, and how many it has.
    origin: Value,
    start: Value,
    count: Value,
    tail: Value,
    /// The places of one line, and the lines of a strip.
    span: Value,
    lines: Value,
    /// For each place, its line within the strip.
    steps: Memory,
    first_line: Value,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { job, footprint, order, .. } = *stage;
    if let Some(flattening) = Flattening::of(job, footprint, order) {
        stage.add(|e| flattening.emit(e, footprint));
    }
}

impl Flattening {
    /// A group takes a batch of strips, each for one split of the lines.
    fn emit(&self, e: &mut Emitter, footprint: &Footprint) -> Variant {
        let [batch, middle] = [&self.batch, &self.middle].map(|axes| axes.concat());
        let passes = Passes::new(e);
        let is_gathering = footprint.end_with(&self.line, &self.dims()).contains(&false);
        e.bounds.push((self.innermost().to_vec(), if is_gathering { LONGEST_GATHERED } else { SHORT_LINE }));
        e.hoist(&passes.nodes(e), &Point::default());
        let [batches, len, whole, tail] = [&batch, &self.line, &middle, &self.tail].map(|dims| e.count(dims));
        let (lines, width) =
            (lines_of_strip(e, whole, tail, PLACES[usize::from(!passes.phases.is_empty())]), e.tuning.width);
        let (strips, steps) = (e.div_ceil(whole, width), e.shared("steps", Ty::U32, SHORT_STRIP));
        let items = e.b.mul(batches, strips);
        let all = e.b.mul(items, e.tuning.active_splits);
        e.each_item(all, |e, item| {
            let (split, item) = e.div_rem(item, items);
            let (number, strip) = e.div_rem(item, strips);
            let (batch, origin, start) = (e.point(&self.batch, number), e.b.mul(number, whole), e.b.mul(strip, width));
            let (left, range) = (e.b.sub(whole, start), e.share(split, len));
            let count = e.b.binary(Binary::Min, width, left);
            let (span, fixed) = (e.b.mul(count, tail), batch.clone());
            let strip =
                Strip { flattening: self, batch, origin, start, count, tail, span, lines, steps, first_line: range.0 };
            strip.each_place(e, lines, |e, place| {
                let step = e.b.binary(Binary::Div, place, span);
                e.store(steps, place, step);
            });
            if passes.phases.is_empty() {
                strip.each_element(e, range, &passes.nodes(e), &mut |e, _, elements| {
                    elements.iter().for_each(|each| e.write(&passes.narrow, std::slice::from_ref(&each.point)));
                });
            } else {
                passes.emit(e, Share { map: &strip, fixed, split, range, cache: None });
            }
            e.b.barrier();
        });
        let extents = [&batch[..], &middle, &self.line, &self.tail];
        let variant = passes.finish(e, GroupSize::Subgroup, FlatStrips { has_tail: !self.tail.is_empty() }, extents);
        Variant { stores_elements: variant.stores_elements || variant.passes == 0, ..variant }
    }
}

/// It decides how a sum rounds, so it depends on the sizes alone.
fn lines_of_strip(e: &mut Emitter, middle: Value, tail: Value, places: u32) -> Value {
    let (line, [one, longest, most]) =
        (e.b.mul(middle, tail), [1, SHORT_LINE, places / MOST_LANES].map(|n| e.b.u32(n)));
    let (is_short, sixteens) = (e.b.compare(Compare::Le, line, longest), e.b.binary(Binary::Div, most, line));
    let sixteens = e.b.binary(Binary::Max, sixteens, one);
    let lines = e.with(Binary::Mul, sixteens, MOST_LANES);
    e.b.select(is_short, lines, one)
}

impl Strip<'_> {
    /// Shares among the lanes the places of so many lines.
    fn each_place(&self, e: &mut Emitter, lines: Value, body: impl FnOnce(&mut Emitter, Value)) {
        let (zero, places) = (e.b.u32(0), e.b.mul(lines, self.span));
        e.each_lane(zero, places, body);
    }

    /// The row of a place, its line within the strip, and its point but for the line.
    fn locate(&self, e: &mut Emitter, place: Value) -> (Rows, Value, Point) {
        let step = e.load(self.steps, place);
        let before = e.b.mul(step, self.span);
        let within = e.b.sub(place, before);
        let (along, tail) =
            if self.flattening.middle.is_empty() { (e.b.u32(0), within) } else { e.div_rem(within, self.tail) };
        let position = e.b.add(self.start, along);
        let (row, first) =
            (self.batch.and(&e.point(&self.flattening.middle, position)), e.b.add(self.origin, position));
        let point = row.and(&e.along(&self.flattening.tail, tail));
        (Rows { points: vec![row], first, place }, step, point)
    }

    /// The latest values on the way to these nodes that are the same on every line, but not at every place.
    fn steady(&self, e: &Emitter, nodes: &[Node]) -> Vec<Node> {
        let (mut pending, mut seen, mut steady, all) =
            (nodes.to_vec(), HashSet::new(), Vec::new(), self.flattening.dims());
        while let Some(node) = pending.pop() {
            let dims = &e.graph[node].dims;
            if !seen.insert(node) || !overlap(dims, &all) {
                continue;
            } else if overlap(dims, &self.flattening.line) || e.may_fault(node) {
                pending.extend(e.eager_operands(node));
            } else if steady.len() < MAX_TABLES {
                steady.push(node);
            }
        }
        steady
    }
}

impl ThreadMap for Strip<'_> {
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
        Some(e.with(Binary::Mul, self.lines, SUM_BLOCK))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let steady = self.steady(e, nodes);
        let table = |node: Node| (node, e.shared("table", e.graph[node].prim.ty(), SHORT_STRIP));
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
        let (dims, zero, exists) = (self.flattening.dims(), e.b.u32(0), e.b.bool(true));
        let (skipped, is_light) = (e.b.mul(self.start, self.tail), is_light(e, nodes));
        each_few(e, [start, end, self.lines], is_light, |e, firsts| {
            let left = e.b.sub(end, firsts[0]);
            let lines = e.b.binary(Binary::Min, self.lines, left);
            self.each_place(e, lines, |e, place| {
                let ((rows, step, point), rest) = (self.locate(e, place), e.b.add(skipped, place));
                let elements = firsts.iter().map(|&first| {
                    let line = e.b.add(first, step);
                    let point = point.and(&e.along(&self.flattening.line, line));
                    let flat: Point = dims.iter().map(|&dim| (dim, zero)).collect();
                    let flat = flat.and(&e.along(&self.flattening.line, first)).with(dims[dims.len() - 1], rest);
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

    fn across_strip(&self, e: &mut Emitter, how: Reduction, reduction: Node, array: Memory) {
        let (zero, identity) = (e.b.u32(0), e.identity(how, e.graph[reduction].prim));
        e.b.barrier();
        e.each_lane(zero, self.count, |e, row| {
            let (all, home) = (e.b.declare("total", identity), e.b.mul(row, self.tail));
            let each_cell = |e: &mut Emitter, body: &dyn Fn(&mut Emitter, Value)| {
                e.up_to(self.lines, 1, |e, line| {
                    let first = e.mul_add(line, self.span, home);
                    if self.flattening.tail.is_empty() {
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
