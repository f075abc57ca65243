//! Structs of tensors. A graph sees one as its tensors, which are the *leaves* of a [`Layout`].

use proc_macro2::TokenStream;
use syn::{GenericParam, Ident, ItemStruct, Path, PathArguments};

use super::types::{self, AxisDecl, Declared};
use super::{Mentions, check_generics, check_nesting};
use crate::diagnostics::{Error, Result, fail};
use crate::link::{ItemId, Kind, Program};

/// Each is an argument of a launcher, and structs of structs could otherwise double at each level.
const MAX_LEAVES: usize = 1024;

pub(crate) struct Structure {
    /// With tensor types that are not Rust.
    pub item: ItemStruct,
    pub fields: Vec<(Ident, Declared)>,
}

/// A declared type, with the fields of its structs looked up.
#[derive(Clone)]
pub(crate) enum Layout {
    Leaf(Box<Declared>),
    Struct(ItemId, Vec<(Ident, Layout)>),
}

pub(crate) fn is_struct(tokens: &TokenStream) -> bool {
    tokens.clone().into_iter().any(|token| matches!(token, proc_macro2::TokenTree::Ident(word) if word == "struct"))
}

impl Structure {
    pub fn parse(tokens: TokenStream) -> Result<Structure> {
        check_nesting(tokens.clone(), 0)?;
        let item: ItemStruct = syn::parse2(types::mark_field_types(tokens))?;
        check_generics(&item.generics)?;
        if let Some(param) = item.generics.params.iter().find(|param| matches!(param, GenericParam::Const(_))) {
            return Err(Error::new_spanned(param, "fix a size where the struct is used, as in `Layer[Out, In = N]`"));
        }
        let mut fields = Vec::new();
        for field in &item.fields {
            let (Some(name), declared) = (&field.ident, Declared::parse(&field.ty)?.among(&item.generics)) else {
                break;
            };
            if declared.mutable || declared.axes.is_none() && !declared.is_struct {
                return fail(declared.span, "a field is a tensor such as `f32[N]`, or a struct; one number is `f32[]`");
            }
            let mut sizes = declared.axes.iter().flatten().flat_map(|axis| &axis.size);
            if let Some(size) = sizes.find(|size| !matches!(size, syn::Expr::Lit(_))) {
                let message =
                    "a size in a struct is a literal; fix any other where it is used, as in `Layer[Out, In = N]`";
                return Err(Error::new_spanned(size, message));
            }
            fields.push((name.clone(), declared));
        }
        if fields.is_empty() {
            return fail(item.ident.span(), "a struct of tensors needs fields with names");
        }
        Ok(Structure { item, fields })
    }

    pub fn mentions(&self) -> Mentions {
        let mut mentions = Mentions::default();
        self.fields.iter().for_each(|field| mentions.visit_declared(&field.1));
        mentions
    }

    /// In the struct's own names.
    pub fn layout(program: &Program, item: ItemId) -> Result<(Structure, Layout)> {
        let structure = Structure::parse(program.item(item).source.clone())?;
        let (mentions, mut fields, mut leaves) = (structure.mentions(), Vec::new(), 0);
        for (name, declared) in &structure.fields {
            let layout = Layout::of(program, item, &mentions, declared)?;
            leaves += layout.leaves().len();
            if leaves > MAX_LEAVES {
                return fail(
                    name.span(),
                    format!("a struct can hold {MAX_LEAVES} tensors; keep layers in a `Vec` on the host"),
                );
            }
            fields.push((name.clone(), layout));
        }
        Ok((structure, Layout::Struct(item, fields)))
    }
}

/// The struct at a path that `user` mentions.
pub(crate) fn linked_struct(program: &Program, user: ItemId, mentions: &Mentions, path: &Path) -> Result<ItemId> {
    let item = mentions.callee(path).map(|position| program.item(program.item(user).links[position]));
    match item.filter(|item| item.kind == Kind::Tensors) {
        Some(item) => Ok(item.id),
        None => {
            Err(Error::new_spanned(path, "a graph's values are numbers, tensors, and structs from a `graph!` block"))
        }
    }
}

impl Layout {
    /// Of a type that the item `user` declares.
    pub fn of(program: &Program, user: ItemId, mentions: &Mentions, declared: &Declared) -> Result<Layout> {
        if !declared.is_struct {
            return Ok(Layout::Leaf(Box::new(declared.clone())));
        }
        let (structure, mut layout) =
            Structure::layout(program, linked_struct(program, user, mentions, &declared.path)?)?;
        let params = Vec::from_iter(structure.item.generics.type_params().map(|param| &param.ident));
        let types: Vec<Declared> = match declared.path.segments.last().map(|last| &last.arguments) {
            Some(PathArguments::AngleBracketed(list)) => list
                .args
                .iter()
                .map(|argument| Declared::parse(&syn::parse2(quote::quote!(#argument))?))
                .collect::<Result<_>>()?,
            _ => Vec::new(),
        };
        if types.len() != params.len() {
            return fail(declared.span, format!("`{}` has {} type parameters", declared.element, params.len()));
        }
        let mut names: Vec<String> = Vec::new();
        for axis in layout.leaves().iter().flat_map(|leaf| leaf.1.axes.iter().flatten()) {
            names.extend((!names.contains(&axis.name)).then(|| axis.name.clone()));
        }
        let given = declared.axes.as_deref();
        if given.is_some_and(|given| given.len() != names.len()) {
            return fail(declared.span, format!("the dimensions of `{}` are [{}]", declared.element, names.join(", ")));
        }
        layout.for_each_leaf(&mut |leaf| {
            (leaf.span, leaf.mutable) = (declared.span, declared.mutable);
            if let Some(position) = params.iter().position(|param| **param == leaf.element) {
                leaf.element = types[position].element.clone();
            }
            for axis in leaf.axes.iter_mut().flatten() {
                let new = given.zip(names.iter().position(|name| *name == axis.name)).map(|(given, at)| &given[at]);
                let AxisDecl { name, size, optional, .. } = new.unwrap_or(axis).clone();
                *axis = AxisDecl {
                    name,
                    optional: optional || axis.optional,
                    size: axis.size.take().or(size),
                    span: declared.span,
                };
            }
        });
        Ok(layout)
    }

    fn for_each_leaf(&mut self, change: &mut impl FnMut(&mut Declared)) {
        match self {
            Layout::Leaf(declared) => change(declared),
            Layout::Struct(_, fields) => fields.iter_mut().for_each(|field| field.1.for_each_leaf(change)),
        }
    }

    /// Each with the fields that lead to it.
    pub fn leaves(&self) -> Vec<(Vec<&Ident>, &Declared)> {
        match self {
            Layout::Leaf(declared) => vec![(Vec::new(), declared)],
            Layout::Struct(_, fields) => {
                let inner =
                    fields.iter().flat_map(|(name, layout)| layout.leaves().into_iter().map(move |leaf| (name, leaf)));
                inner.map(|(name, (path, declared))| ([&[name], &path[..]].concat(), declared)).collect()
            }
        }
    }
}
