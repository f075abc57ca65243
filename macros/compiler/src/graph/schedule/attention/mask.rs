//! Skips the chunks of keys that a mask hides from all of a tile's rows.
//!
//! That must not change the result, so it needs hidden weights that are zero, and values that are finite:
//! any other would turn such a weight into NaN. On a GPU the groups that have the same values share that
//! survey, in a launch of its own, and skip nothing if it finds one.

use super::intervals::{Region, can_follow};
use super::tile::{Chunk, Tile};
use crate::graph::plan::{Attention, Mask, Side};
use crate::graph::schedule::emit::{Emitter, Operand, Point};
use crate::ir::{Binary, Collective, Memory, Space, Stmt, Ty, Unary, Value};

/// The loads that a thread of the survey has under way.
const SURVEY_LOADS: u32 = 8;

/// What the corners of some rows and keys show: that the mask hides all of them, and that it hides none.
pub(super) fn corners(
    e: &mut Emitter,
    attention: &Attention,
    batch: &Point,
    spans: [[Value; 2]; 2],
) -> Option<[Value; 2]> {
    let varying = [&attention.rows[..], &attention.depth].concat();
    let mask = attention.mask.filter(|mask| can_follow(e.graph, mask.condition, &varying))?;
    let region =
        [&attention.rows, &attention.depth].into_iter().zip(spans).fold(Region::at(batch), |region, (dims, span)| {
            region.spanning(e, &attention.footprint.axes(dims), span[0], span[1])
        });
    let [never, always] = region.outcomes(e, mask.condition);
    Some(if mask.truth { [never, always] } else { [always, never] })
}

impl Tile<'_> {
    fn corners(&self, e: &mut Emitter, keys: Chunk) -> Option<[Value; 2]> {
        corners(e, self.attention, &self.batch, [[self.origin[0], self.extent[0]], [keys.start, keys.count]])
    }

    /// Whether the mask surely hides none of these keys, if that can be known cheaply.
    pub(super) fn is_clear(&self, e: &mut Emitter, keys: Chunk) -> Option<Value> {
        self.corners(e, keys).map(|[_, is_clear]| is_clear)
    }

    fn is_hidden(&self, e: &mut Emitter, mask: Mask, keys: Chunk) -> Value {
        if let Some([is_hidden, _]) = self.corners(e, keys) {
            return is_hidden;
        }
        let is_visible = any(e, |e, note| {
            e.each_of(self.extent[0], |e, row| {
                let line = self.row(e, row);
                self.each_key(e, keys.start, keys.count, |e, key, _| {
                    let holds = e.value(mask.condition, &line.and(key));
                    let is_visible = if mask.truth { holds } else { e.b.unary(Unary::Not, holds) };
                    note(e, is_visible);
                });
            });
        });
        e.b.unary(Unary::Not, is_visible)
    }

    /// Notes each hidden weight that is not zero, among these rows or keys, if those are what it depends on.
    fn note_leftovers(&self, e: &mut Emitter, side: Side, span: Chunk, note: Note) {
        let Some(mask) = self.attention.mask.filter(|mask| mask.leftover == Some(side)) else { return };
        e.each_of(span.count, |e, number| {
            let (first, position) = (e.b.u32(0), e.b.add(span.start, number));
            let [row, key] = if side == Side::Rows { [position, first] } else { [first, position] };
            let point = self.batch.and(&self.at(e, &self.attention.rows, row, first));
            let point = point.and(&self.at(e, &self.attention.depth, key, first));
            let (hides, zero) = (e.b.bool(!mask.truth), e.b.constant(self.ty, 0));
            e.remember(e.key(mask.condition, &point), hides);
            let weight = self.weight(e, &point, &vec![zero; self.attention.inner.len()]);
            let is_left = e.b.compare(crate::ir::Compare::Ne, weight, zero);
            let is_nan = e.b.unary(Unary::IsNan, weight);
            let poisons = e.b.binary(Binary::Or, is_left, is_nan);
            note(e, poisons);
        });
    }

    fn note_leftovers_of_rows(&self, e: &mut Emitter, note: Note) {
        self.note_leftovers(e, Side::Rows, Chunk { start: self.origin[0], count: self.extent[0] }, note);
    }

    /// Whether a chunk of keys can change the result, for the CPU, which has the values in its cache.
    pub(super) fn is_needed(&self, e: &mut Emitter, keys: Chunk) -> Value {
        let yes = e.b.bool(true);
        let Some(mask) = self.attention.mask else { return yes };
        let (is_hidden, needed) = (self.is_hidden(e, mask, keys), e.b.declare("needed", yes));
        e.when(is_hidden, |e| {
            let poisons = any(e, |e, note| {
                self.note_leftovers_of_rows(e, note);
                self.note_leftovers(e, Side::Keys, keys, note);
                e.each_of(self.extent[1], |e, column| {
                    let line = self.batch.and(&self.column(e, column));
                    self.each_key(e, keys.start, keys.count, |e, key, _| self.note_value(e, &line.and(key), note));
                });
            });
            e.b.set(needed, poisons);
        });
        e.b.get(needed)
    }

    fn note_value(&self, e: &mut Emitter, point: &Point, note: Note) {
        let value = e.value(self.attention.values.node, point);
        let is_finite = e.b.unary(Unary::IsFinite, value);
        let poisons = e.b.unary(Unary::Not, is_finite);
        note(e, poisons);
    }

    /// Whether a GPU's group may skip what is hidden. In the survey's own launch the kernel ends here.
    /// Where `has_vectors` holds, the values are read `width` at a time.
    pub(super) fn survey(&self, e: &mut Emitter, most: u32, (has_vectors, width): (Value, u32)) -> Value {
        let Some(mask) = self.attention.mask else { return e.b.bool(false) };
        let findings: Memory = e.array("findings", Ty::U32, Space::Buffer { writable: true, aligned: false });
        let (tuning, zero, len) = (e.tuning, e.b.u32(0), self.keys.1);
        let (is_alone, is_first) = (e.is(tuning.splits, 1), e.is(tuning.step, 0));
        let (start, end) = (e.b.declare("start", len), e.b.declare("end", zero));
        let own_hidden_keys = |e: &mut Emitter| {
            let count_chunks = e.count_chunks(self.keys.1, most);
            e.up_to(count_chunks, 1, |e, number| {
                let keys = self.chunk(e, number, most);
                let (is_hidden, next) = (self.is_hidden(e, mask, keys), e.b.add(keys.start, keys.count));
                e.when(is_hidden, |e| {
                    e.update(start, Binary::Min, keys.start);
                    e.b.set(end, next);
                });
            });
        };
        e.if_else(is_alone, own_hidden_keys, |e| {
            // Shares are whole vectors, so the last ones may be empty.
            let share = e.b.mul(self.place, tuning.chunk);
            let first = e.b.binary(Binary::Min, share, len);
            let last = e.end_of(first, tuning.chunk, len);
            let last = e.b.select(is_first, last, first);
            e.b.set(start, first);
            e.b.set(end, last);
        });
        let (start, end) = (e.b.get(start), e.b.get(end));
        let end = e.b.binary(Binary::Max, start, end);
        let (keys, family) = (Chunk { start, count: e.b.sub(end, start) }, e.b.mul(self.family, tuning.splits));
        let is_poisoned = any(e, |e, note| {
            let has_keys = e.below(zero, len);
            e.when(has_keys, |e| self.note_leftovers_of_rows(e, note));
            self.note_leftovers(e, Side::Keys, keys, note);
            e.if_else(has_vectors, |e| self.note_values(e, keys, width, note), |e| self.note_values(e, keys, 1, note));
            let others = e.b.select(is_first, zero, tuning.splits);
            e.each_of(others, |e, other| {
                let index = e.b.add(family, other);
                let finding = e.load(findings, index);
                let poisons = e.is(finding, 1);
                note(e, poisons);
            });
        });
        let is_shared = e.b.unary(Unary::Not, is_alone);
        let is_surveying = e.b.binary(Binary::And, is_shared, is_first);
        e.when(is_surveying, |e| {
            let (one, index, finding) = (e.b.u32(1), e.b.add(family, self.place), e.b.cast(is_poisoned, Ty::U32));
            e.each_of(one, |e, _| e.store(findings, index, finding));
            e.b.push(Stmt::Return);
        });
        e.b.unary(Unary::Not, is_poisoned)
    }

    fn note_values(&self, e: &mut Emitter, keys: Chunk, width: u32, note: Note) {
        let Operand { factor, dims, start, count, .. } = self.values(keys);
        let (fast, slow) = if factor.along_depth { (1, 0) } else { (0, 1) };
        let (across, lane, lanes) = (e.with(Binary::Div, count[fast], width), e.lane(), e.lanes());
        let (all, zero) = (e.b.mul(across, count[slow]), e.b.u32(0));
        let has_any = e.below(zero, all);
        e.when(has_any, |e| {
            let (turns, last) = (e.div_ceil(all, lanes), e.with(Binary::Sub, all, 1));
            e.unrolled_by(SURVEY_LOADS, turns, |e, turn| {
                // Reading the last again costs less than a branch, which would keep the loads apart.
                let flat = e.mul_add(turn, lanes, lane);
                let flat = e.b.binary(Binary::Min, flat, last);
                let (line, within) = e.div_rem(flat, across);
                let (line, within) = (e.b.add(start[slow], line), e.scale_add(within, width, start[fast]));
                let line = self.batch.and(&e.point(&factor.footprint.axes(dims[slow]), line));
                for point in e.neighbours(&factor.footprint.axes(dims[fast]), within, width) {
                    self.note_value(e, &line.and(&point), note);
                }
            });
        });
    }

    /// Whether a GPU's group leaves out a chunk of keys, given the result of its [`Tile::survey`].
    pub(super) fn skips(&self, e: &mut Emitter, may_skip: Value, keys: Chunk) -> Value {
        let Some(mask) = self.attention.mask else { return may_skip };
        let is_hidden = self.is_hidden(e, mask, keys);
        e.b.binary(Binary::And, may_skip, is_hidden)
    }
}

type Note<'f> = &'f dyn Fn(&mut Emitter, Value);

/// Whether any thread of the group notes a truth.
pub(super) fn any(e: &mut Emitter, body: impl FnOnce(&mut Emitter, Note)) -> Value {
    let no = e.b.bool(false);
    let found = e.b.declare("found", no);
    body(e, &|e, truth| e.update(found, Binary::Or, truth));
    let found = e.b.get(found);
    e.b.collective(Collective::Group(Binary::Or), found)
}
