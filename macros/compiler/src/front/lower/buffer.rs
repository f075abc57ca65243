//! Lays the elements of a buffer out as `repr(C)` does on the host.
//!
//! The variants of an enum share their bytes. C compilers assume that numbers of different types do not, unless one is
//! a byte, so the fields of variants are kept as words and bytes.

use quote::quote;

use super::val::{Array, Leaf, Storage, Val};
use super::{Flow, Lowering};
use crate::front::library::glam;
use crate::front::types::{Con, Type};
use crate::ir::{Access, Format, Memory, MemoryInfo, Size, Space, Value};
use crate::scalar::Prim;

/// How a buffer's offsets are counted.
#[derive(Clone, Copy)]
struct Packing {
    memory: Memory,
    /// The bytes in one step: those of a number if all have one format, and otherwise one.
    step: u32,
    /// This part is inside a variant.
    is_shared: bool,
}

/// In the steps of a [`Packing`].
struct Measure {
    size: Size,
    align: u32,
    /// Those of the fields of each variant.
    offsets: Vec<Vec<Size>>,
}

fn format(prim: Prim, is_shared: bool) -> Format {
    match prim.buffer_format().size() {
        Some(4..) if is_shared => Format::U32,
        Some(_) if is_shared => Format::U8,
        _ => prim.buffer_format(),
    }
}

impl Packing {
    fn steps(self, format: Format) -> u32 {
        format.size().map_or(1, |size| size / self.step)
    }
}

impl Lowering<'_> {
    /// Adds a buffer, and gives all of its elements, as many as `len` gives.
    pub(super) fn buffer(&mut self, name: &str, element: &Type, writable: bool, len: Value) -> Flow<Array> {
        let mut inner = element;
        while inner.con == Con::Array {
            inner = &inner.args[0];
        }
        let (atomic, mut formats) = (inner.con == Con::Atomic, Vec::new());
        let is_aligned = self.formats(if atomic { &inner.args[0] } else { element }, false, &mut formats)?;
        let format = formats.first().copied().filter(|first| formats.iter().all(|format| format == first));
        if (format.is_none() || is_aligned) && formats.iter().any(|format| format.size().is_none()) {
            return self.unsupported("a struct in a tensor cannot mix a type parameter with other types");
        }
        let space = Space::Buffer { writable: writable || atomic, aligned: false };
        let memory = self.builder.memory(MemoryInfo { name: name.to_owned(), space, format, atomic });
        let packing = Packing { memory, step: format.and_then(Format::size).unwrap_or(1), is_shared: false };
        let stride = self.measure(element, packing)?.size;
        let first = self.laid_out(element, packing, Size::Literal(0), &[stride])?;
        let storage = if writable || atomic { Storage::Live } else { Storage::Frozen };
        Ok(Array { len, size: None, first: first.stored(storage), storage })
    }

    /// Collects the format of each number of an element. Says whether an alignment was asked for.
    fn formats(&mut self, ty: &Type, is_shared: bool, formats: &mut Vec<Format>) -> Flow<bool> {
        match ty.con {
            Con::Prim(prim) if !matches!(prim, Prim::Usize | Prim::Isize) => formats.push(format(prim, is_shared)),
            Con::Array => return self.formats(&ty.args[0], is_shared, formats),
            Con::Tuple if ty.args.is_empty() => {}
            Con::Adt(_) | Con::Glam(_) => {
                let (tag, variants) = self.variants(ty)?;
                formats.extend(tag.map(|tag| format(tag, is_shared)));
                let is_shared = is_shared || tag.is_some();
                let each = variants.iter().flatten().map(|field| self.formats(field, is_shared, formats));
                return Ok(each.collect::<Flow<Vec<_>>>()?.contains(&true) || self.alignment(ty)? > 1);
            }
            _ => {
                return self.unsupported(
                    "a tensor holds `bool`, floats or integers of 8 to 64 bits other than `usize` and `isize`, \
                     or arrays and `#[kernel]` structs and enums of these",
                );
            }
        }
        Ok(false)
    }

    /// The tag of an enum, and the types of the fields of each variant. Any other type is its own only variant.
    fn variants(&self, ty: &Type) -> Flow<(Option<Prim>, Vec<Vec<Type>>)> {
        let (tag, parts) =
            (self.units.adt(ty)?.and_then(|unit| unit.adt().tag), self.parts(ty)?.into_iter().map(|part| part.1));
        Ok((tag, if tag.is_some() { parts.skip(1).map(|fields| fields.args).collect() } else { vec![parts.collect()] }))
    }

    /// The bytes to which a type asks to be aligned.
    fn alignment(&self, ty: &Type) -> Flow<u32> {
        Ok(self.units.adt(ty)?.map_or_else(|| glam::alignment(ty), |unit| unit.adt().align))
    }

    fn measure(&mut self, ty: &Type, packing: Packing) -> Flow<Measure> {
        let plain = |size, align| Measure { size, align, offsets: Vec::new() };
        Ok(match ty.con {
            Con::Prim(prim) => {
                plain(Size::Literal(packing.steps(prim.buffer_format())), packing.steps(prim.buffer_format()))
            }
            Con::Atomic => self.measure(&ty.args[0], packing)?,
            Con::Array => {
                let (element, len) = (self.measure(&ty.args[0], packing)?, self.size(&ty.args[1])?);
                plain(self.times(element.size, len)?, element.align)
            }
            _ => {
                let (tag, variants) = self.variants(ty)?;
                let measured =
                    variants.iter().map(|fields| fields.iter().map(|field| self.measure(field, packing)).collect());
                let variants: Vec<Vec<Measure>> = measured.collect::<Flow<_>>()?;
                let (widest, tag) = (
                    variants.iter().flatten().map(|field| field.align).max().unwrap_or(1),
                    tag.map_or(0, |tag| packing.steps(tag.format())),
                );
                let is_c = self.units.adt(ty)?.is_some_and(|unit| unit.adt().is_c);
                let start = Size::Literal(if is_c { tag.next_multiple_of(widest) } else { tag });
                let mut whole = plain(start, widest.max(tag).max(self.alignment(ty)? / packing.step));
                for fields in variants {
                    let (mut end, mut offsets) = (start, Vec::new());
                    for field in fields {
                        offsets.push(self.aligned(end, field.align)?);
                        end = self.plus(offsets[offsets.len() - 1], field.size)?;
                    }
                    whole.size = if whole.size == start { end } else { self.larger(whole.size, end)? };
                    whole.offsets.push(offsets);
                }
                Measure { size: self.aligned(whole.size, whole.align)?, ..whole }
            }
        })
    }

    fn plus(&mut self, a: Size, b: Size) -> Flow<Size> {
        self.combine([a, b], |a, b| a + b, |a, b| quote!(#a + #b))
    }

    fn larger(&mut self, a: Size, b: Size) -> Flow<Size> {
        self.combine([a, b], u64::max, |a, b| quote!(#a + #b.saturating_sub(#a)))
    }

    fn aligned(&mut self, offset: Size, align: u32) -> Flow<Size> {
        self.combine([offset, Size::Literal(align)], u64::next_multiple_of, |a, b| quote!(#a.next_multiple_of(#b)))
    }

    /// The place of a part at `offset`, inside arrays with these strides, innermost first.
    fn laid_out(&mut self, ty: &Type, packing: Packing, offset: Size, strides: &[Size]) -> Flow<Val> {
        Ok(match ty.con {
            Con::Prim(prim) => {
                let format = format(prim, packing.is_shared);
                let mut in_numbers = |size| match packing.steps(format) {
                    1 => Ok(size),
                    steps => self.combine([size, Size::Literal(steps)], |a, b| a / b, |a, b| quote!(#a / #b)),
                };
                let strides = strides.iter().map(|&stride| in_numbers(stride)).collect::<Flow<_>>()?;
                let offset = in_numbers(offset)?;
                Val::Scalar(
                    prim,
                    Leaf::Cell(Access { memory: packing.memory, format, index: self.builder.size(offset) }, strides),
                )
            }
            Con::Atomic => match self.laid_out(&ty.args[0], packing, offset, strides)? {
                Val::Scalar(prim, leaf) if prim.can_be_atomic() => Val::Atomic(prim, leaf),
                _ => return self.invalid("an `Atomic` holds a number of 32 or 64 bits"),
            },
            Con::Array => {
                let (stride, size) = (self.measure(&ty.args[0], packing)?.size, self.size(&ty.args[1])?);
                let first = self.laid_out(&ty.args[0], packing, offset, &[&[stride], strides].concat())?;
                self.array_of(first, size, Storage::Live)
            }
            _ => {
                let ((tag, variants), mut parts) = (self.variants(ty)?, Vec::new());
                parts.extend(tag.map(|tag| self.laid_out(&tag.into(), packing, offset, strides)).transpose()?);
                let inner = Packing { is_shared: packing.is_shared || tag.is_some(), ..packing };
                for (fields, offsets) in variants.iter().zip(self.measure(ty, packing)?.offsets) {
                    let place = |(field, own)| {
                        self.plus(offset, own).and_then(|offset| self.laid_out(field, inner, offset, strides))
                    };
                    let places = fields.iter().zip(offsets).map(place).collect::<Flow<Vec<_>>>()?;
                    if tag.is_some() { parts.push(Val::Group(Con::Tuple, places)) } else { parts = places }
                }
                Val::Group(self.con(ty), parts)
            }
        })
    }
}
