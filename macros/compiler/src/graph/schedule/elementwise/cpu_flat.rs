//! The CPU's schedule for an innermost axis that is too short to fill vectors: the lanes run on across its ends.
//!
//! A strip is some of the middle of a [`Flattening`] with the whole tail. Where whole lines are short, it has several of
//! them. Each of its places is at the same middle and tail from one strip to the next, so whatever does not change from
//! line to line is worked out once, into a table. A reduction has an accumulator for each place, and combines those of a
//! row when its pass ends.

use kernova_schedules::MOST_LANES;
use kernova_schedules::elementwise::{FlatStrips, SHORT_LINE, SHORT_STRIP};

use crate::graph::plan::Footprint;
use crate::graph::schedule::emit::{
    EachElement, EachRow, Element, Emitter, Flattening, Lowering, Passes, Point, Rows, SUM_BLOCK, Share, ThreadMap,
    Variant, each_few, walk,
};
use crate::graph::tensor::{Node, Reduction, overlap};
use crate::ir::{GroupSize, Memory, Ty, Value};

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
        let places = PLACES[usize::from(!passes.phases.is_empty())];
        let (lines, width) = (lines_of_strip(e, whole, tail, places), e.tuning.width);
        let (strips, steps) = (e.div_ceil(whole, width), e.shared("steps", Ty::U32, SHORT_STRIP));
        let items = e.eval(batches * strips);
        e.each_item(items * e.tuning.active_splits, |e, item| {
            let (split, item) = e.div_rem(item, items);
            let (number, strip) = e.div_rem(item, strips);
            let (batch, origin, start) = (e.point(&self.batch, number), e.eval(number * whole), e.eval(strip * width));
            let (left, range) = (e.eval(whole - start), e.share(split, len));
            let count = e.eval(width.at_most(left));
            let (span, fixed) = (e.eval(count * tail), batch.clone());
            let strip =
                Strip { flattening: self, batch, origin, start, count, tail, span, lines, steps, first_line: range.0 };
            e.cold(|e| e.each_of(lines * span, |e, place| e.store(steps, place, place / span)));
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
    let (line, most) = (e.eval(middle * tail), e.b.u32(places / MOST_LANES));
    e.select(line.not_above(SHORT_LINE), (most / line).at_least(1) * MOST_LANES, 1)
}

impl Strip<'_> {
    /// The row of a place, its line within the strip, and its point but for the line.
    fn locate(&self, e: &mut Emitter, place: Value) -> (Rows, Value, Point) {
        let step = e.load(self.steps, place);
        let within = e.eval(place - step * self.span);
        let (along, tail) =
            if self.flattening.middle.is_empty() { (e.b.u32(0), within) } else { e.div_rem(within, self.tail) };
        let position = e.eval(self.start + along);
        let (row, first) =
            (self.batch.and(&e.point(&self.flattening.middle, position)), e.eval(self.origin + position));
        let point = row.and(&e.along(&self.flattening.tail, tail));
        (Rows { points: vec![row], first, place }, step, point)
    }

    /// The latest values on the way to these nodes that are the same on every line, but not at every place.
    fn invariants(&self, e: &Emitter, nodes: &[Node]) -> Vec<Node> {
        let (mut invariants, all) = (Vec::new(), self.flattening.dims());
        walk(nodes.iter().copied(), |node, pending| match &e.graph[node].dims {
            dims if !overlap(dims, &all) => {}
            dims if overlap(dims, &self.flattening.line) || e.may_fault(node) => pending.extend(e.eager_operands(node)),
            _ => invariants.extend((invariants.len() < MAX_TABLES).then_some(node)),
        });
        invariants
    }
}

impl ThreadMap for Strip<'_> {
    /// A row comes once for each of its places.
    fn each_row(&self, e: &mut Emitter, body: EachRow) {
        e.each_of(self.lines * self.span, |e, place| {
            let rows = self.locate(e, place).0;
            body(e, &rows);
        });
    }

    fn block_len(&self, e: &mut Emitter) -> Option<Value> {
        Some(e.eval(self.lines * SUM_BLOCK))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let tables: Vec<_> =
            self.invariants(e, nodes).into_iter().map(|node| e.shared_for("table", node, SHORT_STRIP)).collect();
        let fill_tables = |e: &mut Emitter, place| {
            let (rows, _, point) = self.locate(e, place);
            body(e, &rows, &[]);
            e.stash(&tables, &point, place);
        };
        e.cold(|e| e.when(start.equals(self.first_line), |e| e.each_of(self.lines * self.span, fill_tables)));
        let (dims, zero, exists) = (self.flattening.dims(), e.b.u32(0), e.b.bool(true));
        let skipped = e.eval(self.start * self.tail);
        each_few(e, [start, end, self.lines], nodes, |e, firsts| {
            e.each_of(self.lines.at_most(end - firsts[0]) * self.span, |e, place| {
                let ((rows, step, point), rest) = (self.locate(e, place), e.eval(skipped + place));
                let elements = firsts.iter().map(|&first| {
                    let point = point.and(&e.along(&self.flattening.line, first + step));
                    let flat: Point = dims.iter().map(|&dim| (dim, zero)).collect();
                    let flat = flat.and(&e.along(&self.flattening.line, first)).with(dims[dims.len() - 1], rest);
                    e.alias(&dims, &point, flat);
                    Element { row: 0, point, place, exists }
                });
                let elements: Vec<Element> = elements.collect();
                e.recall(&tables, &point, place);
                body(e, &rows, &elements);
            });
        });
    }

    fn across_strip(&self, e: &mut Emitter, how: Reduction, reduction: Node, array: Memory) {
        let identity = e.identity(how, e.graph[reduction].prim);
        e.b.barrier();
        e.each_of(self.count, |e, row| {
            let (all, home) = (e.b.declare("total", identity), e.eval(row * self.tail));
            let each_cell = |e: &mut Emitter, body: &dyn Fn(&mut Emitter, Value)| {
                e.up_to(self.lines, 1, |e, line| {
                    let first = e.eval(line * self.span + home);
                    if self.flattening.tail.is_empty() {
                        return body(e, first);
                    }
                    e.up_to(self.tail, 1, |e, tail| {
                        let place = e.eval(first + tail);
                        body(e, place);
                    });
                });
            };
            each_cell(e, &|e, place| e.accumulate(how, all, array.at(place)));
            let all = e.b.get(all);
            each_cell(e, &|e, place| e.store(array, place, all));
        });
        e.b.barrier();
    }

    /// Only a row's first place writes, since an output may be added to.
    fn write_rows(&self, e: &mut Emitter, outputs: &[(Node, usize)], rows: &Rows) {
        let (is_in_line, tail) = (e.eval(rows.place.below(self.span)), e.div_rem(rows.place, self.tail).1);
        e.when(is_in_line & tail.equals(0), |e| e.write(outputs, &rows.points));
    }
}
