//! Lowers typed functions to the IR, by running them at compile time on symbolic values.
//!
//! Every call is inlined. Tuples, structs, references, closures and iterators exist only here, as
//! [`Val`]s; what reaches the IR is their numbers.

mod adt;
mod buffer;
mod call;
mod compare;
mod control;
mod dispatch;
mod entry;
mod expr;
mod fragment;
mod glam;
mod layout;
mod message;
mod native;
mod nd_slice;
mod operators;
mod pattern;
mod place;
mod ranges;
mod sizes;
mod slots;
mod val;

use std::collections::HashMap;
use std::rc::Rc;

pub(crate) use entry::{Entry, Passing};
pub(super) use entry::{entry, entry_instance, function};
use proc_macro2::{Span, TokenStream};
use val::Val;

use super::constants::Published;
use super::hir::{Expr, Local, Pattern, Target};
use super::infer::Typed;
use super::types::Type;
use super::units::{Name, Unit, Units};
use crate::diagnostics::Failure;
use crate::ir::{self, Builder, Label};

/// Expressions inside each other, across calls. It keeps the recursion within rustc's stack.
const MAX_DEPTH: usize = 1100;

/// Expressions in one kernel, after inlining.
const MAX_EXPRESSIONS: usize = 500_000;

/// Why an expression gave no value.
enum Stop {
    /// Control never gets past it.
    Diverged,
    Failed(Failure),
}

type Flow<T> = Result<T, Stop>;

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Stop::Failed(failure)
    }
}

/// `None` if control did not get to the end.
fn reached<T>(flow: Flow<T>) -> Flow<Option<T>> {
    match flow {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Diverged) => Ok(None),
        Err(failed) => Err(failed),
    }
}

struct Lowering<'a> {
    units: &'a Units<'a>,
    private: TokenStream,
    builder: Builder,
    /// One for each call in progress. An iterator's functions go back to a loop's frame to run its body.
    frames: Vec<Frame>,
    current: usize,
    slots: slots::Slots,
    /// The user's functions that are being inlined.
    calls: Vec<Name>,
    /// See [`Con::Instance`](super::types::Con::Instance).
    instances: Vec<Type>,
    /// The shape of the first `&mut NdSlice`.
    grid_shape: Vec<ir::Value>,
    /// The alternatives to which the current arm of a `match` is confined.
    chosen: Vec<*const Pattern>,
    /// The `global_index` that has the most axes, and their number.
    index_rank: Option<(Span, usize)>,
    published: HashMap<Name, Rc<Published>>,
    /// The memory of each published table that has been used.
    tables: HashMap<(Name, usize), ir::Memory>,
    /// Where each shared array is declared.
    shared: HashMap<ir::Memory, Span>,
    /// Where a built-in that needs whole groups was first used, and its name.
    needs_groups: Option<(Span, String)>,
    /// Where any built-in was first used, and its name.
    needs_grid: Option<(Span, String)>,
    /// How many more orders of declared derivatives are lowered, and whether any has been met.
    derivatives: usize,
    has_derivatives: bool,
    depth: usize,
    expressions: usize,
}

/// One instance of a function's code.
#[derive(Clone)]
struct Instance {
    unit: Rc<Unit>,
    typed: Rc<Typed>,
    /// A `Con::Generic` in them is a const parameter of the program's root.
    generics: Rc<[Type]>,
    /// For the library's code, the place in the user's code that called it.
    site: Option<Span>,
}

struct Frame {
    instance: Instance,
    locals: HashMap<Local, Val>,
    exits: HashMap<Target, Exit>,
}

/// How to leave a block, a loop or a function.
#[derive(Clone)]
struct Exit {
    leave: ir::Stmt,
    next: Option<ir::Stmt>,
    /// Where a `break` puts its value.
    result: Val,
    taken: bool,
}

impl Exit {
    fn new(label: Label, result: Val) -> Self {
        Exit { leave: ir::Stmt::Break(label), next: Some(ir::Stmt::Continue(label)), result, taken: false }
    }
}

impl<'a> Lowering<'a> {
    fn new(units: &'a Units<'a>, type_params: Vec<ir::TypeParam>, span: Span) -> Self {
        Lowering {
            units,
            private: units.program.map(|program| program.private()).unwrap_or_default(),
            builder: Builder::new(type_params, span),
            frames: Vec::new(),
            current: 0,
            slots: slots::Slots::default(),
            calls: Vec::new(),
            instances: Vec::new(),
            grid_shape: Vec::new(),
            chosen: Vec::new(),
            index_rank: None,
            published: HashMap::new(),
            tables: HashMap::new(),
            shared: HashMap::new(),
            needs_groups: None,
            needs_grid: None,
            derivatives: 0,
            has_derivatives: false,
            depth: 0,
            expressions: 0,
        }
    }

    fn finish(self) -> ir::Body {
        let mut body = self.builder.finish();
        body.block.splice(..0, self.slots.declarations);
        crate::passes::scalarize(&mut body);
        body
    }

    fn frame(&mut self) -> &mut Frame {
        &mut self.frames[self.current]
    }

    fn instance(&self) -> &Instance {
        &self.frames[self.current].instance
    }

    /// A type of the current function, for this instance.
    fn concrete(&self, ty: &Type) -> Type {
        let ty = ty.substitute(&self.instance().generics);
        if ty.prim().is_some() { ty } else { self.units.reveal(&ty) }
    }

    fn type_of(&self, expr: &Expr) -> Type {
        self.concrete(&self.instance().typed.exprs[expr.id])
    }

    /// Attributes whatever is built next to `span`.
    fn at(&mut self, span: Span) {
        self.builder.span = self.instance().site.unwrap_or(span);
    }

    /// Refuses valid Rust, at the current span.
    fn unsupported<T>(&self, message: impl std::fmt::Display) -> Flow<T> {
        Err(Failure::ours(self.builder.span, message).into())
    }

    /// Gives up on what can only be invalid Rust, at the current span.
    fn invalid<T>(&self, what: &str) -> Flow<T> {
        Err(Failure::rustc(self.builder.span, format!("Kernova cannot lower this: {what}")).into())
    }

    /// Runs `lower` one level deeper, within the limits on depth and size.
    fn nested<T>(&mut self, span: Span, lower: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        self.at(span);
        self.expressions += 1;
        if self.depth > MAX_DEPTH {
            return self.unsupported("calls and expressions are nested too deeply here; flatten them with `let`");
        }
        if self.expressions > MAX_EXPRESSIONS {
            return self.unsupported("with its calls inlined this kernel is too large; use loops for repeated work");
        }
        self.depth += 1;
        let result = lower(self);
        self.depth -= 1;
        result
    }

    /// Collects the statements that `lower` builds, and its result if control gets that far.
    fn block<T>(&mut self, lower: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<(ir::Block, Option<T>)> {
        self.builder.open();
        let result = lower(self);
        Ok((self.builder.close(), reached(result)?))
    }
}
