//! The arguments of `#[kernel(…)]`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::{Expr, Ident};

use crate::diagnostics::{Error, Result};
use crate::link::Kind;

#[derive(Default)]
pub(super) struct Options {
    pub helper: Option<Span>,
    krate: Option<syn::Path>,
    derivative: Option<syn::Path>,
    /// `threads` or `groups`, and its value.
    pub grid: Option<(Ident, Expr)>,
    pub group_size: Option<(Ident, Expr)>,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Options::default();
        let parser = syn::meta::parser(|meta| {
            let name = meta
                .path
                .segments
                .last()
                .map(|last| last.ident.clone())
                .ok_or_else(|| meta.error("expected a name"))?;
            let repeated = match name.to_string().as_str() {
                "helper" => options.helper.replace(name.span()).is_some(),
                "crate" => options.krate.replace(meta.value()?.parse()?).is_some(),
                "derivative" => options.derivative.replace(meta.value()?.parse()?).is_some(),
                "group_size" => options.group_size.replace((name, meta.value()?.parse()?)).is_some(),
                "threads" | "groups" if options.grid.as_ref().is_some_and(|grid| grid.0 != name) => {
                    return Err(meta.error("give either `threads` or `groups`, not both"));
                }
                "threads" | "groups" => options.grid.replace((name, meta.value()?.parse()?)).is_some(),
                _ => return Err(meta.error("expected `threads`, `groups`, `group_size`, `helper`, `derivative` or `crate`")),
            };
            if repeated { Err(meta.error("this is given twice; remove one")) } else { Ok(()) }
        });
        parser.parse2(tokens)?;
        Ok(options)
    }

    /// The path of the runtime crate.
    pub fn krate(&self) -> TokenStream {
        self.krate.as_ref().map_or(quote!(::kernova), ToTokens::to_token_stream)
    }

    /// The error for an option that this kind of item cannot have.
    pub fn misplaced(&self, kind: Kind) -> Option<Error> {
        match (self.grid.iter().chain(&self.group_size).next(), self.helper) {
            (Some((name, _)), _) if kind != Kind::Entry => {
                Some(Error::new(name.span(), format!("`{name}` is for entry points: functions that return nothing")))
            }
            (_, Some(span)) if kind != Kind::Function => Some(Error::new(span, "`helper` is for functions")),
            _ => self.derivative.as_ref().filter(|_| kind != Kind::Function).map(|path| {
                Error::new_spanned(path, "`derivative` is for functions that return a number; a graph that calls an entry point can have a `#[backward]`")
            }),
        }
    }
}
