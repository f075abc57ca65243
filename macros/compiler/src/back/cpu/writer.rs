//! The text of a function while it is written, and how it names types and values.

use std::collections::HashSet;

use super::access::Site;
use super::flow::Scope;
use super::prefetch::{Ahead, Outer};
use super::regions::{Item, Plan};
use super::shape::{Shape, Shapes};
use super::stretch::Slice;
use crate::ir::{Body, Builtin, Format, Memory, Op, Size, Space, Stmt, Ty, Value};

/// Each has five paths, and takes LLVM as long as some fifty other operations.
const MOST_INLINED_GATHERS: usize = 32;

/// Appends a formatted line to a writer.
macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $writer.line(&line);
    }};
}
pub(super) use emit;

/// What is known of `mask`, the active lanes. The runtime has a type for each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Active {
    All,
    /// The first lanes, but not the last.
    Prefix,
    Masked,
}

pub(super) struct Writer<'a> {
    pub body: &'a Body,
    pub shapes: &'a Shapes,
    /// Linear values are named by their [origins](super::speculation).
    pub at_origin: bool,
    pub slice: Slice,
    pub plan: &'a Plan<'a>,
    /// What runs once, before any thread.
    prelude: String,
    /// The names that it binds.
    bound: HashSet<String>,
    text: String,
    pub scopes: Vec<Scope>,
    /// How many scopes have been opened.
    pub opened: usize,
    /// The depth of the outermost scope that lanes have been sent to since the innermost one opened.
    pub reach: usize,
    /// The width of a group is a multiple of any number of lanes.
    pub fills_vectors: bool,
    pub active: Active,
    /// This code runs only while the kernel's proof holds.
    pub is_proven: bool,
    /// This code runs seldom, so its size matters more than its speed.
    pub is_cold: bool,
    /// Whether gathers and scatters are few enough to be inlined.
    pub inlines_gathers: bool,
    /// The innermost loop that all lanes take together.
    pub outer: Option<Outer>,
    /// The first value that the innermost loop of any kind defines.
    pub turn_start: Option<Value>,
    pub ahead: Ahead,
    /// The indices of this loop that [follow some ids](Writer::look_up_ahead).
    pub looked_up: HashSet<Value>,
    /// How many consecutive threads are sure to come here one after another, if that is known.
    pub run: Option<String>,
    /// The memories that the kernel loads from.
    pub loaded: HashSet<Memory>,
    /// The values that have been defined ahead of their loops.
    pub hoisted: HashSet<Value>,
    pub sites: Vec<Site>,
}

impl<'a> Writer<'a> {
    pub fn new(body: &'a Body, shapes: &'a Shapes, plan: &'a Plan<'a>) -> Self {
        Writer {
            body,
            shapes,
            at_origin: false,
            slice: Slice::default(),
            plan,
            prelude: String::new(),
            bound: HashSet::new(),
            text: String::new(),
            scopes: Vec::new(),
            opened: 0,
            reach: usize::MAX,
            fills_vectors: false,
            active: Active::Masked,
            is_proven: false,
            is_cold: false,
            inlines_gathers: gathers(body, shapes) <= MOST_INLINED_GATHERS,
            outer: None,
            turn_start: None,
            ahead: Ahead::default(),
            looked_up: HashSet::new(),
            run: None,
            loaded: loaded(body),
            hoisted: HashSet::new(),
            sites: Vec::new(),
        }
    }

    pub fn finish(self) -> String {
        self.prelude + &self.text
    }

    pub fn line(&mut self, line: &str) {
        self.text.push_str(line);
        self.text.push('\n');
    }

    /// Binds `name` in the prelude, unless it is bound already, and gives it back.
    pub fn bind(&mut self, name: String, expression: impl FnOnce(&mut Self) -> String) -> String {
        if self.bound.insert(name.clone()) {
            let expression = expression(self);
            self.prelude += &format!("let {name} = {expression};\n");
        }
        name
    }

    /// The user's names are left out, so that kernels which differ only in those have the same text.
    pub fn name(&self, item: Item) -> String {
        match item {
            Item::Value(value) => format!("v{}", value.0),
            Item::Variable(variable) => format!("variable{}", variable.0),
            Item::Array(memory) => format!("memory{}", memory.0),
        }
    }

    /// A value as it is kept: a vector if it is varying, and otherwise its first lane.
    pub fn kept(&self, value: Value) -> String {
        let kept = match self.body[value].op {
            Op::Const(bits) => literal(self.body[value].ty, bits),
            Op::SpecConstant(spec_constant) => format!("spec_constant{}", spec_constant.0),
            Op::Input(input) => format!("input{}", input.0),
            Op::Builtin(builtin) => position(builtin),
            _ => self.name(Item::Value(value)),
        };
        match self.shapes.value(value) {
            Shape::Linear(stride) if self.at_origin => self.origin(value, kept, stride),
            _ => kept,
        }
    }

    /// The active lanes, as the runtime's accesses take them.
    pub fn active(&self) -> &'static str {
        match self.active {
            Active::All => "All",
            Active::Prefix => "Prefix(mask)",
            Active::Masked => "Masked(mask)",
        }
    }

    /// A value as a vector or a mask.
    pub fn vector(&self, value: Value) -> String {
        widen(&self.kept(value), self.body[value].ty, self.shapes.value(value))
    }

    /// A value in the form in which one of this shape is kept.
    pub fn shaped(&self, value: Value, shape: Shape) -> String {
        if shape == Shape::Varying { self.vector(value) } else { self.kept(value) }
    }

    /// The scalar in the lane of a value that the `usize` expression `lane` names.
    pub fn lane(&self, value: Value, lane: &str) -> String {
        match (self.shapes.value(value), self.body[value].ty) {
            (Shape::Uniform, _) => self.kept(value),
            (_, Ty::Bool) => format!("has({}, {lane})", self.kept(value)),
            _ => format!("lane({}, {lane})", self.vector(value)),
        }
    }

    pub fn size(&self, size: Size) -> String {
        match size {
            Size::Literal(number) => format!("{number}u32"),
            Size::SpecConstant(spec_constant) => format!("spec_constant{}", spec_constant.0),
        }
    }
}

fn gathers(body: &Body, shapes: &Shapes) -> usize {
    let mut count = 0;
    let mut visit = |stmt: &Stmt| {
        let access = stmt.access(body).filter(|(access, _)| !matches!(body[access.memory].space, Space::Local { .. }));
        count += usize::from(access.is_some_and(|(access, _)| shapes.value(access.index) == Shape::Varying));
    };
    body.block.iter().for_each(|stmt| stmt.walk(&mut visit));
    count
}

pub(super) fn loaded(body: &Body) -> HashSet<Memory> {
    let mut loaded = HashSet::new();
    let mut visit = |stmt: &Stmt| {
        let stores = matches!(stmt, Stmt::Store { .. } | Stmt::StoreVector { .. });
        loaded.extend(stmt.access(body).filter(|_| !stores).map(|(access, _)| access.memory));
    };
    body.block.iter().for_each(|stmt| stmt.walk(&mut visit));
    loaded
}

/// The vector for an expression that is kept in this shape.
pub(super) fn widen(kept: &str, ty: Ty, shape: Shape) -> String {
    match shape {
        Shape::Uniform => format!("<{}>::splat({kept})", vector_type(ty)),
        Shape::Linear(stride) => format!("linear::<{}>({kept}, {stride})", vector_type(ty)),
        Shape::Varying => kept.to_owned(),
    }
}

/// `at` is the place of the vector that is running.
fn position(builtin: Builtin) -> String {
    match builtin {
        Builtin::GlobalId(axis) => format!("global[{}]", axis as usize),
        Builtin::LocalId(axis) => format!("at.local[{}]", axis as usize),
        Builtin::GroupId(axis) => format!("group_id[{}]", axis as usize),
        Builtin::GroupSize(axis) => format!("group_size[{}]", axis as usize),
        Builtin::GroupCount(axis) => format!("group_count[{}]", axis as usize),
        Builtin::SubgroupSize => "subgroup_size".to_owned(),
        Builtin::SubgroupId => "(at.thread / subgroup_size)".to_owned(),
        Builtin::SubgroupCount => "(group_size[0] * group_size[1] * group_size[2]).div_ceil(subgroup_size)".to_owned(),
        Builtin::SubgroupLane => "(at.thread % subgroup_size)".to_owned(),
    }
}

pub(super) fn literal(ty: Ty, bits: u64) -> String {
    match ty {
        Ty::Bool => (bits != 0).to_string(),
        Ty::I32 => format!("{}i32", bits as i32),
        Ty::U32 => format!("{}u32", bits as u32),
        Ty::I64 => format!("{}i64", bits as i64),
        Ty::U64 => format!("{bits}u64"),
        Ty::F32 if f32::from_bits(bits as u32).is_finite() => format!("{:?}f32", f32::from_bits(bits as u32)),
        Ty::F32 => format!("f32::from_bits({bits:#x})"),
        Ty::F64 if f64::from_bits(bits).is_finite() => format!("{:?}f64", f64::from_bits(bits)),
        Ty::F64 => format!("f64::from_bits({bits:#x})"),
        Ty::Param(param) => format!("literal::<W{param}>({})", literal(Ty::F64, bits)),
    }
}

pub(super) fn scalar_type(ty: Ty) -> String {
    format_type(ty.format())
}

pub(super) fn vector_type(ty: Ty) -> String {
    match ty {
        Ty::Bool => "S::Mask".to_owned(),
        Ty::I32 | Ty::U32 | Ty::I64 | Ty::U64 | Ty::F32 | Ty::F64 => format!("S::{ty:?}"),
        Ty::Param(param) => format!("W{param}::In<S>"),
    }
}

pub(super) fn shaped_type(ty: Ty, shape: Shape) -> String {
    if shape == Shape::Varying { vector_type(ty) } else { scalar_type(ty) }
}

pub(super) fn format_type(format: Format) -> String {
    match format {
        Format::Param(param) => format!("F{param}"),
        Format::Wide(param) => format!("W{param}"),
        _ => format!("{format:?}").to_ascii_lowercase(),
    }
}

/// Memory and collectives handle a `Bool` as a `U32` that is 0 or 1.
pub(super) fn numeric(ty: Ty) -> Ty {
    if ty == Ty::Bool { Ty::U32 } else { ty }
}

/// Converts an expression of type `ty`, kept in `shape`, to the [`numeric`] type.
pub(super) fn to_numeric(expression: String, ty: Ty, shape: Shape) -> String {
    match (ty, shape) {
        (Ty::Bool, Shape::Varying) => format!("Number::select({expression}, S::U32::splat(1), S::U32::splat(0))"),
        (Ty::Bool, _) => format!("({expression} as u32)"),
        _ => expression,
    }
}

/// The inverse of [`to_numeric`].
pub(super) fn from_numeric(expression: String, ty: Ty, shape: Shape) -> String {
    match (ty, shape) {
        (Ty::Bool, Shape::Varying) => format!("Number::equal({expression}, S::U32::splat(1))"),
        (Ty::Bool, _) => format!("({expression} == 1)"),
        _ => expression,
    }
}
