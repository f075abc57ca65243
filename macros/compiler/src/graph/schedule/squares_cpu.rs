//! The CPU's walk for [squares](super::squares). Their columns are turned into lines four at a time, in registers.

use super::emitter::Emitter;
use super::loops::Point;
use super::squares::Turning;
use crate::graph::tensor::Node;
use crate::ir::{Binary, Memory, Value};

const SIDE: u32 = 64;
/// One cache line more, so that the numbers of a column fall in different cache sets.
const PITCH: u32 = SIDE + 16;
const BAND: u32 = 4;

/// Where one value waits: as it was read, and a band of it as it will be written.
struct Room {
    node: Node,
    square: Memory,
    band: Memory,
}

struct Square<'a> {
    turning: &'a Turning,
    batch: Point,
    origin: [Value; 2],
    extent: [Value; 2],
}

pub(super) fn emit(e: &mut Emitter, turning: &Turning) {
    let rooms = turning.nodes.iter().map(|&node| {
        let ty = e.graph[node].prim.ty();
        Room { node, square: e.shared("square", ty, SIDE * PITCH), band: e.shared("band", ty, BAND * SIDE) }
    });
    let rooms: Vec<Room> = rooms.collect();
    let (sizes, side) = (turning.axes.each_ref().map(|axis| e.count(axis)), e.b.u32(SIDE));
    let count = sizes.iter().fold(e.count(&turning.batch.concat()), |count, &len| {
        let along = e.div_ceil(len, side);
        e.b.mul(count, along)
    });
    e.each_item(count, |e, number| {
        let (rest, origin, extent) = e.tile_at(number, sizes, [side, side]);
        let square = Square { turning, batch: e.point(&turning.batch, rest), origin, extent };
        square.read(e, &rooms);
        e.b.barrier();
        square.write(e, &rooms);
        e.b.barrier();
    });
}

impl Square<'_> {
    fn read(&self, e: &mut Emitter, rooms: &[Room]) {
        let lines = (e.b.u32(0), self.extent[1]);
        self.each(e, 0, lines, &self.turning.nodes, |e, point, [line, place]| {
            let index = e.scale_add(line, PITCH, place);
            for room in rooms {
                let value = e.value(room.node, point);
                e.store(room.square, index, value);
            }
        });
    }

    /// A lane reads back only the part of a band that it has stored itself.
    fn write(&self, e: &mut Emitter, rooms: &[Room]) {
        let (outputs, zero): (Vec<Node>, _) = (e.stage.writes.iter().map(|write| write.0).collect(), e.b.u32(0));
        let most = e.b.u32(BAND);
        e.each_stretch((zero, self.extent[0]), most, |e, top, len| {
            let is_whole = e.is(len, BAND);
            let singly = |e: &mut Emitter| e.up_to(len, 1, |e, line| self.turn(e, rooms, top, line, 1));
            e.if_else(is_whole, |e| self.turn(e, rooms, top, zero, BAND), singly);
            let bottom = e.b.add(top, len);
            self.each(e, 1, (top, bottom), &outputs, |e, point, [line, place]| {
                let own = e.b.sub(line, top);
                let index = e.scale_add(own, SIDE, place);
                for room in rooms {
                    let value = e.load(room.band, index);
                    e.remember(e.key(room.node, point), value);
                }
                e.write(&e.stage.writes, std::slice::from_ref(point));
            });
        });
    }

    /// Fills `count` lines of the band that starts at the column `top`, from its line `first` on.
    fn turn(&self, e: &mut Emitter, rooms: &[Room], top: Value, first: Value, count: u32) {
        let (zero, column) = (e.b.u32(0), e.b.add(top, first));
        e.each_lane(zero, self.extent[1], |e, place| {
            let (from, to) = (e.scale_add(place, PITCH, column), e.scale_add(first, SIDE, place));
            for room in rooms {
                for (line, value) in (0..).zip(e.load_run(room.square, from, count)) {
                    let index = e.with(Binary::Add, to, line * SIDE);
                    e.store(room.band, index, value);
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
        let (axes, slow, zero, one) = (&self.turning.axes, 1 - fast, e.b.u32(0), e.b.u32(1));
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
