//! Gives types storage. Locals and shared memory have one flat array for each number of a type;
//! buffers have the layout that `repr(C)` gives their elements on the host.

use quote::quote;

use super::val::{Array, Leaf, Storage, Val};
use super::{Flow, Lowering};
use crate::front::types::{Con, Type};
use crate::front::units::Name;
use crate::ir::{Access, Format, Memory, MemoryInfo, Size, Space, Stmt};
use crate::scalar::Prim;

/// Numbers in an array that each thread has a copy of.
const MAX_LOCAL_LEN: u32 = 16_384;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Thread,
    Group,
}

/// How a buffer's offsets are counted.
#[derive(Clone, Copy)]
struct Packing {
    memory: Memory,
    /// In numbers, since all have one type, and not in bytes.
    uniform: bool,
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
            Con::Array => {
                let size = self.size(&ty.args[1])?;
                let first = self.allocate_in(home, &ty.args[0], name, &[arrays, &[size]].concat())?;
                self.array_of(first, size, Storage::Live)
            }
            Con::Tuple | Con::Struct(_) | Con::Range(_) | Con::Option | Con::Result => {
                let parts = self.parts(ty)?;
                let parts =
                    parts.iter().map(|(part, ty)| self.allocate_in(home, ty, &format!("{name}_{part}"), arrays));
                Val::Group(ty.con, parts.collect::<Flow<_>>()?)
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
        if !matches!(ty.con, Con::Option | Con::Result) {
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
            Con::Tuple | Con::Struct(_) | Con::Range(_) | Con::Option | Con::Result => {
                Val::Group(ty.con, self.parts(ty)?.iter().map(|part| self.filler(&part.1)).collect::<Flow<_>>()?)
            }
            _ => Val::Absent,
        })
    }

    /// Adds a buffer, and gives all of its elements, as many as `len` gives.
    pub(super) fn buffer(&mut self, name: &str, element: &Type, writable: bool, len: crate::ir::Value) -> Flow<Array> {
        let mut inner = element;
        while inner.con == Con::Array {
            inner = &inner.args[0];
        }
        let atomic = inner.con == Con::Atomic;
        let mut formats = Vec::new();
        let padded = self.formats(if atomic { &inner.args[0] } else { element }, &mut formats)?;
        let format = formats.first().copied().filter(|first| !padded && formats.iter().all(|format| format == first));
        if format.is_none() && formats.iter().any(|format| format.size().is_none()) {
            return self.unsupported("a struct in a tensor cannot mix a type parameter with other types");
        }
        let space = Space::Buffer { writable: writable || atomic, aligned: false };
        let memory = self.builder.memory(MemoryInfo { name: name.to_owned(), space, format, atomic });
        let packing = Packing { memory, uniform: format.is_some() };
        let stride = self.measure(element, packing)?.0;
        let first = self.laid_out(element, packing, Size::Literal(0), &[stride])?;
        let storage = if writable || atomic { Storage::Live } else { Storage::Frozen };
        Ok(Array { len, size: None, first: first.stored(storage), storage })
    }

    /// Collects the format of each number of an element. Says whether an alignment was asked for.
    fn formats(&mut self, ty: &Type, formats: &mut Vec<Format>) -> Flow<bool> {
        match ty.con {
            Con::Prim(prim) if !matches!(prim, Prim::Usize | Prim::Isize) => formats.push(prim.buffer_format()),
            Con::Array => return self.formats(&ty.args[0], formats),
            Con::Struct(_) => {
                let padded = self.alignment(ty)? > 1;
                let fields = self.units.fields(ty)?;
                return fields.iter().try_fold(padded, |padded, field| Ok(self.formats(&field.1, formats)? || padded));
            }
            _ => {
                return self.unsupported(
                    "a tensor holds `bool`, floats or integers of 8 to 64 bits other than `usize` and `isize`, \
                     or arrays and `#[kernel]` structs of these",
                );
            }
        }
        Ok(false)
    }

    /// The alignment that a struct asks for with `repr(align)`.
    fn alignment(&self, ty: &Type) -> Flow<u32> {
        let Con::Struct(item) = ty.con else { return Ok(1) };
        Ok(self.units.unit(&Name::Item(item))?.structure().map_or(1, |structure| structure.align))
    }

    /// The size and alignment of a type, and the offset of each field.
    fn measure(&mut self, ty: &Type, packing: Packing) -> Flow<(Size, u32, Vec<Size>)> {
        Ok(match ty.con {
            Con::Prim(prim) => (Size::Literal(unit(prim, packing)), unit(prim, packing), Vec::new()),
            Con::Atomic => self.measure(&ty.args[0], packing)?,
            Con::Array => {
                let ((element, align, _), len) = (self.measure(&ty.args[0], packing)?, self.size(&ty.args[1])?);
                (self.times(element, len)?, align, Vec::new())
            }
            _ => {
                let (mut end, mut align, mut offsets) = (Size::Literal(0), self.alignment(ty)?, Vec::new());
                for (_, field) in self.units.fields(ty)? {
                    let (size, own, _) = self.measure(&field, packing)?;
                    let offset = self.aligned(end, own)?;
                    offsets.push(offset);
                    (end, align) = (self.plus(offset, size)?, align.max(own));
                }
                (self.aligned(end, align)?, align, offsets)
            }
        })
    }

    fn plus(&mut self, a: Size, b: Size) -> Flow<Size> {
        self.combine([a, b], |a, b| a + b, |a, b| quote!(#a + #b))
    }

    fn aligned(&mut self, offset: Size, align: u32) -> Flow<Size> {
        self.combine([offset, Size::Literal(align)], u64::next_multiple_of, |a, b| quote!(#a.next_multiple_of(#b)))
    }

    /// The place of a part at `offset`, inside arrays with these strides, innermost first.
    fn laid_out(&mut self, ty: &Type, packing: Packing, offset: Size, strides: &[Size]) -> Flow<Val> {
        Ok(match ty.con {
            Con::Prim(prim) => {
                let mut in_numbers = |size| match unit(prim, packing) {
                    1 => Ok(size),
                    unit => self.combine([size, Size::Literal(unit)], |a, b| a / b, |a, b| quote!(#a / #b)),
                };
                let strides = strides.iter().map(|&stride| in_numbers(stride)).collect::<Flow<_>>()?;
                let offset = in_numbers(offset)?;
                let access =
                    Access { memory: packing.memory, format: prim.buffer_format(), index: self.builder.size(offset) };
                Val::Scalar(prim, Leaf::Cell(access, strides))
            }
            Con::Atomic => match self.laid_out(&ty.args[0], packing, offset, strides)? {
                Val::Scalar(prim, leaf) if prim.can_be_atomic() => Val::Atomic(prim, leaf),
                _ => return self.invalid("an `Atomic` holds a number of 32 or 64 bits"),
            },
            Con::Array => {
                let (stride, size) = (self.measure(&ty.args[0], packing)?.0, self.size(&ty.args[1])?);
                let first = self.laid_out(&ty.args[0], packing, offset, &[&[stride], strides].concat())?;
                self.array_of(first, size, Storage::Live)
            }
            con => {
                let mut fields = Vec::new();
                for ((_, field), own) in self.units.fields(ty)?.iter().zip(self.measure(ty, packing)?.2) {
                    let offset = self.plus(offset, own)?;
                    fields.push(self.laid_out(field, packing, offset, strides)?);
                }
                Val::Group(con, fields)
            }
        })
    }
}

fn unit(prim: Prim, packing: Packing) -> u32 {
    prim.format().size().filter(|_| !packing.uniform).unwrap_or(1)
}
