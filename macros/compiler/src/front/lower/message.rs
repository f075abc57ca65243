//! Panics and printed lines. The device records numbers, and the host formats them with `format!`.

use proc_macro2::TokenStream;
use quote::quote;

use super::val::Val;
use super::{Flow, Lowering, Stop};
use crate::front::constants::prim_type;
use crate::front::hir::{Expr, Message, Piece};
use crate::front::types::Con;
use crate::ir::{self, Condition, MAX_MESSAGE_VALUES, Size, Text, Value};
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
        let message = self.builder.message(text);
        self.builder.push(ir::Stmt::Print { message, values });
        Ok(Val::UNIT)
    }

    fn message(&mut self, expr: &Expr, message: &Message) -> Flow<(Text, Vec<Value>)> {
        let places =
            message.arguments.iter().map(|argument| self.place(argument).and_then(|place| Ok(self.peel(place)?.0)));
        let places = places.collect::<Flow<Vec<_>>>()?;
        self.at(expr.span);
        let mut values = Vec::new();
        let text = match self.template(message, &places, &mut values)? {
            Some(template) => Text::Template(template),
            None => {
                values.clear();
                let arguments =
                    places.into_iter().map(|place| self.shown(place, &mut values)).collect::<Flow<Vec<_>>>()?;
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
    fn shown(&mut self, place: Val, values: &mut Vec<Value>) -> Flow<TokenStream> {
        let (private, position) = (self.private.clone(), values.len());
        Ok(match self.peel(place)?.0 {
            Val::Text(text) => quote::ToTokens::to_token_stream(&*text),
            place @ Val::Scalar(..) => {
                let (prim, value) = self.scalar(place)?;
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
            Val::Group(Con::Tuple, fields) => {
                let fields = fields.into_iter().map(|field| self.shown(field, values)).collect::<Flow<Vec<_>>>()?;
                quote!((#(#fields,)*))
            }
            Val::Group(Con::Option, parts)
                if matches!(parts[1], Val::Scalar(_, super::val::Leaf::Value(_) | super::val::Leaf::Variable(_))) =>
            {
                let (present, value) = (self.shown(parts[0].clone(), values)?, self.shown(parts[1].clone(), values)?);
                quote!((#present).then_some(#value))
            }
            Val::Array(array) if matches!(array.size, Some(Size::Literal(1..=16))) => {
                let Some(Size::Literal(len)) = array.size else { return self.invalid("expected an array") };
                let mut elements = Vec::new();
                for index in 0..len {
                    let index = self.builder.u32(index);
                    let element = self.element(&array, index);
                    elements.push(self.shown(element, values)?);
                }
                quote!([#(#elements),*])
            }
            _ => return self.unsupported("a kernel can show numbers, tuples and short arrays; show this one's parts"),
        })
    }
}
