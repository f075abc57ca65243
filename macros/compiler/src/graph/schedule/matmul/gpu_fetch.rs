//! How the threads of a GPU's group compute a slice of one factor of a matmul, which fuses its producers. For a convolution
//! that is im2col. Neighbouring threads go along whichever way the factor's memory runs.

use kernova_schedules::GPU_GROUP;

use super::tile::Tile;
use crate::graph::schedule::emit::Emitter;
use crate::ir::Value;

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
    /// For a slice that is `len` long and `deep` deep. `position` says which row or column of it each place holds.
    pub fn new(
        e: &mut Emitter,
        tile: &Tile,
        side: usize,
        [len, deep, width]: [u32; 3],
        position: impl Fn(&mut Emitter, Value) -> Value,
    ) -> Fetcher {
        let (along_depth, count) = (tile.sides.factors[side].along_depth, (len * deep / GPU_GROUP / width).max(1));
        // If there are more threads than numbers, several fetch each.
        let thread = if len * deep < GPU_GROUP * width { e.eval(e.lane % (len * deep / width)) } else { e.lane };
        let run = if along_depth { deep / width } else { (GPU_GROUP / deep).min(len / width) };
        let slow = e.eval(thread / run);
        let fast = e.eval(thread % run * width);
        let (first, depth) = if along_depth { (slow, fast) } else { (fast, slow) };
        let accesses = (0..count).map(|number| {
            let place = e.eval(first + number * len / count);
            let position = position(e, place);
            let flat = e.eval(tile.origin[side] + position);
            // The loop over the depth finds these divisions made.
            e.point(&tile.sides.axes(side)[0], flat);
            Fetch { place, flat, is_inside: e.eval(position.below(tile.extent[side])) }
        });
        Fetcher { side, width, depth, accesses: accesses.collect() }
    }

    /// The numbers of each access, in the slice that starts this far into the tile's depth. What lies
    /// outside the matmul is zero.
    pub fn fetch(&self, e: &mut Emitter, tile: &Tile, start: Value) -> Vec<Vec<Value>> {
        let (factor, axes, zero) =
            (&tile.sides.factors[self.side], tile.sides.axes(self.side), e.b.constant(tile.ty, 0));
        let (offset, len) = (e.eval(start + self.depth), e.eval(tile.depth.1 - tile.depth.0));
        let (depth, is_shallow) = (e.eval(tile.depth.0 + offset), e.eval(offset.below(len)));
        e.point(&axes[1], depth);
        let (fast, slow) = if factor.along_depth { (1, 0) } else { (0, 1) };
        let each = self.accesses.iter().map(|access| {
            let (flat, exists) = ([access.flat, depth], e.eval(access.is_inside & is_shallow));
            let numbers: Vec<_> = (0..self.width).map(|_| e.b.declare("fetched", zero)).collect();
            e.when(exists, |e| {
                let line = tile.batch.and(&e.point(&axes[slow], flat[slow]));
                for (point, &number) in e.neighbours(&axes[fast], flat[fast], self.width).iter().zip(&numbers) {
                    let value = e.value(factor.node, &line.and(point));
                    e.set(number, value);
                }
            });
            e.get_all(&numbers)
        });
        each.collect()
    }
}
