//! Gives types storage in locals and in shared memory, where each number of a type has a flat array of its own.

use quote::quote;

use super::val::{Leaf, Storage, Val};
use super::{Flow, Lowering};
use crate::front::types::{Con, Type};
use crate::ir::{MemoryInfo, Size, Space, Stmt};
use crate::scalar::Prim;

/// Numbers in an array that each thread has a copy of.
const MAX_LOCAL_LEN: u32 = 16_384;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Thread,
    Group,
}

impl Lowering<'_> {
    /// A thread's own place for a value of a concrete type.
    pub(super) fn allocate(&mut self, ty: &Type, name: &str) -> Flow<Val> {
        self.allocate_in(Home::Thread, ty, name, &[])
    }

    /// `arrays` are the lengths of the arrays around this part.
    pub(super) fn allocate_in(&mut self, home: Home, ty: &Type, name: &str, arrays: &[Size]) -> Flow<Val> {
        let in_memory = home == Home::Group || !arrays.is_empty();
        Ok(match ty.con {
            Con::Prim(prim) if in_memory => Val::Scalar(prim, self.column(home, prim, false, name, arrays)?),
            Con::Prim(prim) => {
                let zero = self.builder.constant(prim.ty(), 0);
                Val::Scalar(prim, Leaf::Variable(self.builder.declare(name, zero)))
            }
            Con::Atomic => match ty.args[0].prim() {
                Some(prim) if prim.can_be_atomic() && home == Home::Group => {
                    Val::Atomic(prim, self.column(home, prim, true, name, arrays)?)
                }
                _ => {
                    return self.invalid("an `Atomic` holds a number of 32 or 64 bits in a buffer or in shared memory");
                }
            },
            Con::Fragment if home == Home::Group => {
                return self
                    .unsupported("shared memory cannot hold a `Fragment`; `store` its numbers in an array there");
            }
            Con::Array => {
                let size = self.size(&ty.args[1])?;
                let first = self.allocate_in(home, &ty.args[0], name, &[arrays, &[size]].concat())?;
                self.array_of(first, size, Storage::Live)
            }
            Con::Tuple | Con::Adt(_) | Con::Glam(_) | Con::Range(_) | Con::Option | Con::Result | Con::Fragment => {
                let (con, parts) = (self.con(ty), self.parts(ty)?);
                let parts =
                    parts.iter().map(|(part, ty)| self.allocate_in(home, ty, &format!("{name}_{part}"), arrays));
                Val::Group(con, parts.collect::<Flow<_>>()?)
            }
            _ if in_memory => return self.only_numbers(),
            _ => self.slot_holding(Val::Absent, name),
        })
    }

    fn only_numbers<T>(&self) -> Flow<T> {
        self.unsupported("an array in a kernel cannot hold references, closures or iterators; use indices")
    }

    /// The name and type of each member of a [`Val::Group`].
    pub(super) fn parts(&self, ty: &Type) -> Flow<Vec<(String, Type)>> {
        if let Some((tag, unit)) = self.units.adt(ty)?.and_then(|unit| Some((unit.adt().tag?, unit))) {
            let variants = unit.adt().variants.iter().enumerate().map(|(position, variant)| {
                let fields = self.units.variant_fields(ty, position)?.into_iter().map(|field| field.1);
                Ok((variant.name.to_lowercase(), Con::Tuple.of(fields.collect::<Vec<_>>())))
            });
            return [Ok(("tag".to_owned(), tag.into()))].into_iter().chain(variants).collect();
        }
        if ty.con == Con::Fragment {
            return Ok(vec![("share".to_owned(), Prim::F32.into()), ("type".to_owned(), ty.args[0].clone())]);
        } else if !matches!(ty.con, Con::Option | Con::Result) {
            return Ok(self.units.fields(ty)?);
        }
        let types = [Prim::Bool.into()].into_iter().chain(ty.args.iter().cloned());
        Ok(["present", "value", "error"].map(str::to_owned).into_iter().zip(types).collect())
    }

    /// A thread's own array, with the shape of `model`.
    pub(super) fn local_like(&mut self, model: &Val, name: &str, arrays: &[Size]) -> Flow<Val> {
        Ok(match model {
            Val::Scalar(prim, _) => Val::Scalar(*prim, self.column(Home::Thread, *prim, false, name, arrays)?),
            Val::Group(con, fields) => {
                Val::Group(*con, fields.iter().map(|field| self.local_like(field, name, arrays)).collect::<Flow<_>>()?)
            }
            Val::Array(array) => {
                let Some(size) = array.size else { return self.invalid("a slice cannot be moved") };
                let first = self.local_like(&array.first, name, &[arrays, &[size]].concat())?;
                self.array_of(first, size, Storage::Live)
            }
            _ => return self.only_numbers(),
        })
    }

    fn column(&mut self, home: Home, prim: Prim, atomic: bool, name: &str, arrays: &[Size]) -> Flow<Leaf> {
        let (len, strides) = self.strides(arrays)?;
        let limit = if home == Home::Thread { MAX_LOCAL_LEN } else { u32::MAX };
        if matches!(len, Size::Literal(len) if len > limit) {
            return self.unsupported(format!(
                "each thread's own array may hold at most {limit} numbers; use a tensor or shared memory"
            ));
        }
        // No language has empty arrays.
        let private = self.private.clone();
        let len = self.combine(
            [len, Size::Literal(limit)],
            |len, _| len.max(1),
            |len, limit| quote!(#private::constant::allocated(#len, #limit)),
        )?;
        let space = if home == Home::Thread { Space::Local { len } } else { Space::Shared { len } };
        let memory =
            self.builder.memory(MemoryInfo { name: name.to_owned(), space, format: Some(prim.format()), atomic });
        if home == Home::Group {
            // For `passes::zero_shared`.
            self.builder.push(Stmt::DeclareArray(memory));
            self.shared.insert(memory, self.builder.span);
        }
        Ok(self.first_cell(memory, strides))
    }

    /// The value that fills the payload of a variant that is not there.
    pub(super) fn filler(&mut self, ty: &Type) -> Flow<Val> {
        Ok(match ty.con {
            Con::Prim(prim) => Val::number(prim, self.builder.constant(prim.ty(), 0)),
            Con::Array => self.allocate(ty, "unused")?.stored(Storage::Fresh),
            Con::Tuple | Con::Adt(_) | Con::Glam(_) | Con::Range(_) | Con::Option | Con::Result | Con::Fragment => {
                Val::Group(self.con(ty), self.parts(ty)?.iter().map(|part| self.filler(&part.1)).collect::<Flow<_>>()?)
            }
            _ => Val::Absent,
        })
    }
}
