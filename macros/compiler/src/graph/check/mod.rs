//! Checks the names and types of a graph while building its tensor IR, and inlines the graphs that
//! it calls. Errors stand on the user's tokens, and print the names on both sides.

mod call;
mod constant;
mod entry;
mod expr;
mod generics;
mod gradient;
mod inline;
mod method;
mod names;
mod operator;
mod reduce;
mod statement;
mod structure;
mod value;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

pub(crate) use expr::unwrapped;
use proc_macro2::{Span, TokenStream};
pub(crate) use structure::{Place, check_struct};
use syn::{GenericParam, Ident};
use value::{Class, Tensor, Val};

use super::grad::Gradients;
use super::syntax::{self, Declared, Function, Layout, Mentions};
use super::tensor::{self, Dim, Ending, Extent, Graph, Node, Op, Rule, is_element, plain, wide};
use crate::diagnostics::Failure;
use crate::front::GenericArgument;
use crate::ir::TypeParam;
use crate::link::{ItemId, Program};
use crate::scalar::Prim;

type Result<T> = std::result::Result<T, Failure>;

fn fail<T>(span: Span, message: impl std::fmt::Display) -> Result<T> {
    Err(Failure::ours(span, message))
}

fn fail_at<T>(tokens: impl quote::ToTokens, message: impl std::fmt::Display) -> Result<T> {
    Err(syn::Error::new_spanned(tokens, message).into())
}

/// A graph that has passed its checks.
pub(crate) struct Checked {
    pub graph: Graph,
    /// The values that it publishes for the constants that it names.
    pub constants: Vec<TokenStream>,
}

pub(crate) struct Source {
    pub function: Function,
    mentions: Mentions,
    pub params: Vec<Layout>,
    pub results: Vec<Layout>,
}

impl Source {
    pub fn of(program: &Program, item: ItemId) -> Result<Rc<Source>> {
        let function = syntax::parse(program.item(item).source.clone())?;
        let mentions = Mentions::of(&function);
        let layout = |declared| Ok(Layout::of(program, item, &mentions, declared)?);
        let params = function.params.iter().map(|param| layout(&param.declared)).collect::<Result<_>>()?;
        let results = function.results.iter().map(layout).collect::<Result<_>>()?;
        Ok(Rc::new(Source { function, mentions, params, results }))
    }
}

struct Checker<'a> {
    program: &'a Program,
    graph: Graph,
    frame: Frame,
    sources: HashMap<ItemId, Rc<Source>>,
    /// The checked expression of each constant that the outermost function names, by position.
    constants: BTreeMap<usize, TokenStream>,
    /// The dimensions that `dim` has made, so that two calls on the same sizes give the same ones.
    derived: HashMap<(ItemId, String, Node), Dim>,
    /// The nodes that a gradient may be asked for.
    variables: HashSet<Node>,
    gradients: HashMap<Node, Gradients>,
    declared_calls: Vec<gradient::DeclaredCall>,
    /// How many expressions have been checked, and how many enclose the current one.
    steps: usize,
    nesting: usize,
}

/// The names of one function, in one call of it.
struct Frame {
    item: ItemId,
    source: Rc<Source>,
    generics: Vec<(String, GenericArgument)>,
    /// Only `..` stands for other than one dimension.
    dims: Vec<(String, Vec<Dim>)>,
    /// The bindings of each name, the innermost last.
    bindings: HashMap<String, Vec<Binding>>,
    /// The names in the order in which they were bound.
    bound: Vec<String>,
    /// The branches that enclose the call.
    depth: u16,
    /// The current expression is inside an `unsafe` block or function.
    is_unsafe: bool,
}

#[derive(Clone)]
struct Binding {
    value: Val,
    access: Access,
    /// The outermost function's parameter that holds it, or its first leaf.
    home: Option<usize>,
    /// The values that it had before, oldest first.
    history: Vec<Val>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Fixed,
    /// Declared with `let mut`.
    Local,
    /// A `&mut` parameter.
    Reference,
}

/// If it `differentiates`, the results' gradients follow the graph's parameters, and the parameters' gradients its results.
pub(crate) fn check(program: &Program, source: &Rc<Source>, differentiates: bool) -> Result<Checked> {
    let function = &source.function;
    let mut type_params = Vec::new();
    let generics = function.generics.params.iter().enumerate().filter_map(|(position, param)| match param {
        GenericParam::Type(param) => {
            let float = crate::link::bounds(&function.generics, &param.ident).iter().any(|b| b.ident == "Float");
            type_params.push(TypeParam { name: param.ident.clone(), float });
            Some((param.ident.to_string(), GenericArgument::Type(Prim::Param(type_params.len() as u8 - 1))))
        }
        GenericParam::Const(param) => Some((param.ident.to_string(), GenericArgument::RootParam(position))),
        GenericParam::Lifetime(_) => None,
    });
    let frame = Frame::new(program.root, source.clone(), generics.collect(), 0);
    let mut checker = Checker {
        program,
        graph: Graph::new(unraw(&function.name), type_params, function.name.span()),
        frame,
        sources: HashMap::new(),
        constants: BTreeMap::new(),
        derived: HashMap::new(),
        variables: HashSet::new(),
        gradients: HashMap::new(),
        declared_calls: Vec::new(),
        steps: 0,
        nesting: 0,
    };
    let endings = checker.outermost(source, differentiates)?;
    let constants = checker.published_constants();
    tensor::simplify(&mut checker.graph, endings);
    Ok(Checked { graph: checker.graph, constants })
}

fn unraw(name: &Ident) -> String {
    syn::ext::IdentExt::unraw(name).to_string()
}

impl Frame {
    fn new(item: ItemId, source: Rc<Source>, generics: Vec<(String, GenericArgument)>, depth: u16) -> Frame {
        let is_unsafe = matches!(source.function.safety, syn::Safety::Unsafe(_));
        Frame {
            item,
            source,
            generics,
            dims: Vec::new(),
            bindings: HashMap::new(),
            bound: Vec::new(),
            depth,
            is_unsafe,
        }
    }

    fn binding(&self, name: &Ident) -> Option<&Binding> {
        self.bindings.get(&name.to_string())?.last()
    }

    fn dims(&self, name: &str) -> Option<&[Dim]> {
        self.dims.iter().find(|known| known.0 == name).map(|known| &known.1[..])
    }

    fn generic(&self, name: &str) -> Option<&GenericArgument> {
        self.generics.iter().find(|known| known.0 == name).map(|known| &known.1)
    }
}

impl Checker<'_> {
    fn outermost(&mut self, source: &Source, differentiates: bool) -> Result<Vec<Ending>> {
        for (_, declared) in source.params.iter().chain(&source.results).flat_map(Layout::leaves) {
            self.element(declared)?;
            self.declare_fixed_dims(declared)?;
        }
        let (mut arguments, mut changed) = (Vec::new(), Vec::new());
        for (param, layout) in source.function.params.iter().zip(&source.params) {
            let (name, home) = (&param.name, param.declared.mutable.then_some(self.graph.params.len()));
            let leaves =
                layout.leaves().into_iter().map(|(fields, declared)| self.parameter(&Place { name, fields }, declared));
            let value = Val::laid_out(layout, &mut leaves.collect::<Result<Vec<_>>>()?.into_iter());
            self.bind(
                name,
                value.clone(),
                if param.declared.mutable { Access::Reference } else { Access::Fixed },
                home,
            );
            arguments.push(value);
            changed.extend(home.map(|home| (name, home)));
        }
        let results = self.body(arguments.clone())?;
        let ending = |Tensor { node, prim, axes }, param| Ending { value: node, element: prim, axes, param };
        let mut endings = Vec::from_iter(gradient::tensors(&results).into_iter().map(|result| ending(result, None)));
        for (name, home) in changed {
            let leaves = gradient::tensors(std::slice::from_ref(self.final_value(name)));
            endings.extend(leaves.into_iter().zip(home..).map(|(leaf, param)| ending(leaf, Some(param))));
        }
        if differentiates {
            endings.extend(self.backward_pass(source, &arguments, &results)?);
        }
        Ok(endings)
    }

    fn parameter(&mut self, place: &Place, declared: &Declared) -> Result<Val> {
        let position = self.graph.params.len();
        self.graph.span = place.name.span();
        let element = self.element(declared)?;
        let axes = declared.axes.as_ref().map(|axes| {
            let dims = axes.iter().map(|axis| match self.frame.dims(&axis.name) {
                Some(dims) => dims[0],
                None => self.declare_dim(&axis.name, if axis.name == ".." { Extent::Leading } else { Extent::Axis }),
            });
            dims.collect::<Vec<Dim>>()
        });
        let node = match &axes {
            Some(axes) => self.graph.resident(Op::Tensor(position), &[], element, axes.clone()),
            None => self.graph.node(Op::Scalar(position), &[], wide(element), Vec::new()),
        };
        let value = Tensor { node, prim: plain(element), axes: axes.clone().unwrap_or_default() };
        self.graph.params.push(tensor::Param { name: place.to_string(), element, axes, is_saved: false });
        Ok(if declared.untyped.is_some() { self.untyped(value, place.name.span()) } else { Val::Tensor(value) })
    }

    /// Checks the current frame's statements, and gives its results as they are declared.
    fn body(&mut self, arguments: Vec<Val>) -> Result<Vec<Val>> {
        let source = self.frame.source.clone();
        let function = &source.function;
        let (value, span) = self.block(&function.body)?;
        let values = match value {
            Val::Tuple(values) if function.returns_tuple || values.is_empty() => values,
            value => vec![value],
        };
        if values.len() != function.results.len() {
            let count = |count| match count {
                0 => "nothing".to_owned(),
                1 => "one tensor".to_owned(),
                count => format!("{count} tensors"),
            };
            let (declared, given) = (count(function.results.len()), count(values.len()));
            return fail(span, format!("`{}` is declared to return {declared}, but gives {given}", function.name));
        }
        let (what, mut results) = ("the return type", Vec::new());
        for (value, layout) in values.into_iter().zip(&source.results) {
            let leaves = self.take_apart(value, layout, what, span)?.into_iter().zip(layout.leaves());
            let leaves =
                leaves.map(|(value, (_, declared))| self.conform(value, declared, what, span).map(Val::Tensor));
            results.push(Val::laid_out(layout, &mut leaves.collect::<Result<Vec<_>>>()?.into_iter()));
        }
        match &function.backward {
            Some(path) => self.declare_gradient(path, arguments, results),
            None => Ok(results),
        }
    }

    /// What a `&mut` parameter of the current frame holds once the body has ended.
    fn final_value(&self, name: &Ident) -> &Val {
        &self.frame.binding(name).expect("a parameter stays bound").value
    }

    fn bind(&mut self, name: &Ident, value: Val, access: Access, home: Option<usize>) {
        let value = self.named(&Place { name, fields: Vec::new() }, &value);
        let binding = Binding { value, access, home, history: Vec::new() };
        self.frame.bindings.entry(name.to_string()).or_default().push(binding);
        self.frame.bound.push(name.to_string());
    }

    /// Gives a value the user's name, and an identity if a gradient is taken with respect to it.
    fn named(&mut self, place: &Place, value: &Val) -> Val {
        let is_variable = self.frame.source.mentions.variables.contains(&place.name.to_string());
        let leaves = value.leaves().into_iter().map(|(fields, leaf)| match leaf.clone() {
            Val::Tensor(tensor) => {
                self.graph.name(tensor.node, &place.within(&fields).to_string());
                Val::Tensor(if is_variable { self.variable(tensor) } else { tensor })
            }
            Val::Tuple(values) if is_variable => {
                Val::Tuple(values.iter().map(|part| self.named(place, part)).collect())
            }
            Val::Loose(loose) if is_variable && loose.class == Class::Float => {
                self.loose(Class::Float, place.name.span(), move |checker, prim| {
                    checker.settle(&loose, prim).map(|tensor| checker.variable(tensor))
                })
            }
            other => other,
        });
        value.with_leaves(&mut { leaves })
    }

    fn variable(&mut self, mut tensor: Tensor) -> Tensor {
        if tensor.prim.is_float() {
            tensor.node = self.graph.mark(Rule::Variable, &[tensor.node], tensor.axes.clone());
            self.variables.insert(tensor.node);
        }
        tensor
    }

    /// The type of a scalar, or of a tensor's elements.
    fn element(&self, declared: &Declared) -> Result<Prim> {
        let prim = self.prim(&declared.element)?;
        if declared.axes.is_some() && !is_element(prim) {
            let message = format!(
                "a tensor cannot hold `{}`; use a type of a fixed width, such as `u32` or `i32`",
                declared.element
            );
            return fail(declared.span, message);
        }
        Ok(prim)
    }

    fn prim(&self, name: &Ident) -> Result<Prim> {
        self.find_prim(name).map_or_else(
            || fail(name.span(), format!("`{name}` is not a number type or a type parameter of this graph")),
            Ok,
        )
    }

    fn find_prim(&self, name: &Ident) -> Option<Prim> {
        let name = name.to_string();
        match self.frame.generic(&name) {
            Some(GenericArgument::Type(prim)) => Some(*prim),
            _ => Prim::from_name(&name),
        }
    }
}
