//! Constants: lengths, const arguments and the values that items have published.

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::quote;

use super::val::{Array, Leaf, Storage, Val};
use super::{Flow, Lowering};
use crate::front::constants::{self, Published, prim_type};
use crate::front::hir::GenericKind;
use crate::front::types::{Con, Type};
use crate::front::units::Name;
use crate::ir::{self, MemoryInfo, Op, Size, Space, SpecConstantInfo, Ty, Value};
use crate::link::{self, ItemId};
use crate::scalar::Prim;

/// A constant expression of type `u64`.
struct Bits {
    name: String,
    tokens: TokenStream,
    generic: bool,
}

impl Lowering<'_> {
    /// A concrete const argument, as a value of type `prim`.
    pub(super) fn const_value(&mut self, constant: &Type, prim: Prim) -> Flow<Value> {
        if let Con::Number(bits) = constant.con {
            return self.integer(bits.into(), prim);
        }
        let Bits { name, tokens, generic } = self.bits(constant)?;
        let spec_constant =
            self.builder.spec_constant(SpecConstantInfo { name, ty: prim.ty(), bits: tokens, generic, input: None });
        Ok(self.builder.value(prim.ty(), Op::SpecConstant(spec_constant)))
    }

    fn bits(&mut self, constant: &Type) -> Flow<Bits> {
        let private = self.private.clone();
        match constant.con {
            Con::Number(number) => Ok(Bits { name: String::new(), tokens: quote!(#number), generic: false }),
            Con::Generic(index) => {
                let (name, ty) = self.root_param(index)?;
                let prim =
                    Prim::from_name(&quote!(#ty).to_string()).map_or(quote!(#ty), |prim| prim_type(&private, prim));
                Ok(Bits {
                    name: name.to_string(),
                    tokens: quote!(#private::constant::bits::<#prim>(#name)),
                    generic: true,
                })
            }
            Con::SpecConstant(item, index) => {
                // A graph has no unit, and the lengths of constant arrays follow the declared specialization constants.
                let is_unit = self.units.program.is_some_and(|program| program.item(item).kind != link::Kind::Graph);
                let unit = is_unit.then(|| self.units.unit(&Name::Item(item))).transpose()?;
                match unit.as_ref().and_then(|unit| unit.declaration.spec_constants.get(index)) {
                    Some(spec_constant) if spec_constant.generic => self.generic_bits(item, index, &spec_constant.name),
                    spec_constant => {
                        let name = spec_constant.map_or("LEN", |spec_constant| &spec_constant.name).to_owned();
                        Ok(Bits { name, tokens: item.value(&private, index), generic: false })
                    }
                }
            }
            _ => self.invalid("the length of an array is not known"),
        }
    }

    fn root_param(&self, index: usize) -> Flow<(syn::Ident, syn::Type)> {
        let generics = self.units.program.iter().flat_map(|program| &program.item(program.root).generics.params);
        match generics.filter(|param| !matches!(param, syn::GenericParam::Lifetime(_))).nth(index) {
            Some(syn::GenericParam::Const(param)) => Ok((param.ident.clone(), param.ty.clone())),
            _ => self.invalid("expected a const parameter"),
        }
    }

    /// A specialization constant of the current function that depends on its const parameters.
    fn generic_bits(&mut self, item: ItemId, index: usize, name: &str) -> Flow<Bits> {
        let (instance, private) = (self.instance().clone(), self.private.clone());
        let (mut arguments, mut generic) = (TokenStream::new(), false);
        for (param, argument) in instance.unit.declaration.generics.iter().zip(instance.generics.iter()) {
            let GenericKind::Const(prim) = param.kind else { continue };
            let ty = prim_type(&private, prim);
            let value = if let Con::Generic(index) = argument.con {
                generic = true;
                let name = self.root_param(index)?.0;
                quote!(#name)
            } else {
                let bits = self.bits(argument)?.tokens;
                match prim {
                    Prim::Bool => quote!({ #bits != 0 }),
                    Prim::Isize => quote!({ #bits as i32 as isize }),
                    _ => quote!({ #bits as #ty }),
                }
            };
            let argument = link::const_argument(&private, &syn::parse_quote!(#ty), value);
            arguments.extend(quote!(#argument,));
        }
        Ok(Bits { name: name.to_owned(), tokens: item.generic_value(&private, arguments, index), generic })
    }

    pub(super) fn size(&mut self, len: &Type) -> Flow<Size> {
        let value = self.const_value(len, Prim::Usize)?;
        match self.builder.body()[value].op {
            Op::Const(len) => Ok(Size::Literal(len as u32)),
            Op::SpecConstant(spec_constant) => Ok(Size::SpecConstant(spec_constant)),
            _ => self.invalid("expected a constant"),
        }
    }

    /// Computes with two sizes: now if both are literals, and otherwise in a constant for rustc.
    pub(super) fn combine(
        &mut self,
        sizes: [Size; 2],
        now: fn(u64, u64) -> u64,
        later: impl FnOnce(&TokenStream, &TokenStream) -> TokenStream,
    ) -> Flow<Size> {
        if let [Size::Literal(a), Size::Literal(b)] = sizes {
            return match u32::try_from(now(a.into(), b.into())) {
                Ok(size) => Ok(Size::Literal(size)),
                Err(_) => self.unsupported("this array has more than `u32::MAX` numbers"),
            };
        }
        let [a, b] = sizes.map(|size| match size {
            Size::Literal(number) => {
                (proc_macro2::TokenTree::from(proc_macro2::Literal::u64_suffixed(number.into())).into(), false)
            }
            Size::SpecConstant(spec_constant) => {
                (self.builder.body()[spec_constant].bits.clone(), self.builder.body()[spec_constant].generic)
            }
        });
        let (private, result) = (&self.private, later(&a.0, &b.0));
        let bits = link::respan(quote!(#private::constant::length(#result)), self.builder.span);
        Ok(Size::SpecConstant(self.builder.spec_constant(SpecConstantInfo {
            name: "SIZE".to_owned(),
            ty: Ty::U32,
            bits,
            generic: a.1 || b.1,
            input: None,
        })))
    }

    pub(super) fn times(&mut self, a: Size, b: Size) -> Flow<Size> {
        match (a, b) {
            (Size::Literal(1), other) | (other, Size::Literal(1)) => Ok(other),
            _ => self.combine([a, b], |a, b| a * b, |a, b| quote!(#a * #b)),
        }
    }

    /// The value of one of the current function's specialization constants.
    pub(super) fn spec_constant(&mut self, index: usize) -> Flow<Val> {
        let instance = self.instance().clone();
        let Name::Item(item) = instance.unit.name else { return self.invalid("the library names no constants") };
        let spec_constant = &instance.typed.spec_constants[index].spec_constant;
        if let Some(prim) = spec_constant.ty.prim() {
            return Ok(Val::number(prim, self.const_value(&Con::SpecConstant(item, index).into(), prim)?));
        }
        if !self.published.contains_key(&instance.unit.name) {
            let published = constants::publish(self.units, &self.private, &instance.typed.spec_constants)?;
            self.published.insert(instance.unit.name.clone(), Rc::new(published));
        }
        let published: Rc<Published> = self.published[&instance.unit.name].clone();
        self.published_parts(
            item,
            &spec_constant.name,
            &spec_constant.ty,
            &[],
            &mut published.numbers[index].iter().copied(),
        )
    }

    /// `numbers` gives the index of each number in turn; `arrays` are the lengths around this part.
    fn published_parts(
        &mut self,
        item: ItemId,
        name: &str,
        ty: &Type,
        arrays: &[Size],
        numbers: &mut dyn Iterator<Item = usize>,
    ) -> Flow<Val> {
        Ok(match ty.con {
            Con::Prim(prim) => {
                let Some(index) = numbers.next() else { return self.invalid("a constant has too few numbers") };
                if arrays.is_empty() {
                    let bits = item.value(&self.private, index);
                    let spec_constant = self.builder.spec_constant(SpecConstantInfo {
                        name: name.to_owned(),
                        ty: prim.ty(),
                        bits,
                        generic: false,
                        input: None,
                    });
                    return Ok(Val::number(prim, self.builder.value(prim.ty(), Op::SpecConstant(spec_constant))));
                }
                let (len, strides) = self.strides(arrays)?;
                let space = Space::Table { len, bits: item.table(&self.private, index) };
                let info = MemoryInfo { name: name.to_owned(), space, format: Some(prim.ty().format()), atomic: false };
                let memory = *self.tables.entry((Name::Item(item), index)).or_insert_with(|| self.builder.memory(info));
                Val::Scalar(prim, self.first_cell(memory, strides))
            }
            // An array holds no references, and what a constant one points to is as good as a copy.
            Con::Ref if !arrays.is_empty() => self.published_parts(item, name, &ty.args[0], arrays, numbers)?,
            Con::Ref => self.published_parts(item, name, &ty.args[0], arrays, numbers)?.reference(),
            Con::Array => {
                let size = self.size(&ty.args[1])?;
                let first = self.published_parts(item, name, &ty.args[0], &[arrays, &[size]].concat(), numbers)?;
                self.array_of(first, size, Storage::Frozen)
            }
            _ => {
                let (con, fields) = (self.con(ty), self.parts(ty)?);
                let fields = fields
                    .iter()
                    .map(|(field, ty)| self.published_parts(item, &format!("{name}_{field}"), ty, arrays, numbers));
                Val::Group(con, fields.collect::<Flow<_>>()?)
            }
        })
    }

    /// The count of numbers in nested arrays of these lengths, and each one's stride, innermost first.
    pub(super) fn strides(&mut self, arrays: &[Size]) -> Flow<(Size, Vec<Size>)> {
        let (mut len, mut strides) = (Size::Literal(1), Vec::new());
        for &size in arrays.iter().rev() {
            strides.push(len);
            len = self.times(len, size)?;
        }
        Ok((len, strides))
    }

    pub(super) fn first_cell(&mut self, memory: ir::Memory, strides: Vec<Size>) -> Leaf {
        let zero = self.builder.u32(0);
        Leaf::Cell(self.builder.at(memory, zero), strides)
    }

    pub(super) fn array_of(&mut self, first: Val, size: Size, storage: Storage) -> Val {
        Val::Array(Box::new(Array { len: self.builder.size(size), size: Some(size), first, storage }))
    }
}
