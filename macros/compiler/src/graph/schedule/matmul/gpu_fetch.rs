//! How the threads of a GPU's group compute a slice of one factor of a matmul, which fuses its producers. For a convolution
//! that is im2col. Neighbouring threads go along whichever way the factor's memory runs.

use kernova_schedules::GPU_GROUP;

use super::tile::Tile;
use crate::graph::schedule::emit::Emitter;
use crate::ir::{Binary, Value};

/// The depth of a slice.
pub(super) const SLICE: u32 = 8;

/// One thread's part of each slice. All of it lies at one depth, so that the divisions which find a
/// window's position are made once.
pub(super) struct Fetcher {
    side: usize,
    /// The neighbours that one access takes.
    width: u32,
    pub depth: Value,
    pub accesses: Vec<Fetch>,
}

pub(super) struct Fetch {
    /// Its place along the side of the slice.
    pub place: Value,
    /// Its row or column in the matmul, and whether there is one.
    flat: Value,
    is_inside: Value,
}

impl Fetcher {
    /// For a tile whose side is `len` long. `position` says which row or column of it each place holds.
    pub fn new(
        e: &mut Emitter,
        tile: &Tile,
        side: usize,
        [len, width]: [u32; 2],
        position: impl Fn(&mut Emitter, Value) -> Value,
    ) -> Fetcher {
        let (along_depth, thread, count) =
            (tile.sides.factors[side].along_depth, e.lane(), len * SLICE / GPU_GROUP / width);
        let run = if along_depth { SLICE / width } else { GPU_GROUP / SLICE };
        let (slow, fast) = (e.with(Binary::Div, thread, run), e.with(Binary::Rem, thread, run));
        let fast = e.with(Binary::Mul, fast, width);
        let (first, depth) = if along_depth { (slow, fast) } else { (fast, slow) };
        let accesses = (0..count).map(|number| {
            let place = e.with(Binary::Add, first, number * len / count);
            let position = position(e, place);
            let flat = e.b.add(tile.origin[side], position);
            // The loop over the depth finds these divisions made.
            e.point(&tile.axes(side)[0], flat);
            Fetch { place, flat, is_inside: e.below(position, tile.extent[side]) }
        });
        Fetcher { side, width, depth, accesses: accesses.collect() }
    }

    /// The numbers of each access, in the slice that starts this far into the tile's depth. What lies
    /// outside the matmul is zero.
    pub fn fetch(&self, e: &mut Emitter, tile: &Tile, start: Value) -> Vec<Vec<Value>> {
        let (factor, axes, zero) = (&tile.sides.factors[self.side], tile.axes(self.side), e.b.constant(tile.ty, 0));
        let (offset, len) = (e.b.add(start, self.depth), e.b.sub(tile.depth.1, tile.depth.0));
        let (depth, is_shallow) = (e.b.add(tile.depth.0, offset), e.below(offset, len));
        e.point(&axes[1], depth);
        let (fast, slow) = if factor.along_depth { (1, 0) } else { (0, 1) };
        let each = self.accesses.iter().map(|access| {
            let (flat, exists) = ([access.flat, depth], e.b.binary(Binary::And, access.is_inside, is_shallow));
            let numbers: Vec<_> = (0..self.width).map(|_| e.b.declare("fetched", zero)).collect();
            e.when(exists, |e| {
                let line = tile.batch.and(&e.point(&axes[slow], flat[slow]));
                for (point, &number) in e.neighbours(&axes[fast], flat[fast], self.width).iter().zip(&numbers) {
                    let value = e.value(factor.node, &line.and(point));
                    e.b.set(number, value);
                }
            });
            numbers.into_iter().map(|number| e.b.get(number)).collect()
        });
        each.collect()
    }
}
