//! The CPU's tiled transpose. A tile's columns are turned into lines four at a time, in registers.

use kernova_schedules::transpose::SimdTranspose;

use super::Transpose;
use crate::graph::schedule::emit::{Emitter, Lowering, Point, Variant};
use crate::graph::tensor::Node;
use crate::ir::{Binary, GroupSize, Memory, Value};

const SIDE: u32 = SimdTranspose::SIDE;
/// One cache line more, so that the numbers of a column fall in different cache sets.
const PITCH: u32 = SIDE + 16;
const STRIP: u32 = 4;

/// Where one value waits: as it was read, and a strip of it as it will be written.
struct Room {
    node: Node,
    tile: Memory,
    strip: Memory,
}

struct Tile<'a> {
    transpose: &'a Transpose,
    batch: Point,
    origin: [Value; 2],
    extent: [Value; 2],
}

pub(crate) fn lower(stage: &mut Lowering) {
    if let Some(transpose) = Transpose::of(stage) {
        stage.add(|e| emit(e, &transpose));
    }
}

fn emit(e: &mut Emitter, transpose: &Transpose) -> Variant {
    let rooms = transpose.nodes.iter().map(|&node| {
        let ty = e.graph[node].prim.ty();
        Room { node, tile: e.shared("tile", ty, SIDE * PITCH), strip: e.shared("strip", ty, STRIP * SIDE) }
    });
    let rooms: Vec<Room> = rooms.collect();
    let (sizes, side) = (transpose.axes.each_ref().map(|axis| e.count(axis)), e.b.u32(SIDE));
    let count = sizes.iter().fold(e.count(&transpose.batch.concat()), |count, &len| {
        let along = e.div_ceil(len, side);
        e.b.mul(count, along)
    });
    e.each_item(count, |e, number| {
        let (rest, origin, extent) = e.tile_at(number, sizes, [side, side]);
        let tile = Tile { transpose, batch: e.point(&transpose.batch, rest), origin, extent };
        tile.read(e, &rooms);
        e.b.barrier();
        tile.write(e, &rooms);
        e.b.barrier();
    });
    transpose.finish(e, GroupSize::Subgroup, SimdTranspose)
}

impl Tile<'_> {
    fn read(&self, e: &mut Emitter, rooms: &[Room]) {
        let lines = (e.b.u32(0), self.extent[1]);
        self.each(e, 0, lines, &self.transpose.nodes, |e, point, [line, place]| {
            let index = e.scale_add(line, PITCH, place);
            for room in rooms {
                let value = e.value(room.node, point);
                e.store(room.tile, index, value);
            }
        });
    }

    /// A lane reads back only the part of a strip that it has stored itself.
    fn write(&self, e: &mut Emitter, rooms: &[Room]) {
        let (outputs, zero): (Vec<Node>, _) = (e.stage.writes.iter().map(|write| write.0).collect(), e.b.u32(0));
        let most = e.b.u32(STRIP);
        e.each_chunk((zero, self.extent[0]), most, |e, top, len| {
            let is_whole = e.is(len, STRIP);
            let singly = |e: &mut Emitter| e.up_to(len, 1, |e, line| self.turn(e, rooms, top, line, 1));
            e.if_else(is_whole, |e| self.turn(e, rooms, top, zero, STRIP), singly);
            let bottom = e.b.add(top, len);
            self.each(e, 1, (top, bottom), &outputs, |e, point, [line, place]| {
                let own = e.b.sub(line, top);
                let index = e.scale_add(own, SIDE, place);
                for room in rooms {
                    let value = e.load(room.strip, index);
                    e.remember(e.key(room.node, point), value);
                }
                e.write(&e.stage.writes, std::slice::from_ref(point));
            });
        });
    }

    /// Fills `count` lines of the strip that starts at the column `top`, from its line `first` on.
    fn turn(&self, e: &mut Emitter, rooms: &[Room], top: Value, first: Value, count: u32) {
        let (zero, column) = (e.b.u32(0), e.b.add(top, first));
        e.each_lane(zero, self.extent[1], |e, place| {
            let (from, to) = (e.scale_add(place, PITCH, column), e.scale_add(first, SIDE, place));
            for room in rooms {
                for (line, value) in (0..).zip(e.load_run(room.tile, from, count)) {
                    let index = e.with(Binary::Add, to, line * SIDE);
                    e.store(room.strip, index, value);
                }
            }
        });
    }

    /// Goes over some lines with the lanes along the axis `fast`. `body` gets a point, its line and its place in
    /// that, and computes `nodes`.
    fn each(
        &self,
        e: &mut Emitter,
        fast: usize,
        lines: (Value, Value),
        nodes: &[Node],
        body: impl FnOnce(&mut Emitter, &Point, [Value; 2]),
    ) {
        let (axes, slow, zero, one) = (&self.transpose.axes, 1 - fast, e.b.u32(0), e.b.u32(1));
        e.each(lines.0, lines.1, one, |e, line| {
            let position = e.b.add(self.origin[slow], line);
            let fixed = self.batch.and(&e.along(&axes[slow], position));
            e.hoist(nodes, &fixed);
            e.each_lane(zero, self.extent[fast], |e, place| {
                let position = e.b.add(self.origin[fast], place);
                let point = fixed.and(&e.along(&axes[fast], position));
                body(e, &point, [line, place]);
            });
        });
    }
}
