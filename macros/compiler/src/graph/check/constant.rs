//! Literals, and the paths that stand for values: variables, const parameters and constants.
//!
//! A graph publishes each constant that it names as two numbers, its kind and its bits. Whoever
//! inlines the graph converts those to the type that it needs.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{ExprPath, GenericParam, Lit, Path};

use super::value::{Class, Tensor, Val};
use super::{Checker, Result, fail, fail_at};
use crate::front::GenericArgument;
use crate::graph::syntax::path_text;
use crate::graph::tensor::{Op, plain, wide};
use crate::ir::{SpecConstantInfo, Ty};
use crate::link::ItemId;
use crate::scalar::{self, Prim};

/// A constant's place among those that an item publishes.
#[derive(Clone)]
struct Published {
    item: ItemId,
    position: usize,
    path: Path,
}

impl Checker<'_> {
    pub(super) fn literal(&mut self, literal: &Lit, negative: bool) -> Result<Val> {
        let span = literal.span();
        let (class, digits) = match literal {
            Lit::Bool(truth) if !negative => {
                let node = self.graph.constant(Prim::Bool, truth.value.into());
                return Ok(Val::Tensor(self.scalar(node, Prim::Bool)));
            }
            Lit::Int(number) => (Class::Whole, number.base10_digits()),
            Lit::Float(number) => (Class::Float, number.base10_digits()),
            _ => return fail(span, "a graph's literals are numbers, `true` and `false`"),
        };
        let digits = format!("{}{digits}", if negative { "-" } else { "" });
        let value = self.loose(class, span, move |checker, prim| checker.number(&digits, prim, span));
        match Prim::from_name(literal.suffix()) {
            Some(prim) => self.coerce(value, plain(prim), "the suffix", span).map(Val::Tensor),
            None if literal.suffix().is_empty() => Ok(value),
            None => fail(span, format!("a graph cannot compute with `{}`", literal.suffix())),
        }
    }

    fn number(&mut self, digits: &str, prim: Prim, span: Span) -> Result<Tensor> {
        let bits = match wide(prim).ty() {
            Ty::F32 => digits.parse::<f32>().ok().filter(|x| x.is_finite()).map(|x| x.to_bits().into()),
            Ty::F64 | Ty::Param(_) => digits.parse::<f64>().ok().filter(|x| x.is_finite()).map(f64::to_bits),
            ty => digits
                .parse::<i128>()
                .ok()
                .filter(|number| integer_range(prim).contains(number))
                .map(|number| if matches!(ty, Ty::I32 | Ty::U32) { (number as u32).into() } else { number as u64 }),
        };
        match bits {
            Some(bits) if bits != 0 && prim.is_float() && !self.is_float(prim) => {
                self.misfit("a literal other than zero", prim, span)
            }
            Some(bits) => {
                let node = self.graph.constant(wide(prim), bits);
                Ok(self.scalar(node, prim))
            }
            None => fail(span, format!("{digits} does not fit `{}`", self.graph.type_text(prim))),
        }
    }

    pub(super) fn is_bound(&self, path: &ExprPath) -> bool {
        path.path.get_ident().is_some_and(|name| self.frame.binding(name).is_some())
    }

    pub(super) fn path(&mut self, expr: &ExprPath) -> Result<Val> {
        let path = &expr.path;
        if expr.qself.is_some() || path.segments.iter().any(|segment| !segment.arguments.is_none()) {
            return fail_at(expr, "a graph cannot read this path; give it a plain name with `const`");
        }
        if let Some(name) = path.get_ident() {
            if let Some(binding) = self.frame.binding(name) {
                return Ok(binding.value.clone());
            }
            if self.frame.dims(&name.to_string()).is_some() {
                let advice = format!("its size is `{name}.len()`, and a position along it is `{name}.index()`");
                return fail(name.span(), format!("`{name}` is a dimension, not a value; {advice}"));
            }
            if let Some(value) = self.const_param(name)? {
                return Ok(Val::Tensor(value));
            }
            if name.to_string().starts_with(|first: char| first.is_lowercase()) {
                return fail(name.span(), format!("there is no value `{name}` here"));
            }
        }
        if let [ty, name] = &path.segments.iter().collect::<Vec<_>>()[..]
            && let Some(prim) = self.find_prim(&ty.ident).filter(|&prim| !prim.is_float() || self.is_float(prim))
        {
            let Some((prim, bits)) = scalar::constant(plain(prim), &name.ident.to_string()) else {
                return fail_at(path, format!("a graph knows no constant `{}`", path_text(path)));
            };
            let node = self.graph.constant(wide(prim), bits);
            return Ok(Val::Tensor(self.scalar(node, prim)));
        }
        let published = self.published(path)?;
        let span = super::expr::short_span(&syn::Expr::Path(expr.clone()));
        Ok(self.loose(Class::Unknown, span, move |checker, prim| Ok(checker.constant(&published, prim, true))))
    }

    /// `CONSTANT as to`, which suits a constant of any type.
    pub(super) fn converted_constant(&mut self, path: &Path, to: Prim) -> Result<Tensor> {
        let published = self.published(path)?;
        // A narrow integer is reached through a wide one, which `as` then truncates.
        let prim =
            if to.is_integer() && to.ty() != Ty::I64 && to.ty() != Ty::U64 && to != Prim::U32 { Prim::I32 } else { to };
        Ok(self.constant(&published, prim, false))
    }

    /// A constant as the argument for a const parameter.
    pub(super) fn constant_argument(&mut self, path: &Path) -> Result<GenericArgument> {
        if let Some(argument) = path.get_ident().and_then(|name| self.frame.generic(&name.to_string())) {
            return Ok(argument.clone());
        }
        let published = self.published(path)?;
        self.publish(&published, quote!(Any));
        Ok(GenericArgument::Published(published.item, 2 * published.position + 1))
    }

    fn published(&self, path: &Path) -> Result<Published> {
        let text = path_text(path);
        match self.frame.source.mentions.constants.iter().position(|constant| *constant == text) {
            Some(position) => Ok(Published { item: self.frame.item, position, path: path.clone() }),
            None => fail_at(path, format!("there is no value `{text}` here")),
        }
    }

    fn publish(&mut self, published: &Published, class: TokenStream) {
        if published.item == self.program.root {
            let (private, path) = (self.program.private(), &published.path);
            let span = path.segments.last().map_or_else(Span::call_site, |last| last.ident.span());
            let private = crate::link::respan(private, span);
            let checked = quote_spanned!(span=> #private::graph::constant::<#private::graph::class::#class, _>(#path));
            // A use that demands a class of types says more than one that takes any.
            if class.to_string() != "Any" || !self.constants.contains_key(&published.position) {
                self.constants.insert(published.position, checked);
            }
        }
    }

    fn constant(&mut self, published: &Published, prim: Prim, exact: bool) -> Tensor {
        let class = match prim {
            _ if !exact => quote!(Any),
            Prim::Bool => quote!(Truth),
            _ if prim.is_float() => quote!(Float),
            _ => quote!(Integer),
        };
        self.publish(published, class);
        let private = self.program.private();
        let held = match prim {
            Prim::Param(_) if self.is_float(prim) => Prim::F64,
            Prim::Param(_) => Prim::F32,
            _ => wide(prim),
        };
        let format = format!("{:?}", held.buffer_format());
        let format = format_ident!("{format}");
        let [kind, bits] = [0, 1].map(|part| published.item.value(&private, 2 * published.position + part));
        let bits = quote!(#private::graph::convert(#kind, #bits, #private::Format::#format, #exact));
        let spec_constant = self.spec_constant(path_text(&published.path), held, bits, false);
        Tensor { node: self.graph.cast(spec_constant.node, wide(prim)), prim, axes: Vec::new() }
    }

    fn spec_constant(&mut self, name: String, prim: Prim, bits: TokenStream, generic: bool) -> Tensor {
        let text = bits.to_string();
        let spec_constant = self
            .graph
            .spec_constants
            .iter()
            .position(|spec_constant| spec_constant.bits.to_string() == text)
            .unwrap_or_else(|| {
                self.graph.spec_constants.push(SpecConstantInfo { name, ty: prim.ty(), bits, generic, input: None });
                self.graph.spec_constants.len() - 1
            });
        let node = self.graph.node(Op::SpecConstant(spec_constant), &[], prim, Vec::new());
        self.scalar(node, prim)
    }

    fn const_param(&mut self, name: &syn::Ident) -> Result<Option<Tensor>> {
        let source = self.frame.source.clone();
        let Some(param) = source.function.generics.const_params().find(|param| param.ident == *name) else {
            return Ok(None);
        };
        let prim = plain(self.prim(&crate::graph::syntax::Declared::parse(&param.ty)?.element)?);
        let private = self.program.private();
        Ok(match self.frame.generic(&name.to_string()).cloned() {
            Some(GenericArgument::Literal(bits)) => {
                let node = self.graph.constant(prim, bits);
                Some(self.scalar(node, prim))
            }
            Some(GenericArgument::Published(item, index)) => {
                Some(self.spec_constant(name.to_string(), prim, item.value(&private, index), false))
            }
            Some(GenericArgument::RootParam(position)) => {
                let outer = self.root_param(position);
                Some(self.spec_constant(name.to_string(), prim, quote!(#private::constant::bits(#outer)), true))
            }
            Some(GenericArgument::Type(_)) | None => None,
        })
    }

    /// The name of the outermost function's generic parameter.
    pub(super) fn root_param(&self, position: usize) -> TokenStream {
        match &self.program.item(self.program.root).generics.params[position] {
            GenericParam::Const(param) => param.ident.to_token_stream(),
            other => other.to_token_stream(),
        }
    }

    pub(super) fn published_constants(&self) -> Vec<TokenStream> {
        let count = self.constants.keys().next_back().map_or(0, |last| last + 1);
        let pair = |position| match self.constants.get(&position) {
            Some(checked) => [quote!(#checked.0), quote!(#checked.1)],
            None => [quote!(0), quote!(0)],
        };
        (0..count).flat_map(pair).collect()
    }
}

fn integer_range(prim: Prim) -> std::ops::RangeInclusive<i128> {
    let limit = |name| {
        let bits = scalar::constant(prim, name).map_or(0, |constant| constant.1);
        match prim.ty() {
            Ty::I32 => i128::from(bits as i32),
            Ty::I64 => i128::from(bits as i64),
            _ => i128::from(bits),
        }
    };
    limit("MIN")..=limit("MAX")
}
