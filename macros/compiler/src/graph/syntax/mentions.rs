//! Finds, by syntax alone, what a function names outside itself. Every crate that inlines the
//! function finds the same lists, so a position in one names the same thing everywhere.

use std::collections::HashSet;

use syn::visit::{self, Visit};
use syn::{Expr, Path, PathArguments};

use super::{Declared, Function};
use crate::scalar::Prim;

#[derive(Default)]
pub(crate) struct Mentions {
    /// The graphs, functions, entry points and structs that it names, without generic arguments.
    pub callees: Vec<Path>,
    /// The paths that may be constants.
    pub constants: Vec<String>,
    /// The names that it takes a gradient with respect to.
    pub variables: HashSet<String>,
    locals: HashSet<String>,
}

impl Mentions {
    pub fn of(function: &Function) -> Mentions {
        let mut mentions = Mentions::default();
        mentions.locals.extend(function.generics.type_params().map(|param| param.ident.to_string()));
        mentions.locals.extend(function.params.iter().map(|param| param.name.to_string()));
        for declared in function.params.iter().map(|param| &param.declared).chain(&function.results) {
            mentions.visit_declared(declared);
        }
        function.backward.iter().for_each(|path| mentions.visit_callee(path));
        mentions.visit_block(&function.body);
        mentions
    }

    pub fn callee(&self, path: &Path) -> Option<usize> {
        let text = path_text(path);
        self.callees.iter().position(|callee| path_text(callee) == text)
    }

    pub(super) fn visit_declared(&mut self, declared: &Declared) {
        if declared.is_struct && self.callee(&declared.path).is_none() {
            self.callees.push(without_arguments(&declared.path));
        }
        self.visit_sizes(declared);
    }

    fn visit_sizes(&mut self, declared: &Declared) {
        declared.axes.iter().flatten().flat_map(|axis| &axis.size).for_each(|size| self.visit_expr(size));
    }

    fn visit_callee(&mut self, path: &Path) {
        let first = path.segments.first().map(|segment| segment.ident.to_string()).unwrap_or_default();
        let is_built_in = match path.segments.len() {
            1 => first == "dim" || first == "zeros",
            2 => Prim::from_name(&first).is_some() || self.locals.contains(&first),
            _ => false,
        };
        let linked = owner_of(path).unwrap_or_else(|| without_arguments(path));
        if !is_built_in && self.callee(&linked).is_none() {
            self.callees.push(linked);
        }
        visit::visit_path(self, path);
    }
}

impl Visit<'_> for Mentions {
    fn visit_expr(&mut self, mut expr: &Expr) {
        // A long chain of operators or methods is deep on its left side, so that side is a loop.
        loop {
            expr = match expr {
                Expr::Binary(binary) => {
                    self.visit_expr(&binary.right);
                    &binary.left
                }
                Expr::MethodCall(call) => {
                    if call.method == "grad" {
                        self.variables.extend(call.args.iter().flat_map(variables));
                    }
                    call.args.iter().for_each(|argument| self.visit_expr(argument));
                    &call.receiver
                }
                Expr::Call(call) => {
                    if let Expr::Path(callee) = crate::graph::check::unwrapped(&call.func) {
                        self.visit_callee(&callee.path);
                    }
                    return call.args.iter().for_each(|argument| self.visit_expr(argument));
                }
                Expr::Struct(literal) => {
                    self.visit_callee(&literal.path);
                    return literal
                        .fields
                        .iter()
                        .map(|field| &field.expr)
                        .chain(literal.rest.as_deref())
                        .for_each(|part| self.visit_expr(part));
                }
                other => return visit::visit_expr(self, other),
            };
        }
    }

    fn visit_path(&mut self, path: &Path) {
        let text = path_text(path);
        if !self.locals.contains(&text) && !self.constants.contains(&text) {
            self.constants.push(text);
        }
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.locals.insert(pattern.ident.to_string());
    }

    fn visit_type_macro(&mut self, ty: &syn::TypeMacro) {
        if let Ok(declared) = Declared::parse(&syn::Type::Macro(ty.clone())) {
            self.visit_sizes(&declared);
        }
    }
}

/// The type in the path of an associated function, which has no carrier of its own.
pub(crate) fn owner_of(path: &Path) -> Option<Path> {
    let mut owner = without_arguments(path);
    owner.segments.pop();
    owner.segments.pop_punct();
    owner.segments.last()?.ident.to_string().starts_with(char::is_uppercase).then_some(owner)
}

fn without_arguments(path: &Path) -> Path {
    let mut bare = path.clone();
    bare.segments.iter_mut().for_each(|segment| segment.arguments = PathArguments::None);
    bare
}

/// The names whose values, or parts of them, make up the argument of `grad`.
fn variables(argument: &Expr) -> Vec<String> {
    match crate::graph::check::unwrapped(argument) {
        Expr::Struct(literal) => {
            literal.fields.iter().map(|field| &field.expr).chain(literal.rest.as_deref()).flat_map(variables).collect()
        }
        Expr::Field(field) => variables(&field.base),
        other => Vec::from_iter(crate::graph::check::Place::of(other).map(|place| place.name.to_string())),
    }
}

/// A path without its generic arguments.
pub(crate) fn path_text(path: &Path) -> String {
    let segments: Vec<String> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
    format!("{}{}", if path.leading_colon.is_some() { "::" } else { "" }, segments.join("::"))
}
