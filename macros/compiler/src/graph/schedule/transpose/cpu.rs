//! The CPU's tiled transpose. A tile's columns are turned into lines four at a time, in registers.

use kernova_schedules::transpose::SimdTranspose;

use super::{Tile, Transpose};
use crate::graph::schedule::emit::{Emitter, Lowering, Point, Span, Variant};
use crate::graph::tensor::Node;
use crate::ir::{GroupSize, Memory, Ty, Value};

const SIDE: u32 = SimdTranspose::SIDE;
/// One cache line more, so that the numbers of a column fall in different cache sets.
const PADDING: u32 = 16;
const PITCH: u32 = SIDE + PADDING;
const _: () = assert!(SimdTranspose::THIN * (SimdTranspose::THIN_WIDTH + PADDING) <= SIDE * PITCH);
const STRIP: u32 = 4;

type EachPlace<'f> = &'f dyn Fn(&mut Emitter, &Point, [Value; 2]);

pub(crate) fn lower(stage: &mut Lowering) {
    if let Some(transpose) = Transpose::of(stage) {
        stage.add(|e| emit(e, &transpose));
    }
}

fn emit(e: &mut Emitter, transpose: &Transpose) -> Variant {
    // A value waits in a tile as it was read, and then in a strip as it will be written.
    let arrays = |&node: &Node| (e.shared_for("tile", node, SIDE * PITCH), e.shared_for("strip", node, STRIP * SIDE));
    let (tiles, strips): (Vec<_>, Vec<_>) = transpose.nodes.iter().map(arrays).unzip();
    let sizes = transpose.axes.each_ref().map(|axis| e.count(axis));
    let (shape, is_thin) = ([e.tuning.width, e.b.u32(SIDE)], e.eval(sizes[1].below(SimdTranspose::THIN)));
    let [down, across] = [0, 1].map(|side| e.div_ceil(sizes[side], shape[side]));
    let (batches, pitch) = (e.count(&transpose.batch.concat()), e.eval(shape[0] + PADDING));
    // For each place in a thin tile's output, its column and where it waits.
    let tables =
        ["columns", "sources"].map(|name| e.shared(name, Ty::U32, SimdTranspose::THIN * SimdTranspose::THIN_WIDTH));
    let (places, zero) = (e.select(is_thin, shape[0].at_most(sizes[0]) * sizes[1], 0), e.b.u32(0));
    let fill_tables = |e: &mut Emitter, place| {
        let (column, line) = e.div_rem(place, sizes[1]);
        e.store(tables[0], place, column);
        e.store(tables[1], place, line * pitch + column);
    };
    e.cold(|e| e.each_of(places, fill_tables));
    e.each_item(batches * down * across, |e, number| {
        let tile = transpose.tile(e, number, shape, &tiles);
        tile.each(e, 0, (zero, tile.extent[1]), &transpose.nodes, &|e, point, [line, place]| {
            let index = e.eval(line * pitch + place);
            e.stash(&tiles, point, index);
        });
        e.b.barrier();
        e.if_else(is_thin, |e| tile.write_thin(e, tables), |e| tile.write(e, &strips));
        e.b.barrier();
    });
    transpose.finish(e, GroupSize::Subgroup, SimdTranspose)
}

impl Tile<'_> {
    /// The tile has whole lines of the output, which are short, so the lanes run on across their ends.
    fn write_thin(&self, e: &mut Emitter, [columns, sources]: [Memory; 2]) {
        e.each_of(self.extent[0] * self.extent[1], |e, place| {
            let (column, source) = (e.load(columns, place), e.load(sources, place));
            let line = self.at(e, &self.batch, 0, column);
            let point = line.and(&e.along(&self.axes[1], place - column * self.extent[1]));
            let flat = e.along(&self.axes[0], self.origin[0]).and(&e.along(&self.axes[1], place));
            e.alias(&self.axes.concat(), &point, flat);
            e.recall(self.arrays, &point, source);
            e.write(&e.stage.writes, &[point]);
        });
    }

    /// A lane reads back only the part of a strip that it has stored itself.
    fn write(&self, e: &mut Emitter, strips: &[(Node, Memory)]) {
        let (outputs, zero): (Vec<Node>, _) = (e.stage.writes.iter().map(|write| write.0).collect(), e.b.u32(0));
        e.each_chunk((zero, self.extent[0]), STRIP, |e, top, len| {
            let is_whole = e.eval(len.equals(STRIP));
            let singly = |e: &mut Emitter| e.up_to(len, 1, |e, line| self.transpose(e, strips, top, line, 1));
            e.if_else(is_whole, |e| self.transpose(e, strips, top, zero, STRIP), singly);
            let bottom = e.eval(top + len);
            self.each(e, 1, (top, bottom), &outputs, &|e, point, [line, place]| {
                let index = e.eval((line - top) * SIDE + place);
                e.recall(strips, point, index);
                e.write(&e.stage.writes, std::slice::from_ref(point));
            });
        });
    }

    /// Fills `count` lines of the strip that starts at the column `top`, from its line `first` on.
    fn transpose(&self, e: &mut Emitter, strips: &[(Node, Memory)], top: Value, first: Value, count: u32) {
        let column = e.eval(top + first);
        e.each_of(self.extent[1], |e, place| {
            let (from, to) = (e.eval(place * PITCH + column), e.eval(first * SIDE + place));
            for (&(_, tile), &(_, strip)) in self.arrays.iter().zip(strips) {
                for (line, value) in (0..).zip(e.load_run(tile, from, count)) {
                    e.store(strip, to + line * SIDE, value);
                }
            }
        });
    }

    /// Goes over some lines with the lanes along the axis `fast`. `body` gets a point, its line and its place in
    /// that, and computes `nodes`.
    fn each(&self, e: &mut Emitter, fast: usize, lines: Span, nodes: &[Node], body: EachPlace) {
        e.each(lines.0, lines.1, 1, |e, line| {
            let fixed = self.at(e, &self.batch, 1 - fast, line);
            e.hoist(nodes, &fixed);
            e.each_of(self.extent[fast], |e, place| {
                let point = self.at(e, &fixed, fast, place);
                body(e, &point, [line, place]);
            });
        });
    }
}
