//! Turns a node that is built from sizes and scalars into Rust for the launcher.
//!
//! Integer arithmetic is checked: a size that wrapped would be a huge allocation, or a wrong result.
//! A float type parameter is computed as an `f64`.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::Writer;
use crate::diagnostics::{Result, fail};
use crate::graph::tensor::{Node, Op, wide};
use crate::ir::{Binary, Compare};
use crate::scalar::Prim;

/// A shared part is written out at each use, so the total needs a limit.
const MAX_TERMS: usize = 1000;

/// Methods that cannot panic on an integer.
const TOTAL: &[&str] = &[
    "min",
    "max",
    "abs_diff",
    "unsigned_abs",
    "signum",
    "midpoint",
    "is_power_of_two",
    "is_multiple_of",
    "count_ones",
    "leading_zeros",
    "trailing_zeros",
];
/// Methods that have a `checked_` variant.
const CHECKED: &[&str] =
    &["pow", "abs", "div_euclid", "rem_euclid", "next_multiple_of", "next_power_of_two", "ilog2", "ilog10"];

struct Host<'a> {
    writer: &'a Writer<'a>,
    /// The sizes and integer scalars that it uses, by name, for the error.
    inputs: BTreeMap<String, TokenStream>,
    terms: usize,
}

impl Writer<'_> {
    /// An expression for the node's value, which returns an error about `what` if there is none.
    pub(super) fn host(&self, node: Node, what: &str) -> Result<TokenStream> {
        let mut host = Host { writer: self, inputs: BTreeMap::new(), terms: 0 };
        let value = host.expression(node)?;
        if host.terms == 1 {
            return Ok(value);
        }
        let inputs = host.inputs.iter().map(|(name, value)| quote!((#name, #value as i128)));
        Ok(quote!(call.computed(#what, (|| ::core::option::Option::Some(#value))(), &[#(#inputs),*])?))
    }

    /// Like [`Writer::host`], as a value of this Rust type.
    pub(super) fn host_as(&self, node: Node, prim: Prim, what: &str) -> Result<TokenStream> {
        let (value, ty, krate) = (self.host(node, what)?, self.rust_type(prim), &self.program.krate);
        Ok(match prim {
            Prim::Bool => value,
            Prim::Param(_) if matches!(self.graph[node].op, Op::Scalar(_)) => self.scalar_argument(node),
            Prim::F16 | Prim::BF16 | Prim::Param(_) => quote!(<#ty as #krate::Float>::from_f64(#value as f64)),
            _ => quote!(#value as #ty),
        })
    }

    fn scalar_argument(&self, node: Node) -> TokenStream {
        let Op::Scalar(param) = self.graph[node].op else { unreachable!("the node is a scalar argument") };
        let name = self.tensor(param);
        quote!(#name)
    }
}

impl Host<'_> {
    fn ty(&self, prim: Prim) -> TokenStream {
        if let Prim::Wide(_) = prim { quote!(f64) } else { self.writer.rust_type(prim) }
    }

    fn number(&self, bits: TokenStream, prim: Prim) -> TokenStream {
        let ty = self.ty(prim);
        match prim {
            Prim::Bool => quote!((#bits != 0)),
            Prim::F32 => quote!(f32::from_bits(#bits as u32)),
            Prim::F64 | Prim::Wide(_) => quote!(f64::from_bits(#bits)),
            _ => quote!((#bits as #ty)),
        }
    }

    fn expression(&mut self, node: Node) -> Result<TokenStream> {
        let (graph, krate) = (self.writer.graph, &self.writer.program.krate);
        let info = &graph[node];
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return fail(info.span, "this size is too long for the launcher to work out; pass it as an argument");
        }
        let operands = info.operands.iter().map(|&operand| self.expression(operand)).collect::<Result<Vec<_>>>()?;
        let is_integer = info.operands.first().is_some_and(|&first| graph[first].prim.is_integer());
        Ok(match (&info.op, &operands[..]) {
            (Op::Const(bits), _) => self.number(quote!(#bits), info.prim),
            (Op::SpecConstant(spec_constant), _) => {
                let bits = &graph.spec_constants[*spec_constant].bits;
                self.number(quote!(const { #bits }), info.prim)
            }
            (Op::Len(dim), _) => self.input(&graph[*dim].name, self.writer.size(*dim)),
            (Op::Scalar(param), _) => {
                let (value, ty) = (self.writer.scalar_argument(node), self.ty(info.prim));
                match graph.params[*param].element {
                    Prim::Bool => value,
                    Prim::F16 | Prim::BF16 | Prim::Param(_) => quote!((#krate::Float::to_f64(#value) as #ty)),
                    Prim::F32 | Prim::F64 => value,
                    _ => self.input(&graph.params[*param].name, quote!((#value as #ty))),
                }
            }
            (Op::Mark(_), [a, ..]) => a.clone(),
            (Op::Neg, [a]) if is_integer => quote!(#a.checked_neg()?),
            (Op::Neg, [a]) => quote!((-#a)),
            (Op::Not, [a]) => quote!((!#a)),
            (Op::Binary(op), [a, b]) => binary(*op, a, b, is_integer),
            (Op::Compare(op), [a, b]) => compare(*op, a, b),
            (Op::Select, [condition, a, b]) => quote!((if #condition { #a } else { #b })),
            (Op::Cast(to), [a]) => {
                let (ty, exact) = (self.ty(wide(*to)), self.writer.rust_type(*to));
                let a = if graph[info.operands[0]].prim == Prim::Bool { quote!((#a as u8)) } else { a.clone() };
                match to {
                    Prim::F16 | Prim::BF16 | Prim::Param(_) => {
                        quote!((#krate::Float::to_f64(<#exact as #krate::Float>::from_f64(#a as f64)) as #ty))
                    }
                    _ => quote!((#a as #ty)),
                }
            }
            (Op::Call { callee, .. }, [first, rest @ ..]) if graph.callees[*callee].is_method => {
                let callee = &graph.callees[*callee];
                let name = &callee.function.name;
                let Some(call) = method(name, first, rest, is_integer).filter(|_| callee.results.len() == 1) else {
                    return fail(
                        info.span,
                        format!("the launcher cannot work out `{name}`; pass its result as an argument"),
                    );
                };
                call
            }
            _ => {
                let message = "the launcher works this out, so it can use only sizes, scalars, operators and methods";
                return fail(info.span, message);
            }
        })
    }

    fn input(&mut self, name: &str, value: TokenStream) -> TokenStream {
        self.inputs.insert(name.to_owned(), value.clone());
        value
    }
}

fn binary(op: Binary, a: &TokenStream, b: &TokenStream, is_integer: bool) -> TokenStream {
    let (name, operator) = match op {
        Binary::Add => ("add", quote!(+)),
        Binary::Sub => ("sub", quote!(-)),
        Binary::Mul => ("mul", quote!(*)),
        Binary::Div => ("div", quote!(/)),
        Binary::Rem => ("rem", quote!(%)),
        Binary::Shl => return quote!(#a.checked_shl(#b as u32)?),
        Binary::Shr => return quote!(#a.checked_shr(#b as u32)?),
        Binary::And => return quote!((#a & #b)),
        Binary::Or => return quote!((#a | #b)),
        Binary::Xor => return quote!((#a ^ #b)),
        Binary::Min | Binary::Max | Binary::MulHigh => unreachable!("no operator gives these"),
    };
    let checked = format_ident!("checked_{name}");
    if is_integer { quote!(#a.#checked(#b)?) } else { quote!((#a #operator #b)) }
}

fn compare(op: Compare, a: &TokenStream, b: &TokenStream) -> TokenStream {
    match op {
        Compare::Eq => quote!((#a == #b)),
        Compare::Ne => quote!((#a != #b)),
        Compare::Lt => quote!((#a < #b)),
        Compare::Le => quote!((#a <= #b)),
        Compare::Gt => quote!((#a > #b)),
        Compare::Ge => quote!((#a >= #b)),
    }
}

fn method(name: &str, first: &TokenStream, rest: &[TokenStream], is_integer: bool) -> Option<TokenStream> {
    let (plain, checked) = (format_ident!("{name}"), format_ident!("checked_{name}"));
    let wraps = ["saturating_", "wrapping_"]
        .iter()
        .any(|way| name.strip_prefix(way).is_some_and(|op| ["add", "sub", "mul"].contains(&op)));
    Some(match (name, rest) {
        ("clamp", [low, high]) => quote!((#low <= #high).then_some(#first)?.clamp(#low, #high)),
        ("div_ceil", [divisor]) if is_integer => quote!(#first.div_ceil(::core::num::NonZero::new(#divisor)?.get())),
        ("isqrt", []) => quote!((#first >= 0).then_some(#first)?.isqrt()),
        ("erf" | "erfc" | "from_bits", _) => return None,
        _ if !is_integer || wraps || TOTAL.contains(&name) => quote!(#first.#plain(#(#rest),*)),
        _ if CHECKED.contains(&name) => quote!(#first.#checked(#(#rest),*)?),
        _ => return None,
    })
}
