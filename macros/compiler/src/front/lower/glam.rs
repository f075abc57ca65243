//! The values of glam's types: a vector or a quaternion is a group of numbers, and a matrix one of columns.

use super::val::Val;
use super::{Flow, Lowering, Stop};
use crate::front::library::{Family, glam};
use crate::front::types::{Con, Glam, Type};
use crate::front::units::Name;
use crate::ir::{Binary, Size};
use crate::scalar::Prim;

pub(super) fn kind_of(value: &Val) -> Option<Glam> {
    if let Val::Group(Con::Glam(kind), _) = value { Some(*kind) } else { None }
}

/// A number stands for each part. So does the last of a constant that was taken for a shorter vector, and is a number.
fn part(value: &Val, position: usize) -> Val {
    match value {
        Val::Group(_, parts) => parts[position.min(parts.len() - 1)].clone(),
        _ => value.clone(),
    }
}

impl Lowering<'_> {
    fn call_glam(&mut self, ty: &Type, name: &str, arguments: Vec<Val>) -> Flow<Val> {
        let Con::Glam(kind) = ty.con else { return self.invalid("expected one of glam's types") };
        self.call_function(&Name::Library(kind.family(), name.to_owned()), kind.generics(&ty.args), arguments)
    }

    pub(super) fn glam_constant(&mut self, ty: &Type, name: &str) -> Flow<Val> {
        self.call_glam(ty, name, Vec::new())
    }

    /// Applies `operation` to the parts at each position. Some operand is of one of glam's types.
    pub(super) fn each_part(
        &mut self,
        operands: &[Val],
        operation: &dyn Fn(&mut Self, Vec<Val>) -> Flow<Val>,
    ) -> Flow<Val> {
        let groups = operands
            .iter()
            .filter_map(|operand| if let Val::Group(con, parts) = operand { Some((*con, parts.len())) } else { None });
        let Some((con, len)) = groups.max_by_key(|group| group.1) else { return self.invalid("expected a vector") };
        let parts =
            (0..len).map(|position| operation(self, operands.iter().map(|operand| part(operand, position)).collect()));
        Ok(Val::Group(con, parts.collect::<Flow<_>>()?))
    }

    pub(super) fn glam_arithmetic(&mut self, op: Binary, left: Val, right: Val) -> Flow<Val> {
        let ty = self.type_in(&left);
        match (op, kind_of(&left), kind_of(&right)) {
            (Binary::Mul, Some(Glam::Matrix), Some(Glam::Vector)) => {
                self.call_glam(&ty, "_times_vector", vec![left.reference(), right])
            }
            (Binary::Mul, Some(Glam::Matrix), Some(_)) => {
                self.call_glam(&ty, "_times_matrix", vec![left.reference(), right.reference()])
            }
            (Binary::Mul, Some(Glam::Quat), Some(Glam::Vector)) => self.call_glam(&ty, "mul_vec3", vec![left, right]),
            (Binary::Mul, Some(Glam::Quat), Some(_)) => self.call_glam(&ty, "mul_quat", vec![left, right]),
            (Binary::Rem, ..) if [&ty, &self.type_in(&right)].contains(&&glam::of(Glam::Vector, Prim::F32, 4)) => {
                self.each_part(&[left, right], &|this, sides| this.library(Family::Support, "floored_remainder", sides))
            }
            _ => self.each_part(&[left, right], &|this, sides| this.arithmetic(op, sides[0].clone(), sides[1].clone())),
        }
    }

    /// The place of the part at an index.
    pub(super) fn component(&mut self, parts: &[Val], index: Val) -> Flow<Val> {
        let (index, len) = (self.position(index)?, self.builder.u32(parts.len() as u32));
        self.builder.check_bounds(index, len);
        match self.builder.body().constant(index) {
            Some(position) => parts.get(position as usize).cloned().ok_or(Stop::Diverged),
            None => self.merge(index, &parts.iter().collect::<Vec<_>>()),
        }
    }

    pub(super) fn swizzle(&self, vector: &Val, axes: &[usize]) -> Val {
        Val::Group(Con::Glam(Glam::Vector), axes.iter().map(|&axis| part(vector, axis)).collect())
    }

    pub(super) fn generate(&mut self, ty: &Type, part: &Val) -> Flow<Val> {
        let parts = (0..self.units.fields(ty)?.len() as u32).map(|position| {
            let position = Val::number(Prim::Usize, self.builder.u32(position));
            self.call(part.clone(), vec![position])
        });
        Ok(Val::Group(ty.con, parts.collect::<Flow<_>>()?))
    }

    /// A value of type `to` with the numbers of `value`, in their order.
    pub(super) fn regrouped(&mut self, value: Val, to: &Type) -> Flow<Val> {
        let mut numbers = Vec::new();
        self.flatten(value, &mut numbers)?;
        numbers.reverse();
        let built = self.take(to, &mut numbers)?;
        if numbers.is_empty() { Ok(built) } else { self.unsupported("a kernel cannot convert between these types") }
    }

    pub(super) fn flatten(&mut self, value: Val, numbers: &mut Vec<Val>) -> Flow<()> {
        match value {
            Val::Group(_, parts) => parts.into_iter().try_for_each(|part| self.flatten(part, numbers)),
            Val::Array(array) => {
                let Some(Size::Literal(len)) = array.size else {
                    return self.unsupported("write this array's length as a number");
                };
                (0..len).try_for_each(|index| {
                    let index = self.builder.u32(index);
                    let element = self.element(&array, index);
                    self.flatten(element, numbers)
                })
            }
            number => self.read(&number).map(|number| numbers.push(number)),
        }
    }

    /// Takes numbers from the end of the list.
    fn take(&mut self, ty: &Type, numbers: &mut Vec<Val>) -> Flow<Val> {
        match (ty.con, ty.args.get(1).map(|len| len.con)) {
            (Con::Prim(to), _) => {
                let Some(number) = numbers.pop() else {
                    return self.unsupported("a kernel cannot convert between these types");
                };
                self.scalar(number).and_then(|(from, value)| self.cast(value, from, to))
            }
            (Con::Array, len) => {
                let len = if let Some(Con::Number(len)) = len { len as usize } else { numbers.len() };
                let elements = (0..len).map(|_| self.take(&ty.args[0], numbers)).collect::<Flow<Vec<_>>>()?;
                self.array_from(&ty.args[0], &elements)
            }
            (con, _) => Ok(Val::Group(
                con,
                self.units.fields(ty)?.iter().map(|field| self.take(&field.1, numbers)).collect::<Flow<_>>()?,
            )),
        }
    }
}
