//! The tensor IR: one flat list of whole-tensor operations, with every called graph inlined.
//!
//! A node's operands come before it. A node has only the dimensions that its value depends on, so
//! broadcasting costs nothing, and it has only a computing type, so halves round where a node says so.

mod affine;
mod attention;
mod build;
mod callee;
mod describe;
mod dims;
mod simplify;

use std::collections::{HashMap, HashSet};
use std::ops::Index;
use std::rc::Rc;

pub(crate) use affine::Affine;
pub(crate) use attention::{Softmax, find_attention, reduced};
pub(crate) use callee::Callee;
pub(crate) use dims::*;
use proc_macro2::{Span, TokenStream};
pub(crate) use simplify::{Ending, simplify};

use crate::front::GenericArgument;
use crate::ir::{self, Binary, Compare, SpecConstantInfo, Ty, TypeParam};
use crate::link::ItemId;
use crate::scalar::Prim;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Node(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Dim(pub u32);

/// One `graph!` function.
#[derive(Clone)]
pub(crate) struct Graph {
    pub name: String,
    pub type_params: Vec<TypeParam>,
    pub params: Vec<Param>,
    pub dims: Vec<DimInfo>,
    pub nodes: Vec<NodeInfo>,
    pub callees: Vec<Callee>,
    pub entries: Vec<Entry>,
    pub spec_constants: Vec<SpecConstantInfo>,
    pub requirements: Vec<Requirement>,
    /// Distinct nodes that lie in memory of their own.
    pub results: Vec<Node>,
    /// The last value of each `&mut` parameter that changes.
    pub updates: Vec<(usize, Node)>,
    /// Calls of entry points that write nothing, which are made for their faults or their printing.
    pub effects: Vec<Node>,
    /// For each matmul that works out a softmax as it goes, that softmax. One that was saved stands under its maximum.
    pub softmaxes: HashMap<Node, Softmax>,
    /// The parameters that hold the maximum and the sum of a softmax in a forward pass's attention.
    pub saved_softmaxes: Vec<[usize; 2]>,
    /// The matmuls of attention that has no axis of queries. Each multiplies a vector by a matrix.
    pub matvecs: HashSet<Node>,
    /// The source of whatever is built next.
    pub span: Span,
    /// How many branches of `if`s enclose whatever is built next.
    pub depth: u16,
    callee_keys: HashMap<String, usize>,
    known: HashMap<(Op, Vec<Node>, Prim, u16), Node>,
}

#[derive(Clone)]
pub(crate) struct Param {
    pub name: String,
    pub element: Prim,
    /// `None` for a host scalar.
    pub axes: Option<Vec<Dim>>,
    /// A forward pass made it, and this graph owns it.
    pub is_saved: bool,
}

#[derive(Clone)]
pub(crate) struct DimInfo {
    pub name: String,
    pub size: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    /// One axis of an argument.
    Axis,
    /// All the axes that `..` stands for.
    Leading,
    /// A `u32` that the host can compute.
    Computed(Node),
}

/// A call of an entry point.
#[derive(Clone)]
pub(crate) struct Entry {
    pub name: String,
    pub item: ItemId,
    /// The generic arguments, as a key holds them.
    pub generics: TokenStream,
    /// How each operand is passed.
    pub arguments: Vec<Passing>,
    pub params: Vec<EntryParam>,
    /// The same generic arguments, as the front end takes them.
    pub instance: Vec<GenericArgument>,
    /// It runs in place of the entry point, on its grid. The operands are then the scalars, and after them this kernel's buffers.
    pub adjoint: Option<Rc<ir::Kernel>>,
}

/// What an entry point gets for one of its parameters.
#[derive(Clone)]
pub(crate) struct EntryParam {
    pub name: String,
    pub passing: Passing,
    pub element: Prim,
    pub axes: Vec<Dim>,
    /// It takes the last axes as one array, vector or struct.
    pub is_compound: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    Scalar(Prim),
    Read,
    Write,
}

/// What the launcher checks before it launches anything.
#[derive(Clone)]
pub(crate) enum Requirement {
    /// The dimension has this size, because of what the text names.
    Size { dim: Dim, size: Node, source: String },
    /// The dimension is not empty, unless one of the others is.
    Choice { method: &'static str, dim: Dim, others: Vec<Dim> },
}

#[derive(Clone, Debug)]
pub(crate) struct NodeInfo {
    pub op: Op,
    pub operands: Vec<Node>,
    /// Never a half or [`Prim::Param`].
    pub prim: Prim,
    /// The layout of a node that lies in memory; for others the order is only a hint.
    pub dims: Vec<Dim>,
    /// The element type, if the operation itself puts the node in memory.
    pub element: Option<Prim>,
    /// It is never repeated in the stages that use it.
    pub has_stage: bool,
    /// It is part of the scores of attention, which are never stored.
    pub on_chip: bool,
    /// It is a sum of products to which the padding of the first factor adds nothing, whatever the second is.
    pub skips_padding: bool,
    /// It is built from more than positions and scalars.
    pub data: bool,
    /// Computing it may fault, so a branch that is not taken must not compute it.
    pub faults: bool,
    /// The depth of the innermost branch that protects a fault in it. Unless this is zero, only that
    /// branch may compute it, so it cannot be stored.
    pub exposure: u16,
    pub depth: u16,
    pub name: Option<String>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// A tensor argument, as it was passed.
    Tensor(usize),
    Scalar(usize),
    /// Encoded as in [`crate::ir::Op::Const`].
    Const(u64),
    SpecConstant(usize),
    Len(Dim),
    Index(Dim),

    Neg,
    Not,
    Binary(Binary),
    Compare(Compare),
    /// To this type, which may be narrower than the node's.
    Cast(Prim),
    /// The condition, the value if it holds, and the value if not.
    Select,
    Call {
        callee: usize,
        result: usize,
    },

    /// Each first name becomes the second, all at once.
    Rename(Vec<(Dim, Dim)>),
    /// The source and the ids.
    Gather(Dim),
    /// Over these dimensions, in ascending order.
    Reduce(Reduction, Vec<Dim>),
    /// A running sum, from the end if `reverse`. With a second operand it is a linear recurrence: each step multiplies
    /// the sum so far by that, and then adds its term.
    Scan {
        dim: Dim,
        reverse: bool,
    },

    /// Puts its operand in the tensor of this parameter, or in a new one.
    Keep(Option<usize>),
    /// Changes its first operand in place. The others are the ids and the values.
    Scatter(Dim, Scattering),
    /// Runs an entry point. It has no value.
    Entry(usize),
    /// What an entry point left in this operand of its own.
    Output(usize),

    /// Its first operand, which differentiation treats as the rule says.
    Mark(Rule),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Product,
    /// These two propagate NaN.
    Max,
    Min,
    /// A maximum that skips NaN, which is cheaper.
    Peak,
    /// The minimum that ends an `argmax` or an `argmin`: of the positions that hold the extreme.
    First,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scattering {
    Replace,
    Add,
    /// Adds, and skips an id that is out of bounds.
    AddInside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rule {
    /// A value with an identity of its own, so that a gradient counts no other path to an equal one.
    Variable,
    Detach,
    /// For these two the second operand is the input, and the gradient has a closed form.
    Softmax(Dim),
    LogSoftmax(Dim),
    /// The arguments of a call that has a declared gradient. It has no value.
    Call(usize),
    /// The result at this position of the call that is the second operand.
    Result(usize),
}

impl Op {
    /// Each element comes from the operands' elements at the same position.
    pub fn is_elementwise(&self) -> bool {
        matches!(self, Op::Neg | Op::Not | Op::Binary(_) | Op::Compare(_) | Op::Cast(_) | Op::Select | Op::Call { .. })
    }
}

impl Node {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Index<Node> for Graph {
    type Output = NodeInfo;

    fn index(&self, node: Node) -> &NodeInfo {
        &self.nodes[node.0 as usize]
    }
}

impl Index<Dim> for Graph {
    type Output = DimInfo;

    fn index(&self, dim: Dim) -> &DimInfo {
        &self.dims[dim.0 as usize]
    }
}

impl Graph {
    pub fn new(name: String, type_params: Vec<TypeParam>, span: Span) -> Graph {
        Graph {
            name,
            type_params,
            params: Vec::new(),
            dims: Vec::new(),
            nodes: Vec::new(),
            callees: Vec::new(),
            entries: Vec::new(),
            spec_constants: Vec::new(),
            requirements: Vec::new(),
            results: Vec::new(),
            updates: Vec::new(),
            effects: Vec::new(),
            softmaxes: HashMap::new(),
            saved_softmaxes: Vec::new(),
            matvecs: HashSet::new(),
            span,
            depth: 0,
            callee_keys: HashMap::new(),
            known: HashMap::new(),
        }
    }

    /// The nodes that these depend on, themselves included, in ascending order.
    pub fn ancestors(&self, ends: impl IntoIterator<Item = Node>) -> Vec<Node> {
        let mut reached = vec![false; self.nodes.len()];
        ends.into_iter().for_each(|end| reached[end.index()] = true);
        for index in (0..reached.len()).rev() {
            if reached[index] {
                self.nodes[index].operands.iter().for_each(|operand| reached[operand.index()] = true);
            }
        }
        (0..reached.len() as u32).map(Node).filter(|node| reached[node.index()]).collect()
    }

    /// The nodes that a caller can observe the work of, in ascending order.
    pub fn live(&self) -> Vec<Node> {
        let updates = self.updates.iter().map(|update| &update.1);
        self.ancestors(self.results.iter().chain(updates).chain(&self.effects).copied())
    }

    /// The size of a dimension, if it is a literal.
    pub fn fixed_size(&self, dim: Dim) -> Option<u32> {
        match self[dim].size {
            Extent::Computed(size) => self.literal(size).map(|bits| bits as u32),
            Extent::Axis | Extent::Leading => None,
        }
    }

    /// A reduction over these is so short that it counts as element-wise work.
    pub fn is_unrolled(&self, over: &[Dim]) -> bool {
        self.fixed_count(over).is_some_and(|count| count <= 4)
    }

    /// The product of some sizes, if all are literals.
    pub fn fixed_count(&self, dims: &[Dim]) -> Option<u32> {
        dims.iter().try_fold(1u32, |count, &dim| count.checked_mul(self.fixed_size(dim)?))
    }

    /// The first of the dimensions that are known to have this one's size.
    pub fn original(&self, dim: Dim) -> Dim {
        if let Extent::Computed(size) = self[dim].size
            && let Op::Len(other) = self[size].op
        {
            return self.original(other);
        }
        dim
    }

    pub fn literal(&self, node: Node) -> Option<u64> {
        match self[node].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn is_float(&self, ty: Ty) -> bool {
        match ty {
            Ty::Param(param) => self.type_params[usize::from(param)].float,
            other => matches!(other, Ty::F32 | Ty::F64),
        }
    }

    /// It is one number, built from sizes and scalar arguments.
    pub fn is_scalar(&self, node: Node) -> bool {
        !self[node].data && self[node].dims.is_empty()
    }

    /// The factors of a sum of products in which each has a dimension of its own: a matmul.
    pub fn factors(&self, node: Node) -> Option<[Node; 2]> {
        let (factors, stand_out) = self.summed_factors(node)?;
        (stand_out == [true; 2] || self.matvecs.contains(&node)).then_some(factors)
    }

    /// The factors of a sum of products if both run along the sum, and whether each has a dimension of its own.
    pub fn summed_factors(&self, node: Node) -> Option<([Node; 2], [bool; 2])> {
        let info = &self[node];
        let (Op::Reduce(Reduction::Sum, over), true) = (&info.op, info.has_stage || info.on_chip) else { return None };
        let product = &self[info.operands[0]];
        let (Op::Binary(Binary::Mul), &[a, b]) = (&product.op, &product.operands[..]) else { return None };
        let stands_out =
            |a: Node, b: Node| self[a].dims.iter().any(|dim| !over.contains(dim) && !self[b].dims.contains(dim));
        let are_summed = overlap(&self[a].dims, over) && overlap(&self[b].dims, over);
        are_summed.then(|| ([a, b], [stands_out(a, b), stands_out(b, a)]))
    }

    /// The operand whose memory this node takes over.
    pub fn base(&self, node: Node) -> Option<Node> {
        let info = &self[node];
        match info.op {
            Op::Scatter(..) => Some(info.operands[0]),
            Op::Output(position) => Some(self[info.operands[0]].operands[position]),
            _ => None,
        }
    }

    /// The parameter whose tensor holds this node.
    pub fn home(&self, mut node: Node) -> Option<usize> {
        while let Some(base) = self.base(node) {
            node = base;
        }
        match self[node].op {
            Op::Tensor(param) | Op::Keep(Some(param)) => Some(param),
            _ => None,
        }
    }

    /// The dimensions that one element is worked out for by a scatter.
    pub fn scattered_dims(&self, node: Node) -> Vec<Dim> {
        let info = &self[node];
        let Op::Scatter(dim, _) = info.op else { return info.dims.clone() };
        let ids = gathered_dims(&info.dims, dim, &self[info.operands[1]].dims);
        union(&ids, &self[info.operands[2]].dims)
    }
}

/// The type in which a graph computes values of this type.
pub(crate) fn wide(prim: Prim) -> Prim {
    match prim {
        Prim::F16 | Prim::BF16 => Prim::F32,
        Prim::Param(param) => Prim::Wide(param),
        other => plain(other),
    }
}

/// A graph does not tell `usize` from `u32`, which has the same values in a kernel.
pub(crate) fn plain(prim: Prim) -> Prim {
    match prim {
        Prim::Usize => Prim::U32,
        Prim::Isize => Prim::I32,
        other => other,
    }
}

pub(crate) fn is_element(prim: Prim) -> bool {
    !matches!(prim, Prim::Usize | Prim::Isize)
}
