//! The syntax tree of device code.

use std::rc::Rc;

use crate::Position;

pub(crate) type Name = Rc<str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scalar {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

/// A type as it is written. Whether it is `const` does not matter, since writes are found where they happen.
#[derive(Clone, Debug)]
pub(crate) enum Written {
    Void,
    Auto,
    Scalar(Scalar),
    Vector(Scalar, u32),
    /// A `uint3` whose numbers are 1 unless they are given.
    Dim3,
    /// A local name, or [a key](crate::namespaces).
    Named(Name),
    Struct(Rc<Struct>),
    Enum(Rc<Enum>),
    /// A cooperative group: the block, or a tile of it with this many threads.
    Group(Option<Rc<Expr>>),
    Pointer(Box<Written>),
    Reference(Box<Written>),
    Array(Box<Written>, Option<Rc<Expr>>),
}

#[derive(Debug)]
pub(crate) struct Struct {
    pub name: Name,
    pub namespace: Name,
    pub fields: Vec<Declaration>,
    pub layout: Layout,
}

/// What attributes and pragmas make of a struct's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layout {
    Natural,
    Aligned(u16),
    Unknown,
}

#[derive(Debug)]
pub(crate) struct Enum {
    /// Without one, the values decide.
    pub base: Option<Written>,
    pub items: Vec<(Name, Option<Expr>)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Storage {
    pub is_const: bool,
    pub is_static: bool,
    pub is_extern: bool,
    pub is_shared: bool,
    /// `__device__` or `__constant__`.
    pub is_device: bool,
    pub is_kernel: bool,
    pub is_typedef: bool,
    /// It is a reference that can also take a mere value: one to a `const`, or `&&`.
    pub takes_values: bool,
}

#[derive(Debug)]
pub(crate) struct Declaration {
    pub at: Position,
    pub name: Name,
    pub ty: Written,
    pub storage: Storage,
    pub value: Option<Expr>,
}

#[derive(Debug)]
pub(crate) struct Function {
    /// Its type is that of the result.
    pub head: Declaration,
    pub key: Name,
    /// The token from which it is known, which may be in a prototype.
    pub known_from: u32,
    /// A type parameter is a `typedef`.
    pub template: Vec<Declaration>,
    pub params: Vec<Declaration>,
    pub body: Vec<Stmt>,
}

#[derive(Debug)]
pub(crate) struct Expr {
    pub at: Position,
    pub kind: ExprKind,
}

#[derive(Debug)]
pub(crate) enum ExprKind {
    Integer(i128, Scalar),
    Float(f64, Scalar),
    String(String),
    Null,
    /// A local name, or [a key](crate::namespaces).
    Name(Name),
    Enumerator(Rc<Enum>, usize),
    /// Only as a template's argument or the operand of `sizeof`.
    Type(Written),
    Unary(&'static str, Box<Expr>),
    /// `++` or `--` after its operand, with the sign of the step.
    Postfix(&'static str, Box<Expr>),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    /// With the operator of a compound assignment, or none.
    Assign(&'static str, Box<Expr>, Box<Expr>),
    Choice(Box<Expr>, Box<Expr>, Box<Expr>),
    Index(Box<Expr>, Box<Expr>),
    Member(Box<Expr>, Name),
    Cast(Written, Box<Expr>),
    /// A cast to a `const` reference to this type, which converts a number and does not reinterpret it.
    Refer(Written, Box<Expr>),
    /// The path as it is written, the template's arguments, and then the function's.
    /// The name of a method, or of a function of cooperative groups, starts with a dot.
    /// A method's object is its first argument.
    Call(Name, Vec<Expr>, Vec<Expr>),
    /// In braces.
    List(Vec<Expr>),
}

#[derive(Debug)]
pub(crate) struct Stmt {
    pub at: Position,
    pub kind: StmtKind,
}

#[derive(Debug)]
pub(crate) enum StmtKind {
    Expr(Expr),
    Declare(Vec<Declaration>),
    Block(Vec<Stmt>),
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    Loop(Box<Loop>),
    /// Each section has its labels, of which `default` is `None`.
    Switch(Expr, Vec<(Vec<Option<Expr>>, Vec<Stmt>)>),
    Break,
    Continue,
    Return(Option<Expr>),
}

#[derive(Debug, Default)]
pub(crate) struct Loop {
    pub start: Vec<Stmt>,
    pub condition: Option<Expr>,
    pub step: Option<Expr>,
    pub body: Vec<Stmt>,
    /// It is a `do`.
    pub tests_last: bool,
}

impl Declaration {
    /// It is a reference that only a variable can be given to.
    pub fn needs_variable(&self) -> bool {
        matches!(self.ty, Written::Reference(_)) && !self.storage.takes_values
    }
}

impl Expr {
    pub fn children(&self) -> Vec<&Expr> {
        use ExprKind::*;
        match &self.kind {
            Integer(..) | Float(..) | String(_) | Null | Name(_) | Enumerator(..) | Type(_) => Vec::new(),
            Unary(_, a) | Postfix(_, a) | Member(a, _) | Cast(_, a) | Refer(_, a) => vec![a],
            Binary(_, a, b) | Assign(_, a, b) | Index(a, b) => vec![a, b],
            Choice(a, b, c) => vec![a, b, c],
            Call(_, _, items) | List(items) => items.iter().collect(),
        }
    }

    /// Whether it or a part of it passes a test.
    pub fn any(&self, test: &mut dyn FnMut(&Expr) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.any(test))
    }
}

impl Stmt {
    /// Whether it or a statement inside it passes a test.
    pub fn any(&self, test: &mut dyn FnMut(&Stmt) -> bool) -> bool {
        let inner: Vec<&Stmt> = match &self.kind {
            StmtKind::Block(body) => body.iter().collect(),
            StmtKind::If(_, then, otherwise) => then.iter().chain(otherwise).collect(),
            StmtKind::Loop(repeated) => repeated.start.iter().chain(&repeated.body).collect(),
            StmtKind::Switch(_, sections) => sections.iter().flat_map(|section| &section.1).collect(),
            _ => Vec::new(),
        };
        test(self) || inner.into_iter().any(|stmt| stmt.any(test))
    }

    pub fn any_expr(&self, test: &mut dyn FnMut(&Expr) -> bool) -> bool {
        self.any(&mut |stmt| {
            let own: Vec<&Expr> = match &stmt.kind {
                StmtKind::Expr(expr)
                | StmtKind::If(expr, ..)
                | StmtKind::Switch(expr, _)
                | StmtKind::Return(Some(expr)) => vec![expr],
                StmtKind::Declare(all) => all.iter().flat_map(|each| &each.value).collect(),
                StmtKind::Loop(repeated) => repeated.condition.iter().chain(&repeated.step).collect(),
                _ => Vec::new(),
            };
            own.into_iter().any(|expr| expr.any(test))
        })
    }
}

/// An operator on integers, before the result is wrapped to its type.
pub(crate) fn fold(sign: &str, a: i128, b: i128) -> Option<i128> {
    let shift = || u32::try_from(b).ok().filter(|&by| by < 64);
    Some(match sign {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => a.checked_rem(b)?,
        "<<" => a << shift()?,
        ">>" => a >> shift()?,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        _ => return None,
    })
}
