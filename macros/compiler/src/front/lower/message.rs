//! Panics and printed lines. The device records numbers, and the host formats them with `format!`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::adt::Case;
use super::val::Val;
use super::{Flow, Lowering, Stop, reached};
use crate::front::constants::prim_type;
use crate::front::hir::{Expr, Message, Piece};
use crate::front::library::glam;
use crate::front::types::Con;
use crate::ir::{self, Binary, Condition, MAX_MESSAGE_VALUES, Size, Text, Value};
use crate::scalar::Prim;

impl Lowering<'_> {
    pub(super) fn panic(&mut self, expr: &Expr, message: &Message) -> Flow<Val> {
        let (text, values) = self.message(expr, message)?;
        let never = self.builder.bool(false);
        self.builder.check(Condition::Holds(never), text, values);
        Err(Stop::Diverged)
    }

    pub(super) fn print(&mut self, expr: &Expr, message: &Message) -> Flow<Val> {
        let (text, values) = self.message(expr, message)?;
        let message = self.builder.line(text, message.to_stderr);
        self.builder.push(ir::Stmt::Print { message, values });
        Ok(Val::UNIT)
    }

    fn message(&mut self, expr: &Expr, message: &Message) -> Flow<(Text, Vec<Value>)> {
        let places =
            message.arguments.iter().map(|argument| self.place(argument).and_then(|place| Ok(self.peel(place)?.0)));
        let places = places.collect::<Flow<Vec<_>>>()?;
        self.at(expr.span);
        places.iter().try_for_each(|place| self.check_tags(place))?;
        for piece in &message.pieces {
            if matches!(piece, Piece::Argument(at, spec) if !spec.ends_with('?') && matches!(places[*at], Val::Group(Con::Instance(_), _)))
            {
                return self
                    .unsupported("a kernel cannot see the `Display` of this type; derive `Debug`, and use `{:?}`");
            }
        }
        let (mut values, always) = (Vec::new(), self.builder.bool(true));
        let text = match self.template(message, &places, &mut values)? {
            Some(template) => Text::Template(template),
            None => {
                values.clear();
                let arguments =
                    places.into_iter().map(|place| self.shown(place, always, &mut values)).collect::<Flow<Vec<_>>>()?;
                let piece = |piece: &Piece| match piece {
                    Piece::Text(text) => text.replace('{', "{{").replace('}', "}}"),
                    Piece::Argument(position, spec) => format!("{{{position}:{spec}}}"),
                };
                let format: String = message.pieces.iter().map(piece).collect();
                let private = &self.private;
                Text::Render(quote!(|kernova_values: &[u64]| #private::format!(#format, #(#arguments),*)))
            }
        };
        if values.len() > MAX_MESSAGE_VALUES {
            return self.unsupported(format!("one message can show at most {MAX_MESSAGE_VALUES} numbers; split it"));
        }
        Ok((text, values))
    }

    /// The message as a template, which needs no code, if it shows only text and plain unsigned numbers.
    fn template(&mut self, message: &Message, places: &[Val], values: &mut Vec<Value>) -> Flow<Option<String>> {
        let (mut template, mut is_literal) = (String::new(), true);
        for piece in &message.pieces {
            let text = match piece {
                Piece::Text(text) => text.as_str(),
                Piece::Argument(position, spec) => match &places[*position] {
                    Val::Text(text) if spec.is_empty() => text,
                    place @ Val::Scalar(prim, _)
                        if spec.is_empty() && prim.is_integer() && !prim.is_signed_integer() =>
                    {
                        values.push(self.scalar(place.clone())?.1);
                        template += "{}";
                        continue;
                    }
                    _ => return Ok(None),
                },
            };
            is_literal &= !text.contains('{');
            template += text;
        }
        Ok((is_literal || values.is_empty()).then_some(template))
    }

    /// Records the numbers of a place, and gives the Rust that puts them together again.
    /// Unless `is_present` holds, it is a field of a variant that is not there, and must not be read.
    fn shown(&mut self, place: Val, is_present: Value, values: &mut Vec<Value>) -> Flow<TokenStream> {
        let (private, position) = (self.private.clone(), values.len());
        let Some((place, _)) = reached(self.peel(place))? else { return Ok(quote!(())) };
        let mut all = |this: &mut Self, parts: Vec<Val>| {
            parts.into_iter().map(|part| this.shown(part, is_present, values)).collect::<Flow<Vec<_>>>()
        };
        Ok(match place {
            Val::Text(text) => quote::ToTokens::to_token_stream(&*text),
            Val::Scalar(prim, _) => {
                let value = self.read_if(is_present, &place).and_then(|number| self.scalar(number))?.1;
                values.push(value);
                let (bits, ty) = (quote!(kernova_values[#position]), prim_type(&private, prim));
                match prim {
                    Prim::Bool => quote!(#bits != 0),
                    Prim::Isize => quote!(#bits as i32 as isize),
                    Prim::F16 | Prim::BF16 | Prim::F32 | Prim::F64 => quote!(#private::from_bits::<#ty>(#bits)),
                    Prim::Param(param) | Prim::Wide(param) => {
                        let name = &self.builder.body().type_params[usize::from(param)].name;
                        quote!(#private::Shown(#private::format_of::<#name>(), #bits))
                    }
                    _ => quote!(#bits as #ty),
                }
            }
            Val::Group(Con::Tuple, fields) => all(self, fields).map(|fields| quote!((#(#fields,)*)))?,
            Val::Group(Con::Glam(_), ref parts) => {
                let name = format_ident!("{}", glam::name(&self.type_in(&place)).unwrap_or_default().to_lowercase());
                all(self, parts.clone()).map(|parts| quote!(#private::glam::#name(#(#parts),*)))?
            }
            Val::Group(Con::Instance(_) | Con::Option | Con::Result, _) => {
                self.shown_variants(&place, is_present, values)?
            }
            Val::Array(array) if matches!(array.size, Some(Size::Literal(len)) if (1..=MAX_MESSAGE_VALUES).contains(&(len as usize))) =>
            {
                let indices = 0..if let Some(Size::Literal(len)) = array.size { len } else { 0 };
                let indices = Vec::from_iter(indices.map(|index| self.builder.u32(index)));
                let elements = indices.into_iter().map(|index| self.element(&array, index)).collect();
                all(self, elements).map(|elements| quote!([#(#elements),*]))?
            }
            _ => return self.unsupported(
                "a kernel can show numbers, and short arrays, tuples, structs and enums of them; show this one's parts",
            ),
        })
    }

    /// The number in a place, or else zero.
    fn read_if(&mut self, condition: Value, place: &Val) -> Flow<Val> {
        if self.builder.body().constant(condition) == Some(1) {
            return self.read(place);
        }
        let number = self.allocate(&self.type_in(place), "shown")?;
        self.when(condition, |this| this.assign(&number, place))?;
        self.read(&number)
    }

    /// The position of the variant comes first, where there are several.
    fn shown_variants(&mut self, place: &Val, is_present: Value, values: &mut Vec<Value>) -> Flow<TokenStream> {
        if let Some((ty, _)) = self.adt(place)?.filter(|(_, unit)| !unit.adt().derives.contains(&"Debug")) {
            let ty = self.units.describe(&ty);
            return self
                .unsupported(format!("a kernel can show `{ty}` only if it derives `Debug` below its `#[kernel]`"));
        }
        // Its tag may be read only where it is present.
        let mut place = place.clone();
        if let (true, Val::Group(_, parts)) = (self.is_enum(&place)? || self.adt(&place)?.is_none(), &mut place) {
            parts[0] = self.read_if(is_present, &parts[0])?;
        }
        let (cases, private, slot) = (self.cases(&place)?, self.private.clone(), values.len());
        let held = cases.iter().enumerate().fold(self.builder.u32(0), |held, (position, case)| {
            let position = self.builder.u32(position as u32);
            self.builder.select(case.is_held, position, held)
        });
        values.extend((cases.len() > 1).then_some(held));
        let (position, mut variants) =
            (if cases.len() > 1 { quote!(kernova_values[#slot]) } else { quote!(0) }, Vec::new());
        for Case { name, is_held, fields } in cases {
            let is_held = self.builder.binary(Binary::And, is_present, is_held);
            let (labels, fields): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
            let fields =
                fields.into_iter().map(|field| self.shown(field, is_held, values)).collect::<Flow<Vec<_>>>()?;
            variants.push(quote!((#name, &[#((#labels, &(#fields))),*])));
        }
        Ok(quote!(#private::Variants(#position, &[#(#variants),*])))
    }
}
