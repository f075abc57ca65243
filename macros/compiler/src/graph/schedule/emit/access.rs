//! Loads and stores of a stage's tensors. The launcher has checked their sizes, so only the ids of a
//! gather or a scatter need a check.

use super::{Emitter, Point};
use crate::graph::tensor::{Dim, Node, Op, Scattering, without};
use crate::ir::{self, AtomicOp, Binary, Ty, Value};
use crate::scalar::Prim;

impl Emitter<'_> {
    /// Says that `simpler` has the offset of `point` in any tensor that has these dimensions side by side.
    pub fn alias(&mut self, dims: &[Dim], point: &Point, simpler: Point) {
        self.aliases.push((dims.to_vec(), [point.clone(), simpler]));
    }

    fn axes_of(&self, slot: usize) -> Vec<Dim> {
        without(&self.plan.slots[slot].axes, self.unit.as_slice())
    }

    pub fn offset(&mut self, slot: usize, point: &Point) -> Value {
        let axes = self.axes_of(slot);
        let alias = self.aliases.iter().rfind(|(dims, [known, _])| {
            axes.windows(dims.len()).any(|run| run == dims) && dims.iter().all(|&dim| point.at(dim) == known.at(dim))
        });
        let point = alias.map_or_else(|| point.clone(), |(_, [_, simpler])| point.and(simpler));
        axes.iter().fold(self.b.u32(0), |offset, &dim| {
            let size = self.size(dim);
            self.eval(offset * size + point.at(dim))
        })
    }

    /// The last axis of a slot, if `point` is one of this thread's neighbours along it.
    fn vector_in(&self, slot: usize, point: &Point) -> Option<(Dim, Vec<Value>)> {
        let ((lane, positions), last) = (self.vector.as_ref()?, self.axes_of(slot).pop()?);
        let fits = self.graph.original(last) == self.graph.original(*lane) && positions.contains(&point.at(last));
        fits.then(|| (last, positions.clone()))
    }

    pub fn read(&mut self, node: Node, slot: usize, point: &Point) -> Value {
        let (memory, prim) = (self.buffer(slot), self.graph[node].prim);
        let unpack =
            |e: &mut Self, value: Value| if prim == Prim::Bool { e.eval(value.differs_from(0)) } else { value };
        let Some((last, positions)) = self.vector_in(slot, point) else {
            let offset = self.offset(slot, point);
            let value = self.load(memory, offset);
            return unpack(self, value);
        };
        let offset = self.offset(slot, &point.with(last, positions[0]));
        let values = self.load_run(memory, offset, positions.len() as u32);
        for (&position, value) in positions.iter().zip(values) {
            let value = unpack(self, value);
            self.remember(node, &point.with(last, position), value);
        }
        self.value(node, point)
    }

    /// Computes all of these outputs at each point before storing any, since one may overwrite an input.
    pub fn write(&mut self, outputs: &[(Node, usize)], points: &[Point]) {
        self.without_padding(points, |e| e.write_all(outputs, points));
    }

    fn write_all(&mut self, outputs: &[(Node, usize)], points: &[Point]) {
        let mut stores = Vec::new();
        for &(node, slot) in outputs {
            if let Op::Scatter(dim, how) = self.graph[node].op {
                return points.iter().for_each(|point| self.scatter(node, slot, dim, how, point));
            }
            let ty = self.plan.slots[slot].element.buffer_format().ty();
            let values = points.iter().map(|point| {
                let value = self.value(node, point);
                self.cast(value, ty)
            });
            stores.push((slot, values.collect::<Vec<Value>>()));
        }
        for (slot, values) in stores {
            let memory = self.buffer(slot);
            if self.vector_in(slot, &points[0]).is_some_and(|(last, positions)| {
                Some(last) == self.vector.as_ref().map(|own| own.0) && positions.len() == values.len()
            }) {
                let offset = self.offset(slot, &points[0]);
                self.store_run(memory, offset, &values);
                continue;
            }
            for (point, value) in points.iter().zip(values) {
                let offset = self.offset(slot, point);
                self.store(memory, offset, value);
            }
        }
    }

    /// Runs the stage's epilogue at a point, given the result of its scan or reduction there.
    pub fn write_result(&mut self, node: Node, point: &Point, result: Value) {
        self.remember(node, point, result);
        self.write(&self.stage.writes, std::slice::from_ref(point));
    }

    fn scatter(&mut self, node: Node, slot: usize, dim: Dim, how: Scattering, point: &Point) {
        let info = &self.graph[node];
        let (id, len) = (self.value(info.operands[1], point), self.size(dim));
        self.b.span = info.span;
        let is_inside = if how == Scattering::AddInside {
            self.eval(id.below(len))
        } else {
            self.b.check_bounds(id, len);
            self.b.bool(true)
        };
        self.when(is_inside, |e| {
            let mut value = e.value(info.operands[2], point);
            let (memory, index) = (e.buffer(slot), e.offset(slot, &point.with(dim, id)));
            if e.is_atomic {
                let value = e.cast(value, Ty::F32);
                e.b.atomic(AtomicOp::Update(Binary::Add, value), ir::Access { memory, format: ir::Format::F32, index });
                return;
            }
            value = e.cast(value, e.plan.slots[slot].element.buffer_format().ty());
            if how != Scattering::Replace {
                value = e.eval(memory.at(index) + value);
            }
            e.store(memory, index, value);
        });
    }
}
