//! An `NdSlice` is a group of its buffer, the size of each axis, the stride of each, and the place of its first element.

use super::val::Val;
use super::{Flow, Lowering};
use crate::front::types::{Con, Type};
use crate::ir::{Axis, Binary, Builtin, Compare, Ty, Value};
use crate::scalar::Prim;

impl Lowering<'_> {
    /// Adds the inputs that follow the length of a parameter's `elements`.
    pub(super) fn nd_slice(&mut self, name: &str, ty: &Type, elements: Val, writable: bool) -> Flow<Val> {
        let shape = Vec::from_iter(
            (0..self.rank(&ty.args[1])?).map(|axis| self.builder.input(&format!("{name}_shape{axis}"), Ty::U32)),
        );
        let strides =
            Vec::from_iter((0..shape.len()).map(|axis| self.builder.input(&format!("{name}_stride{axis}"), Ty::U32)));
        strides.last().into_iter().for_each(|&last| self.builder.expect_one(last));
        let first = self.builder.input(&format!("{name}_first"), Ty::U32);
        if writable && self.grid_shape.is_empty() {
            self.grid_shape = shape.clone();
        }
        Ok(Val::Group(
            Con::NdSlice,
            [elements]
                .into_iter()
                .chain(shape.into_iter().chain(strides).chain([first]).map(|size| Val::number(Prim::Usize, size)))
                .collect(),
        ))
    }

    fn rank(&self, rank: &Type) -> Flow<usize> {
        match rank.con {
            Con::Number(rank @ 0..=8) => Ok(rank as usize),
            _ => self.unsupported("write the rank of an `NdSlice` as a number, up to 8"),
        }
    }

    /// The place of an element, and whether the index is inside. With `checked`, that it is not is a fault.
    pub(super) fn nd_element(&mut self, parts: &[Val], index: Val, checked: bool) -> Flow<(Val, Value)> {
        let (index, elements) = (self.array(index)?, self.array(parts[0].clone())?);
        let (sizes, strides) = parts[1..].split_at(parts.len() / 2 - 1);
        let (mut flat, mut inside) = (self.position(parts[parts.len() - 1].clone())?, self.builder.bool(true));
        for (axis, (size, stride)) in sizes.iter().zip(strides).enumerate() {
            let axis = self.builder.u32(axis as u32);
            let position = self.element(&index, axis);
            let (position, size) = (self.position(position)?, self.position(size.clone())?);
            if checked {
                self.builder.check_bounds(position, size);
            }
            let stride = self.position(stride.clone())?;
            let (within, offset) =
                (self.builder.compare(Compare::Lt, position, size), self.builder.mul(position, stride));
            (flat, inside) = (self.builder.add(flat, offset), self.builder.binary(Binary::And, inside, within));
        }
        Ok((self.element(&elements, flat), inside))
    }

    pub(super) fn nd_method(&mut self, name: &str, arguments: &[Val]) -> Flow<Val> {
        let Val::Group(_, parts) = self.peel(arguments[0].clone())?.0 else {
            return self.invalid("expected an `NdSlice`");
        };
        match arguments.get(1) {
            None if name == "len" => Ok(Val::number(Prim::Usize, self.array(parts[0].clone())?.len)),
            None => self.array_from(&Prim::Usize.into(), &parts[1..parts.len() / 2]),
            Some(index) => {
                let (place, inside) = self.nd_element(&parts, index.clone(), false)?;
                let found = place.reference();
                Ok(if name.contains("unchecked") {
                    found
                } else {
                    Val::Group(Con::Option, vec![Val::number(Prim::Bool, inside), found])
                })
            }
        }
    }

    /// The last axis is along x. Those before the last two share z.
    pub(super) fn global_index(&mut self, rank: &Type) -> Flow<Val> {
        self.use_builtin("global_index", false);
        let rank = self.rank(rank)?;
        if self.index_rank.is_none_or(|highest| highest.1 < rank) {
            self.index_rank = Some((self.builder.span, rank));
        }
        if rank > 3 && self.grid_shape.len() != rank {
            return self.unsupported("an index of more than three axes needs a `&mut NdSlice` parameter with as many");
        }
        let axes = [Axis::X, Axis::Y, Axis::Z].into_iter().take(rank);
        let mut index: Vec<Value> = axes.map(|axis| self.builder.builtin(Builtin::GlobalId(axis))).collect();
        for axis in (1..rank.saturating_sub(2)).rev() {
            // A grid that the attribute gives may have threads though the shape is empty.
            let one = self.builder.u32(1);
            let (rest, size) = (index[index.len() - 1], self.builder.binary(Binary::Max, self.grid_shape[axis], one));
            index.splice(index.len() - 1.., [Binary::Rem, Binary::Div].map(|op| self.builder.binary(op, rest, size)));
        }
        self.array_from(
            &Prim::Usize.into(),
            &Vec::from_iter(index.into_iter().rev().map(|position| Val::number(Prim::Usize, position))),
        )
    }
}
