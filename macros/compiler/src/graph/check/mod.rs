//! Checks the names and types of a graph while building its tensor IR, and inlines the graphs that
//! it calls. Errors stand on the user's tokens, and print the names on both sides.

mod call;
mod constant;
mod expr;
mod generics;
mod inline;
mod method;
mod names;
mod operator;
mod reduce;
mod statement;
mod value;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

pub(crate) use expr::{place_name, unwrapped};
use proc_macro2::{Span, TokenStream};
use syn::{GenericParam, Ident};
use value::{Tensor, Val};

use super::grad::Gradients;
use super::syntax::{self, Declared, Function, Mentions};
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
}

impl Source {
    pub fn parse(tokens: TokenStream) -> Result<Rc<Source>> {
        let function = syntax::parse(tokens)?;
        Ok(Rc::new(Source { mentions: Mentions::of(&function), function }))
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
    /// The outermost function's parameter that holds it.
    home: Option<usize>,
    /// The values that it had before, oldest first.
    history: Vec<Tensor>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Fixed,
    /// Declared with `let mut`.
    Local,
    /// A `&mut` parameter.
    Reference,
}

pub(crate) fn check(program: &Program, source: &Rc<Source>) -> Result<Checked> {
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
        steps: 0,
        nesting: 0,
    };
    let endings = checker.outermost(function)?;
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
    fn outermost(&mut self, function: &Function) -> Result<Vec<Ending>> {
        for declared in function.params.iter().map(|param| &param.declared).chain(&function.results) {
            self.element(declared)?;
            self.declare_fixed_dims(declared)?;
        }
        for (position, param) in function.params.iter().enumerate() {
            self.parameter(position, &param.name, &param.declared)?;
        }
        let results = self.body()?;
        let ending = |tensor: &Tensor, param| Ending {
            value: tensor.node,
            element: tensor.prim,
            axes: tensor.axes.clone(),
            param,
        };
        let mut endings: Vec<Ending> = results.iter().map(|result| ending(result, None)).collect();
        for (position, param) in function.params.iter().enumerate().filter(|param| param.1.declared.mutable) {
            endings.push(ending(self.final_value(&param.name), Some(position)));
        }
        Ok(endings)
    }

    fn parameter(&mut self, position: usize, name: &Ident, declared: &Declared) -> Result<()> {
        self.graph.span = name.span();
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
        self.graph.params.push(tensor::Param { name: unraw(name), element, axes });
        let access = if declared.mutable { Access::Reference } else { Access::Fixed };
        let value = if declared.untyped.is_some() { self.untyped(value, name.span()) } else { Val::Tensor(value) };
        self.bind(name, value, access, declared.mutable.then_some(position));
        Ok(())
    }

    /// Checks the current frame's statements, and gives its results as they are declared.
    fn body(&mut self) -> Result<Vec<Tensor>> {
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
        let results = values.into_iter().zip(&function.results);
        results.map(|(value, declared)| self.conform(value, declared, "the return type", span)).collect()
    }

    /// What a `&mut` parameter of the current frame holds once the body has ended.
    fn final_value(&self, name: &Ident) -> &Tensor {
        match self.frame.binding(name).map(|binding| &binding.value) {
            Some(Val::Tensor(tensor)) => tensor,
            _ => unreachable!("a parameter stays bound to a tensor"),
        }
    }

    fn bind(&mut self, name: &Ident, value: Val, access: Access, home: Option<usize>) {
        let value = self.named(name, value);
        let binding = Binding { value, access, home, history: Vec::new() };
        self.frame.bindings.entry(name.to_string()).or_default().push(binding);
        self.frame.bound.push(name.to_string());
    }

    /// Gives a value the user's name, and an identity if a gradient is taken with respect to it.
    fn named(&mut self, name: &Ident, value: Val) -> Val {
        let Val::Tensor(mut tensor) = value else { return value };
        self.graph.name(tensor.node, &unraw(name));
        if tensor.prim.is_float() && self.frame.source.mentions.variables.contains(&name.to_string()) {
            tensor.node = self.graph.mark(Rule::Variable, &[tensor.node], tensor.axes.clone());
            self.variables.insert(tensor.node);
        }
        Val::Tensor(tensor)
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
