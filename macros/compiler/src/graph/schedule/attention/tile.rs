//! Which rows and columns of the result a group has, the chunks of keys that it goes through, and its epilogue.

use kernova_schedules::Schedule;

use super::softmax::OnlineSoftmax;
use crate::graph::plan::{Attention, Inner};
use crate::graph::schedule::emit::{Emitter, Operand, Point, Variant};
use crate::graph::tensor::{Dim, Node, Reduction};
use crate::ir::{GroupSize, Stmt, Ty, Value};

/// About the groups that start in the order of their work. They have few enough keys for the GPU's cache.
const BUNDLE: u32 = 512;

/// The part of the result that a group has.
pub(super) struct Tile<'a> {
    pub attention: &'a Attention,
    pub ty: Ty,
    pub shape: [u32; 2],
    pub batch: Point,
    /// The tiles with one batch and the same columns are a family. This is its number, how many tiles each
    /// has, and which of them this is.
    pub family: Value,
    pub down: Value,
    pub place: Value,
    /// Its first row and column, and how many of each it has.
    pub origin: [Value; 2],
    pub extent: [Value; 2],
    pub keys: (Value, Value),
}

/// Some neighbouring keys, or rows.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub start: Value,
    pub count: Value,
}

impl Chunk {
    /// Whether it has one with this number, and the number of the nearest that it does have.
    pub fn nearest(self, e: &mut Emitter, number: Value) -> (Value, Value) {
        let last = e.eval(self.count - 1);
        (e.eval(number.below(self.count)), e.eval(number.at_most(last)))
    }
}

/// The tiles down the rows and across the columns, and the families.
fn count_tiles(e: &mut Emitter, attention: &Attention, shape: [u32; 2]) -> [Value; 3] {
    let [down, across] = [(&attention.rows, shape[0]), (&attention.columns, shape[1])].map(|(dims, len)| {
        // A softmax's maximum and sum may be needed even where there are no columns.
        let size = e.count(dims);
        let some = e.eval(size.at_least(1));
        e.div_ceil(some, len)
    });
    let batches = e.count(&attention.batch);
    [down, across, e.eval(batches * across)]
}

impl<'a> Tile<'a> {
    pub fn new(e: &mut Emitter, attention: &'a Attention, shape: [u32; 2]) -> Tile<'a> {
        let ([down, ..], group) = (count_tiles(e, attention, shape), e.group);
        let (family, place) = e.div_rem(group, down);
        Tile::numbered(e, attention, shape, family, place)
    }

    /// For a grid that has a group for each split of each tile's keys. Gives the split too.
    pub fn with_split(e: &mut Emitter, attention: &'a Attention, shape: [u32; 2]) -> (Tile<'a>, Value) {
        let ([down, ..], group) = (count_tiles(e, attention, shape), e.group);
        // The rows that read the same keys are neighbours, and so find them in the cache.
        let (rest, place) = e.div_rem(group, down);
        let (family, split) = e.div_rem(rest, e.tuning.active_splits);
        (Tile::numbered(e, attention, shape, family, place), split)
    }

    /// Under a causal mask, a tile at one end has far more work than one at the other, and must not start last.
    pub fn heaviest_first(e: &mut Emitter, attention: &'a Attention, shape: [u32; 2]) -> Tile<'a> {
        let (zero, one, keys) = (e.b.u32(0), e.b.u32(1), e.count(&attention.depth));
        let (batch, last) = (attention.batch.iter().map(|&dim| (dim, zero)).collect(), e.eval(keys - 1));
        let corner = [zero, last].map(|start| Chunk { start, count: one });
        let Some([starts_light, _]) = super::mask::corners(e, attention, &batch, corner) else {
            return Tile::new(e, attention, shape);
        };
        let ([down, _, families], group, most) = (count_tiles(e, attention, shape), e.group, e.b.u32(BUNDLE));
        let bundled = e.div_ceil(most, down);
        let (bundle, within) = e.div_rem(group, bundled * down);
        let first = e.eval(bundle * bundled);
        let ((rank, family), last) = (e.div_rem(within, bundled.at_most(families - first)), e.eval(down - 1));
        let family = e.eval(first + family);
        let place = e.select(starts_light, last - rank, rank);
        Tile::numbered(e, attention, shape, family, place)
    }

    fn numbered(e: &mut Emitter, attention: &'a Attention, shape: [u32; 2], family: Value, place: Value) -> Tile<'a> {
        let ([down, across, _], sizes) =
            (count_tiles(e, attention, shape), [e.count(&attention.rows), e.count(&attention.columns)]);
        let (batch, column) = e.div_rem(family, across);
        let origin = [e.eval(place * shape[0]), e.eval(column * shape[1])];
        let extent = [0, 1].map(|side| e.eval((sizes[side] - origin[side]).at_most(shape[side])));
        let batch = e.point(&attention.batch.iter().map(|&dim| vec![dim]).collect::<Vec<_>>(), batch);
        let (ty, keys) = (e.graph[attention.matmul].prim.ty(), (e.b.u32(0), e.count(&attention.depth)));
        Tile { attention, ty, shape, batch, family, down, place, origin, extent, keys }
    }

    pub fn chunk(&self, e: &mut Emitter, number: Value, most: u32) -> Chunk {
        let start = e.eval(number * most);
        let left = e.eval(self.keys.1 - start);
        Chunk { start, count: e.eval(left.at_most(most)) }
    }

    /// The number of the first chunk in a range that a GPU's group does not skip, or the end of the range.
    pub fn next_needed(&self, e: &mut Emitter, may_skip: Value, [from, end]: [Value; 2], most: u32) -> Value {
        if self.attention.mask.is_none() {
            return from;
        }
        let next = e.b.declare("next", end);
        e.labelled(|e, found| {
            e.each(from, end, 1, |e, number| {
                let keys = self.chunk(e, number, most);
                let skips = self.skips(e, may_skip, keys);
                e.unless(skips, |e| {
                    e.set(next, number);
                    e.b.push(Stmt::Break(found));
                });
            });
        });
        e.b.get(next)
    }

    pub fn rows(&self) -> Chunk {
        Chunk { start: self.origin[0], count: self.extent[0] }
    }

    /// A factor of an inner product: on side 0 the queries of some rows, and on side 1 some keys.
    pub fn factor(&self, e: &mut Emitter, inner: &'a Inner, side: usize, own: Chunk) -> Operand<'_> {
        let dims = [&[&self.attention.rows, &self.attention.depth][side][..], &inner.over];
        let (start, count) = ([own.start, e.b.u32(0)], [own.count, e.count(&inner.over)]);
        Operand { factor: &inner.factors[side], dims, batch: &self.batch, start, count }
    }

    pub fn values(&self, keys: Chunk) -> Operand<'_> {
        let (Attention { values, columns, depth, .. }, batch) = (self.attention, &self.batch);
        let (start, count) = ([self.origin[1], keys.start], [self.extent[1], keys.count]);
        Operand { factor: values, dims: [columns, depth], batch, start, count }
    }

    pub fn at(&self, e: &mut Emitter, dims: &[Dim], start: Value, offset: Value) -> Point {
        e.point(&self.attention.footprint.axes(dims), start + offset)
    }

    /// The position of one of its rows, with the batch.
    pub fn row(&self, e: &mut Emitter, row: Value) -> Point {
        self.batch.and(&self.at(e, &self.attention.rows, self.origin[0], row))
    }

    /// The same, or the last row's for one past the end.
    pub fn nearest_row(&self, e: &mut Emitter, row: Value) -> Point {
        let (_, row) = self.rows().nearest(e, row);
        self.row(e, row)
    }

    pub fn column(&self, e: &mut Emitter, column: Value) -> Point {
        self.at(e, &self.attention.columns, self.origin[1], column)
    }

    /// Visits a chunk of keys. `body` gets each one's position, and its number in the chunk.
    pub fn each_key(&self, e: &mut Emitter, keys: Chunk, body: impl FnOnce(&mut Emitter, &Point, Value)) {
        let (start, end) = (keys.start, e.eval(keys.start + keys.count));
        e.each_point(&self.attention.footprint.axes(&self.attention.depth), start, end, |e, key, flat| {
            let number = e.eval(flat - start);
            body(e, key, number);
        });
    }

    pub fn remember_products(&self, e: &mut Emitter, point: &Point, products: &[Value]) {
        let inner = self.attention.inner.iter();
        inner.zip(products).for_each(|(inner, &value)| e.remember(inner.node, point, value));
    }

    /// The weight or the logit at a point, given the inner products there.
    pub fn weight(&self, e: &mut Emitter, point: &Point, products: &[Value]) -> Value {
        self.remember_products(e, point, products);
        e.value(self.attention.weights, point)
    }

    pub fn empty_softmax(&self, e: &mut Emitter) -> OnlineSoftmax {
        let peak = e.identity(Reduction::Peak, e.graph[self.attention.matmul].prim);
        OnlineSoftmax { peak, total: e.b.constant(self.ty, 0) }
    }

    /// The weight or the logit of a key that does not exist.
    pub fn no_weight(&self, e: &mut Emitter) -> Value {
        let nothing = self.empty_softmax(e);
        if self.attention.softmax.is_some() { nothing.peak } else { nothing.total }
    }

    pub fn is_of_softmax(&self, node: Node) -> bool {
        self.attention.softmax.is_some_and(|softmax| node == softmax.peak || node == softmax.total)
    }

    /// Makes a row's maximum and sum known, and stores those that later stages need. Gives the factor for its sums.
    pub fn finish_row(&self, e: &mut Emitter, row: &Point, state: OnlineSoftmax, is_writer: Value) -> Value {
        let one = e.b.float(self.ty, 1.0);
        let Some(softmax) = self.attention.softmax else { return one };
        e.remember(softmax.peak, row, state.peak);
        e.remember(softmax.total, row, state.total);
        let outputs: Vec<_> = e.stage.writes.iter().copied().filter(|write| self.is_of_softmax(write.0)).collect();
        e.when(is_writer & self.origin[1].equals(0), |e| e.write(&outputs, std::slice::from_ref(row)));
        // A sum over no keys is zero.
        e.select(self.keys.1.equals(0), one, one / state.total)
    }

    /// Takes the sums for one element or one vector of a row, from this column of the tile on.
    pub fn finish_run(&self, e: &mut Emitter, row: &Point, column: Value, sums: &[Value], scale: Value) {
        let outputs: Vec<_> = e.stage.writes.iter().copied().filter(|write| !self.is_of_softmax(write.0)).collect();
        let (axes, flat) = (self.attention.footprint.axes(&self.attention.columns), e.eval(self.origin[1] + column));
        let points: Vec<Point> = e.neighbours(&axes, flat, sums.len() as u32).iter().map(|at| row.and(at)).collect();
        for (point, &sum) in points.iter().zip(sums) {
            e.remember(self.attention.matmul, point, sum * scale);
        }
        e.write(&outputs, &points);
    }

    pub fn finish(self, e: &mut Emitter, size: GroupSize, schedule: impl Schedule + 'static) -> Variant {
        let Attention { batch, rows, columns, depth, .. } = self.attention;
        e.finish(size, schedule, [batch, rows, columns, depth])
    }

    /// For a kernel that has a [`Tile::prescan`].
    pub fn finish_with_prescan(self, e: &mut Emitter, size: GroupSize, schedule: impl Schedule + 'static) -> Variant {
        let (has_mask, variant) = (self.attention.mask.is_some(), self.finish(e, size, schedule));
        if has_mask {
            Variant { partials: vec![(Ty::U32, 1)], passes: 1, stores_elements: true, ..variant }
        } else {
            variant
        }
    }
}
