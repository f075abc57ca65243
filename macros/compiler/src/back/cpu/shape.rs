//! Finds how each number varies across the lanes of a vector, and where lanes part.
//!
//! This is finer than uniformity in a group: lanes hold consecutive threads of one row, so they agree
//! on y and z, and on whatever they load from one address. Only active lanes count. A *scope* is a
//! stretch of code after which lanes meet again; it is *divergent* if some lanes may wait at its end
//! while others are still inside.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::speculation::guessed_shape;
use crate::ir::{
    Access, Axis, Binary, Block, Body, Builtin, Collective, Label, Memory, Op, Stmt, Ty, Unary, Value, Variable,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Uniform,
    /// A 32-bit integer that rises by this stride from each lane to the next, wrapping. Like a
    /// uniform number it is kept as a scalar: that of the first lane.
    Linear(u32),
    Varying,
}

/// Where a jump leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Target {
    Break(Label),
    Continue(Label),
    Return,
}

pub(super) struct Shapes {
    /// The group is one vector, so barriers mean nothing and collectives work on lanes.
    pub is_one_vector: bool,
    /// The inputs that are taken to be 1.
    pub ones: Vec<Value>,
    /// The values whose shapes may be [guessed](super::speculation).
    guessable: Option<HashSet<Value>>,
    values: Vec<Shape>,
    variables: Vec<Option<Shape>>,
    varying_arrays: HashSet<Memory>,
    divergent: HashSet<Target>,
    /// The `Set`s that must leave inactive lanes as they are.
    blended: HashSet<*const Stmt>,
    meetings: HashSet<*const Stmt>,
}

impl Shape {
    fn with_stride(stride: u32) -> Shape {
        if stride == 0 { Shape::Uniform } else { Shape::Linear(stride) }
    }

    pub fn stride(self) -> Option<u32> {
        match self {
            Shape::Uniform => Some(0),
            Shape::Linear(stride) => Some(stride),
            Shape::Varying => None,
        }
    }
}

impl Target {
    pub fn of(stmt: &Stmt) -> Option<Target> {
        match *stmt {
            Stmt::Break(label) => Some(Target::Break(label)),
            Stmt::Continue(label) => Some(Target::Continue(label)),
            Stmt::Return => Some(Target::Return),
            _ => None,
        }
    }

    /// Those of the jumps inside `stmt` that lead out of it.
    pub fn leaving(stmt: &Stmt) -> Vec<Target> {
        let (mut inside, mut targets) = (HashSet::new(), Vec::new());
        stmt.walk(&mut |inner| match *inner {
            Stmt::Block { label, .. } | Stmt::Loop { label, .. } | Stmt::For { label, .. } => inside.extend([label]),
            Stmt::Break(label) | Stmt::Continue(label) if inside.contains(&label) => {}
            _ => targets.extend(Target::of(inner)),
        });
        targets
    }
}

impl Shapes {
    pub fn value(&self, value: Value) -> Shape {
        self.values[value.index()]
    }

    pub fn guesses(&self) -> bool {
        self.guessable.is_some()
    }

    pub fn may_guess(&self, value: Value) -> bool {
        self.guessable.as_ref().is_some_and(|guessable| guessable.contains(&value))
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.value(value) == Shape::Uniform
    }

    pub fn variable(&self, variable: Variable) -> Shape {
        self.variables[variable.index()].unwrap_or(Shape::Uniform)
    }

    /// It is a local array whose lanes may hold different numbers.
    pub fn varies(&self, memory: Memory) -> bool {
        self.varying_arrays.contains(&memory)
    }

    pub fn is_divergent(&self, target: Target) -> bool {
        self.divergent.contains(&target)
    }

    pub fn is_blended(&self, set: &Stmt) -> bool {
        self.blended.contains(&std::ptr::from_ref(set))
    }

    /// It is, or holds, a point at which the vectors of a group wait for each other. So they all
    /// reach it, and agree on its condition or range.
    pub fn is_meeting(&self, stmt: &Stmt) -> bool {
        self.meetings.contains(&std::ptr::from_ref(stmt))
    }

    /// It is a `for` whose lanes start at consecutive numbers, and whose body can be a closure that is
    /// inlined twice. No jump can leave a closure, and copying only the innermost of such loops keeps
    /// the code from doubling at each level.
    pub fn counts_from_lanes(&self, stmt: &Stmt) -> bool {
        let Stmt::For { label: own, start, end, step, .. } = *stmt else { return false };
        if self.value(start) != Shape::Linear(1) || !self.is_uniform(end) || !self.is_uniform(step) {
            return false;
        }
        let mut can = Target::leaving(stmt).is_empty();
        stmt.walk(&mut |inner| match *inner {
            Stmt::Break(label) => can &= label != own,
            Stmt::For { label, start, .. } => can &= label == own || self.value(start) != Shape::Linear(1),
            _ => {}
        });
        can
    }

    pub fn has_meetings(&self) -> bool {
        !self.meetings.is_empty()
    }

    fn find_meetings(&mut self, body: &Body, block: &Block) -> bool {
        let mut found = false;
        for stmt in block {
            let holds = stmt.blocks().fold(false, |holds, block| self.find_meetings(body, block) | holds);
            if holds || (stmt.blocks().next().is_none() && stmt.synchronizes(body)) {
                self.meetings.insert(stmt);
                found = true;
            }
        }
        found
    }
}

/// Moves a branch out of its `if` when the other one jumps away. Lanes do not meet again after such an
/// `if`, so the body of a `while` need not be a scope of its own.
pub(super) fn unnest(block: &mut Block) {
    let jumps = |block: &Block| block.last().is_some_and(Stmt::always_jumps);
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(unnest);
        let rest = match &mut stmt {
            Stmt::If { then, otherwise, .. } if jumps(then) != jumps(otherwise) => {
                std::mem::take(if jumps(then) { otherwise } else { then })
            }
            _ => Vec::new(),
        };
        block.push(stmt);
        block.extend(rest);
    }
}

/// The inputs of a kernel are uniform.
pub(super) fn analyze(body: &Body, is_one_vector: bool) -> Shapes {
    solve(body, Given { is_one_vector, ..Given::default() })
}

/// With one lane, nothing varies.
pub(super) fn analyze_one_lane(body: &Body) -> Shapes {
    solve(body, Given { is_one_lane: true, ..Given::default() })
}

pub(super) fn analyze_guessing(body: &Body, general: &Shapes, guessable: HashSet<Value>) -> Shapes {
    solve(body, Given { ones: general.ones.clone(), guessable: Some(guessable), ..Given::default() })
}

/// The shapes if the strides that are mostly 1, and along which lanes run, are 1.
pub(super) fn analyze_dense(body: &Body, general: &Shapes) -> Shapes {
    let is_mostly_one =
        |value: Value| matches!(body[value].op, Op::Input(input) if body.inputs[input.index()].is_mostly_one);
    let ones = body.values.iter().filter_map(|info| match info.op {
        Op::Binary(Binary::Mul, a, b) if !general.is_uniform(a) || !general.is_uniform(b) => {
            [a, b].into_iter().find(|&factor| is_mostly_one(factor))
        }
        _ => None,
    });
    solve(body, Given { ones: Vec::from_iter(BTreeSet::from_iter(ones)), ..Given::default() })
}

/// The inputs of a function vary.
pub(super) fn analyze_function(body: &Body) -> Shapes {
    solve(body, Given { is_one_vector: true, inputs_vary: true, ..Given::default() })
}

#[derive(Default)]
struct Given {
    is_one_vector: bool,
    is_one_lane: bool,
    inputs_vary: bool,
    ones: Vec<Value>,
    guessable: Option<HashSet<Value>>,
}

/// Starts from the best case, and walks the body until nothing gets worse.
fn solve(body: &Body, Given { is_one_vector, is_one_lane, inputs_vary, ones, guessable }: Given) -> Shapes {
    let values = body.values.iter().map(|info| match info.op {
        Op::Input(_) if inputs_vary => Shape::Varying,
        Op::Builtin(Builtin::GlobalId(Axis::X) | Builtin::LocalId(Axis::X) | Builtin::SubgroupLane) if !is_one_lane => {
            Shape::Linear(1)
        }
        _ => Shape::Uniform,
    });
    let mut shapes = Shapes {
        is_one_vector,
        ones,
        guessable,
        values: values.collect(),
        variables: vec![None; body.variables.len()],
        varying_arrays: HashSet::new(),
        divergent: HashSet::new(),
        blended: HashSet::new(),
        meetings: HashSet::new(),
    };
    if !is_one_vector {
        shapes.find_meetings(body, &body.block);
    }
    let mut solver = Solver {
        body,
        shapes,
        scopes: Vec::new(),
        clock: 0,
        ends: HashMap::new(),
        last_reads: vec![0; body.variables.len()],
        depths: vec![0; body.variables.len()],
        array_depths: HashMap::new(),
        changed: false,
    };
    // The first walk only learns where scopes end and where variables are last read.
    for walk in 0.. {
        solver.clock = 0;
        solver.scope(Some(Target::Return), false, false, |solver| solver.block(&body.block));
        if !std::mem::take(&mut solver.changed) && walk > 0 {
            break;
        }
    }
    solver.shapes
}

struct Solver<'a> {
    body: &'a Body,
    shapes: Shapes,
    scopes: Vec<Scope>,
    /// Counts statements and scopes in the order of the text.
    clock: u32,
    /// When each scope ends, by when it starts.
    ends: HashMap<u32, u32>,
    last_reads: Vec<u32>,
    /// How many scopes were open at each variable's declaration.
    depths: Vec<usize>,
    array_depths: HashMap<Memory, usize>,
    changed: bool,
}

struct Scope {
    target: Option<Target>,
    is_divergent: bool,
    is_loop: bool,
    end: u32,
}

impl Solver<'_> {
    fn scope(&mut self, target: Option<Target>, is_divergent: bool, is_loop: bool, inside: impl FnOnce(&mut Self)) {
        self.clock += 1;
        let start = self.clock;
        let is_divergent = is_divergent || target.is_some_and(|target| self.shapes.is_divergent(target));
        self.scopes.push(Scope {
            target,
            is_divergent,
            is_loop,
            end: self.ends.get(&start).copied().unwrap_or(u32::MAX),
        });
        inside(self);
        self.scopes.pop();
        self.ends.insert(start, self.clock);
    }

    fn block(&mut self, block: &Block) {
        for stmt in block {
            self.clock += 1;
            self.stmt(stmt);
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Define(value) => self.shapes.values[value.index()] = self.define(value),
            Stmt::Declare(variable, value) => {
                self.depths[variable.index()] = self.scopes.len();
                self.assign(variable, self.shapes.value(value));
            }
            Stmt::Set(variable, _) if self.inactive_lanes_read(variable) => {
                self.shapes.blended.insert(stmt);
                self.assign(variable, Shape::Varying);
            }
            Stmt::Set(variable, value) => self.assign(variable, self.shapes.value(value)),
            Stmt::LoadVector { access, ref values, .. } => {
                let shape = self.load(access);
                values.iter().for_each(|value| self.shapes.values[value.index()] = shape);
            }
            Stmt::If { condition, .. } => {
                let is_divergent = !self.shapes.is_uniform(condition) && !self.shapes.is_meeting(stmt);
                stmt.blocks().for_each(|branch| self.scope(None, is_divergent, false, |solver| solver.block(branch)));
            }
            Stmt::Block { label, ref body } => {
                self.scope(Some(Target::Break(label)), false, false, |solver| solver.block(body));
            }
            Stmt::Loop { label, ref body } => self.repeat(label, body),
            Stmt::For { label, index, start, end, step, ref body, .. } => {
                if !self.shapes.is_meeting(stmt)
                    && ![start, end, step].iter().all(|&bound| self.shapes.is_uniform(bound))
                {
                    self.diverge(Target::Break(label));
                    self.shapes.values[index.index()] =
                        if self.shapes.is_uniform(step) { self.shapes.value(start) } else { Shape::Varying };
                }
                self.repeat(label, body);
            }
            Stmt::Break(_) | Stmt::Continue(_) | Stmt::Return => {
                let target = Target::of(stmt);
                let mut crossed = self.scopes.iter().rev().take_while(|scope| scope.target != target);
                if let Some(target) = target.filter(|_| crossed.any(|scope| scope.is_divergent)) {
                    self.diverge(target);
                }
            }
            Stmt::DeclareArray(memory) => _ = self.array_depths.insert(memory, self.scopes.len()),
            Stmt::Store { access, .. } | Stmt::StoreVector { access, .. } => {
                if let Some(&depth) = self.array_depths.get(&access.memory)
                    && (self.scopes[depth..].iter().any(|scope| scope.is_divergent)
                        || !stmt.operands().iter().all(|&operand| self.shapes.is_uniform(operand)))
                {
                    self.changed |= self.shapes.varying_arrays.insert(access.memory);
                }
            }
            Stmt::Barrier(_) | Stmt::Check { .. } | Stmt::Print { .. } | Stmt::Native { .. } => {}
        }
    }

    fn repeat(&mut self, label: Label, body: &Block) {
        self.scope(Some(Target::Break(label)), false, true, |solver| {
            solver.scope(Some(Target::Continue(label)), false, false, |solver| solver.block(body));
        });
    }

    fn diverge(&mut self, target: Target) {
        self.changed |= self.shapes.divergent.insert(target);
    }

    fn assign(&mut self, variable: Variable, shape: Shape) {
        let known = &mut self.shapes.variables[variable.index()];
        let joined = Some(if known.is_none_or(|known| known == shape) { shape } else { Shape::Varying });
        // Nothing can have read a variable before its declaration.
        self.changed |= known.is_some() && *known != joined;
        *known = joined;
    }

    /// Whether a lane that is waiting at the end of some open scope may read the variable afterwards.
    /// If none does, the counter of a `while` loop stays linear although lanes leave at different times.
    fn inactive_lanes_read(&self, variable: Variable) -> bool {
        let mut is_repeated = false;
        self.scopes[self.depths[variable.index()]..].iter().any(|scope| {
            let reads = scope.is_divergent && (is_repeated || self.last_reads[variable.index()] > scope.end);
            is_repeated |= scope.is_loop;
            reads
        })
    }

    fn load(&self, access: Access) -> Shape {
        if self.shapes.is_uniform(access.index) && !self.shapes.varies(access.memory) {
            Shape::Uniform
        } else {
            Shape::Varying
        }
    }

    fn define(&mut self, value: Value) -> Shape {
        let op = &self.body[value].op;
        if let Some(shape) =
            self.shapes.may_guess(value).then(|| guessed_shape(self.body, &self.shapes, value)).flatten()
        {
            return shape;
        }
        match *op {
            Op::Get(variable) => {
                let last = &mut self.last_reads[variable.index()];
                *last = self.clock.max(*last);
                self.shapes.variable(variable)
            }
            Op::Load(access) => self.load(access),
            Op::Collective(Collective::Group(_), _) => Shape::Uniform,
            Op::Collective(Collective::Subgroup(_), _) if self.shapes.is_one_vector => Shape::Uniform,
            Op::Collective(..) | Op::Atomic(..) => Shape::Varying,
            _ if op.operands().iter().all(|&operand| self.shapes.is_uniform(operand)) => Shape::Uniform,
            _ if matches!(self.body[value].ty, Ty::U32 | Ty::I32) => {
                self.stride(op).map_or(Shape::Varying, Shape::with_stride)
            }
            _ => Shape::Varying,
        }
    }

    /// The stride of an operation that gives the same first lane if it is applied to first lanes alone.
    fn stride(&self, op: &Op) -> Option<u32> {
        let stride = |value| self.shapes.value(value).stride();
        let literal = |value| {
            self.body.constant(value).map(|bits| bits as u32).or(self.shapes.ones.contains(&value).then_some(1))
        };
        match *op {
            Op::Binary(Binary::Add, a, b) => Some(stride(a)?.wrapping_add(stride(b)?)),
            Op::Binary(Binary::Sub, a, b) => Some(stride(a)?.wrapping_sub(stride(b)?)),
            Op::Binary(Binary::Mul, a, b) => match literal(a) {
                Some(factor) => Some(stride(b)?.wrapping_mul(factor)),
                None => Some(stride(a)?.wrapping_mul(literal(b)?)),
            },
            Op::Binary(Binary::Shl, a, by) => Some(stride(a)?.wrapping_shl(literal(by)?)),
            Op::Unary(Unary::Neg | Unary::Not, a) => Some(stride(a)?.wrapping_neg()),
            // A vector lies within 32 threads that start at a multiple of 32.
            Op::Binary(op, a, b) if self.body[a].op == Op::Builtin(Builtin::LocalId(Axis::X)) => {
                match (op, literal(b).filter(|&by| by > 0)? % 32) {
                    (Binary::Div | Binary::And, 0) | (Binary::Shr, 5..) => Some(0),
                    (Binary::Rem, 0) | (Binary::And, 31) => stride(a),
                    _ => None,
                }
            }
            Op::Cast(a) | Op::Bitcast(a) => stride(a),
            Op::Select(condition, a, b) if self.shapes.is_uniform(condition) && stride(a) == stride(b) => stride(a),
            _ => None,
        }
    }
}
