//! Skips the chunks of keys that a mask hides from all of a tile's rows.
//!
//! That must not change the result, so it needs hidden weights that are zero, and values that are finite:
//! any other would turn such a weight into NaN. On a GPU the groups that have the same values share that
//! prescan, in a launch of its own, and skip nothing if it finds one.

use super::intervals::{Region, can_follow};
use super::tile::{Chunk, Tile};
use crate::graph::plan::{Attention, Mask, Side};
use crate::graph::schedule::emit::{Emitter, Expr, Operand, Point};
use crate::ir::{Binary, Collective, Memory, Space, Stmt, Ty, Unary, Value};

/// The loads that a thread of the prescan has under way.
const PRESCAN_LOADS: u32 = 8;

/// What the corners of some rows and keys show: that the mask hides all of them, and that it hides none.
pub(super) fn corners(e: &mut Emitter, attention: &Attention, batch: &Point, spans: [Chunk; 2]) -> Option<[Value; 2]> {
    let varying = [&attention.rows[..], &attention.depth].concat();
    let mask = attention.mask.filter(|mask| can_follow(e.graph, mask.condition, &varying))?;
    let mut region = Region::at(batch);
    for (dims, span) in [&attention.rows, &attention.depth].into_iter().zip(spans) {
        region = region.spanning(e, &attention.footprint.axes(dims), span.start, span.count);
    }
    let [never, always] = region.outcomes(e, mask.condition);
    Some(if mask.truth { [never, always] } else { [always, never] })
}

impl Tile<'_> {
    /// The [`corners`] of these keys and all of its rows, if the mask can be followed.
    pub(super) fn corners(&self, e: &mut Emitter, keys: Chunk) -> Option<[Value; 2]> {
        corners(e, self.attention, &self.batch, [self.rows(), keys])
    }

    fn is_hidden(&self, e: &mut Emitter, mask: Mask, keys: Chunk) -> Value {
        if let Some([is_hidden, _]) = self.corners(e, keys) {
            return is_hidden;
        }
        let is_visible = any(e, |e, note| {
            e.each_of(self.extent[0], |e, row| {
                let line = self.row(e, row);
                self.each_key(e, keys, |e, key, _| {
                    let holds = e.value(mask.condition, &line.and(key));
                    note(e, if mask.truth { holds.into() } else { !holds });
                });
            });
        });
        e.eval(!is_visible)
    }

    /// Notes each hidden weight that is not zero, among these rows or keys, if those are what it depends on.
    fn note_leftovers(&self, e: &mut Emitter, side: Side, span: Chunk, note: Note) {
        let Some(mask) = self.attention.mask.filter(|mask| mask.leftover == Some(side)) else { return };
        e.each_of(span.count, |e, number| {
            let (first, position) = (e.b.u32(0), e.eval(span.start + number));
            let [row, key] = if side == Side::Rows { [position, first] } else { [first, position] };
            let point = self.batch.and(&self.at(e, &self.attention.rows, row, first));
            let point = point.and(&self.at(e, &self.attention.depth, key, first));
            let (hides, zero) = (e.b.bool(!mask.truth), e.b.constant(self.ty, 0));
            e.remember(mask.condition, &point, hides);
            let weight = self.weight(e, &point, &vec![zero; self.attention.inner.len()]);
            let (is_left, is_nan) = (e.eval(weight.differs_from(zero)), e.b.unary(Unary::IsNan, weight));
            note(e, is_left | is_nan);
        });
    }

    /// Whether a chunk of keys can change the result, for the CPU, which has the values in its cache.
    pub(super) fn is_needed(&self, e: &mut Emitter, keys: Chunk) -> Value {
        let yes = e.b.bool(true);
        let Some(mask) = self.attention.mask else { return yes };
        let is_hidden = self.is_hidden(e, mask, keys);
        e.or("needed", is_hidden, yes, |e| {
            any(e, |e, note| {
                self.note_leftovers(e, Side::Rows, self.rows(), note);
                self.note_leftovers(e, Side::Keys, keys, note);
                e.each_of(self.extent[1], |e, column| {
                    let line = self.batch.and(&self.column(e, column));
                    self.each_key(e, keys, |e, key, _| self.note_value(e, &line.and(key), note));
                });
            })
        })
    }

    fn note_value(&self, e: &mut Emitter, point: &Point, note: Note) {
        let value = e.value(self.attention.values.node, point);
        let is_finite = e.b.unary(Unary::IsFinite, value);
        note(e, !is_finite);
    }

    /// Whether a GPU's group may skip what is hidden. In the prescan's own launch the kernel ends here.
    /// Where `has_vectors` holds, the values are read `width` at a time.
    pub(super) fn prescan(&self, e: &mut Emitter, most: u32, (has_vectors, width): (Value, u32)) -> Value {
        let Some(mask) = self.attention.mask else { return e.b.bool(false) };
        let findings: Memory = e.array("findings", Ty::U32, Space::Buffer { writable: true, aligned: false });
        let (tuning, zero, len) = (e.tuning, e.b.u32(0), self.keys.1);
        let (is_alone, is_first) = (e.eval(tuning.splits.equals(1)), e.eval(tuning.step.equals(0)));
        let (start, end) = (e.b.declare("start", len), e.b.declare("end", zero));
        let own_hidden_keys = |e: &mut Emitter| {
            let count_chunks = e.count_chunks(self.keys.1, most);
            e.up_to(count_chunks, 1, |e, number| {
                let keys = self.chunk(e, number, most);
                let (is_hidden, next) = (self.is_hidden(e, mask, keys), e.eval(keys.start + keys.count));
                e.when(is_hidden, |e| {
                    e.update(start, Binary::Min, keys.start);
                    e.set(end, next);
                });
            });
        };
        e.if_else(is_alone, own_hidden_keys, |e| {
            // Shares are whole vectors, so the last ones may be empty.
            let first = e.eval((self.place * tuning.chunk).at_most(len));
            let last = e.end_of(first, tuning.chunk, len);
            let last = e.select(is_first, last, first);
            e.set(start, first);
            e.set(end, last);
        });
        let start = e.b.get(start);
        let end = e.eval(start.at_least(end));
        let (keys, family) = (Chunk { start, count: e.eval(end - start) }, e.eval(self.family * tuning.splits));
        let is_poisoned = any(e, |e, note| {
            e.when(zero.below(len), |e| self.note_leftovers(e, Side::Rows, self.rows(), note));
            self.note_leftovers(e, Side::Keys, keys, note);
            e.if_else(has_vectors, |e| self.note_values(e, keys, width, note), |e| self.note_values(e, keys, 1, note));
            let others = e.select(is_first, zero, tuning.splits);
            e.each_of(others, |e, other| note(e, findings.at(family + other).equals(1)));
        });
        e.when(!is_alone & is_first, |e| {
            let (index, finding) = (e.eval(family + self.place), e.cast(is_poisoned, Ty::U32));
            e.each_of(1, |e, _| e.store(findings, index, finding));
            e.b.push(Stmt::Return);
        });
        e.eval(!is_poisoned)
    }

    fn note_values(&self, e: &mut Emitter, keys: Chunk, width: u32, note: Note) {
        let Operand { factor, dims, start, count, .. } = self.values(keys);
        let (fast, slow) = if factor.along_depth { (1, 0) } else { (0, 1) };
        let across = e.eval(count[fast] / width);
        let (all, zero) = (e.eval(across * count[slow]), e.b.u32(0));
        e.when(zero.below(all), |e| {
            let (trips, last) = (e.div_ceil(all, e.lanes), e.eval(all - 1));
            e.unrolled_by(PRESCAN_LOADS, trips, |e, trip| {
                // Reading the last again costs less than a branch, which would keep the loads apart.
                let (line, within) = e.div_rem((trip * e.lanes + e.lane).at_most(last), across);
                let (line, within) = (e.eval(start[slow] + line), e.eval(within * width + start[fast]));
                let line = self.batch.and(&e.point(&factor.footprint.axes(dims[slow]), line));
                for point in e.neighbours(&factor.footprint.axes(dims[fast]), within, width) {
                    self.note_value(e, &line.and(&point), note);
                }
            });
        });
    }

    /// Whether a GPU's group leaves out a chunk of keys, given the result of its [`Tile::prescan`].
    pub(super) fn skips(&self, e: &mut Emitter, may_skip: Value, keys: Chunk) -> Value {
        let Some(mask) = self.attention.mask else { return may_skip };
        let is_hidden = self.is_hidden(e, mask, keys);
        e.eval(may_skip & is_hidden)
    }
}

type Note<'f> = &'f dyn Fn(&mut Emitter, Expr);

/// Whether any thread of the group notes a truth.
pub(super) fn any(e: &mut Emitter, body: impl FnOnce(&mut Emitter, Note)) -> Value {
    let found = e.zeroed("found", Ty::Bool);
    body(e, &|e, truth| e.update(found, Binary::Or, truth));
    let found = e.b.get(found);
    e.b.collective(Collective::Group(Binary::Or), found)
}
