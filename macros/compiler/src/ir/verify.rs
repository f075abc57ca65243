//! Checks the promises of the IR: types, visibility and labels. A failure is a bug of Kernova's,
//! which is better reported here than as a wrong result or as an error in generated code.

use super::*;
use crate::diagnostics::{Error, Result};

/// Verifies a body at whose end `results` are visible. `span` stands for the whole of it.
pub fn verify(body: &Body, results: &[Value], span: Span) -> Result<()> {
    let mut verifier = Verifier {
        body,
        span,
        values: vec![State::Unseen; body.values.len()],
        variables: vec![State::Unseen; body.variables.len()],
        arrays: vec![State::Unseen; body.memories.len()],
        labels: vec![State::Unseen; body.labels as usize],
        loops: vec![false; body.labels as usize],
    };
    verifier.block(&body.block, results).map_err(|problem| {
        Error::new(verifier.span, format!("Kernova built malformed code for this ({problem}); please report the bug"))
    })
}

type Verdict = std::result::Result<(), String>;

macro_rules! ensure {
    ($truth:expr, $($problem:tt)*) => {
        if !$truth {
            return Err(format!($($problem)*));
        }
    };
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Visible,
    Ended,
}

struct Verifier<'a> {
    body: &'a Body,
    /// Of the latest value.
    span: Span,
    values: Vec<State>,
    variables: Vec<State>,
    arrays: Vec<State>,
    labels: Vec<State>,
    loops: Vec<bool>,
}

fn start(state: &mut State, what: impl std::fmt::Debug) -> Verdict {
    ensure!(*state == State::Unseen, "{what:?} is defined twice");
    *state = State::Visible;
    Ok(())
}

impl Verifier<'_> {
    fn block(&mut self, block: &Block, results: &[Value]) -> Verdict {
        for (position, stmt) in block.iter().enumerate() {
            ensure!(!stmt.is_jump() || position + 1 == block.len(), "a statement follows {stmt:?}");
            self.stmt(stmt)?;
        }
        self.visible(results)?;
        for stmt in block {
            match stmt {
                Stmt::Define(value) => self.values[value.index()] = State::Ended,
                Stmt::LoadVector { values, .. } | Stmt::Native { results: values, .. } => {
                    values.iter().for_each(|v| self.values[v.index()] = State::Ended)
                }
                Stmt::Declare(variable, _) => self.variables[variable.index()] = State::Ended,
                Stmt::DeclareArray(memory) => self.arrays[memory.index()] = State::Ended,
                _ => {}
            }
        }
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Verdict {
        let body = self.body;
        self.visible(&stmt.operands())?;
        match *stmt {
            Stmt::Define(value) => {
                let ValueInfo { ty, ref op, span, .. } = body[value];
                self.span = span;
                let operands = op.operands();
                self.visible(&operands)?;
                let types = || operands.iter().map(|&operand| body[operand].ty).collect::<Vec<_>>();
                ensure!(self.is_well_typed(ty, op), "{op:?} cannot turn {:?} into {ty:?}", types());
                match *op {
                    Op::Get(variable) => self.variable(variable, value)?,
                    Op::Load(access) => self.access(access, false, false, &[value])?,
                    Op::Atomic(op, access) => self.access(access, true, op != AtomicOp::Load, &operands[1..])?,
                    _ => {}
                }
                start(&mut self.values[value.index()], value)
            }
            Stmt::Declare(variable, value) => {
                start(&mut self.variables[variable.index()], variable)?;
                self.variable(variable, value)
            }
            Stmt::Set(variable, value) => self.variable(variable, value),
            Stmt::DeclareArray(memory) => {
                ensure!(matches!(body[memory].space, Space::Local { .. }), "`{}` is not local", body[memory].name);
                start(&mut self.arrays[memory.index()], memory)
            }
            Stmt::Store { access, value, .. } => self.access(access, false, true, &[value]),
            Stmt::LoadVector { access, ref values, .. } | Stmt::StoreVector { access, ref values, .. } => {
                ensure!(matches!(values.len(), 2 | 4 | 8), "a vector has {} numbers", values.len());
                let stores = matches!(stmt, Stmt::StoreVector { .. });
                self.access(access, false, stores, values)?;
                if stores { Ok(()) } else { values.iter().try_for_each(|&value| self.bind(value)) }
            }
            Stmt::Native { op, ref operands, ref results, .. } => {
                let (takes, gives) = match op {
                    Native::Fragment(op) => {
                        let (handles, gives) = (vec![Ty::F32; op.handles(operands).len()], op.gives());
                        match op {
                            FragmentOp::Load { .. } | FragmentOp::Store { .. } => {
                                ([vec![Ty::U32; 2], handles].concat(), gives)
                            }
                            FragmentOp::Join(format) => ([handles, FragmentOp::Split(format).gives()].concat(), gives),
                            FragmentOp::Multiply(_) | FragmentOp::Split(_) => (handles, gives),
                        }
                    }
                    Native::Matrix(_) => (vec![Ty::U32; operands.len()], Vec::new()),
                    Native::IsAligned(_) => (Vec::new(), vec![Ty::Bool]),
                    Native::MultiplyBlocks { .. } => ([&[Ty::U32; 6][..], &[Ty::Bool]].concat(), Vec::new()),
                    Native::Copy { .. } => (vec![Ty::U32, Ty::U32, Ty::Bool], Vec::new()),
                    Native::Meet | Native::Commit | Native::Wait(_) => (Vec::new(), Vec::new()),
                    Native::Publish | Native::AwaitProducts { .. } => (Vec::new(), Vec::new()),
                    Native::StartProduct { .. } => (vec![Ty::U32; 2], Vec::new()),
                    Native::LoadBits(_) => (vec![Ty::U32], vec![Ty::U32]),
                    Native::LoadFragments { .. } => (vec![Ty::U32], vec![Ty::U32; 4]),
                    Native::Multiply(format) => ([&[Ty::U32; 6][..], &[format.ty(); 4]].concat(), vec![format.ty(); 4]),
                    Native::Pack(_) => (vec![Ty::F32; 2], vec![Ty::U32]),
                    Native::Unpack(_) => (vec![Ty::U32], vec![Ty::F32; 2]),
                    Native::Exp2 => (vec![Ty::F32], vec![Ty::F32]),
                };
                let are = |values: &[Value], types: Vec<Ty>| values.iter().map(|&value| body[value].ty).eq(types);
                ensure!(are(operands, takes) && are(results, gives), "{op:?} has values of the wrong types");
                results.iter().try_for_each(|&value| self.bind(value))
            }
            Stmt::If { condition, .. } => {
                self.typed(&[condition], Ty::Bool)?;
                stmt.blocks().try_for_each(|block| self.block(block, &[]))
            }
            Stmt::Block { label, ref body } => self.labelled(label, false, body),
            Stmt::Loop { label, ref body } => self.labelled(label, true, body),
            Stmt::For { label, index, start, end, step, ref body, .. } => {
                self.typed(&[index, start, end, step], Ty::U32)?;
                self.bind(index)?;
                self.labelled(label, true, body)?;
                self.values[index.index()] = State::Ended;
                Ok(())
            }
            Stmt::Break(label) | Stmt::Continue(label) => {
                ensure!(self.labels.get(label.0 as usize) == Some(&State::Visible), "{stmt:?} is outside its target");
                ensure!(matches!(stmt, Stmt::Break(_)) || self.loops[label.0 as usize], "{stmt:?} names no loop");
                Ok(())
            }
            Stmt::Return | Stmt::Barrier(_) => Ok(()),
            Stmt::Check { message, ref values, .. } | Stmt::Print { message, ref values } => {
                ensure!(message.index() < body.messages.len(), "{message:?} does not exist");
                ensure!(values.len() <= MAX_MESSAGE_VALUES, "a message has {} values", values.len());
                match *stmt {
                    Stmt::Check { condition: Condition::Holds(truth), .. } => self.typed(&[truth], Ty::Bool),
                    Stmt::Check { condition: Condition::Below { index, len }, .. } => {
                        self.typed(&[index, len], Ty::U32)
                    }
                    _ => Ok(()),
                }
            }
        }
    }

    fn labelled(&mut self, label: Label, is_loop: bool, block: &Block) -> Verdict {
        let index = label.0 as usize;
        ensure!(index < self.labels.len(), "{label:?} does not exist");
        start(&mut self.labels[index], label)?;
        self.loops[index] = is_loop;
        self.block(block, &[])?;
        self.labels[index] = State::Ended;
        Ok(())
    }

    fn bind(&mut self, value: Value) -> Verdict {
        ensure!(self.body[value].op == Op::Bound, "a statement binds {:?}", self.body[value].op);
        start(&mut self.values[value.index()], value)
    }

    fn visible(&self, values: &[Value]) -> Verdict {
        for &value in values {
            ensure!(value.index() < self.values.len(), "{value:?} does not exist");
            let ValueInfo { ty, ref op, .. } = self.body[value];
            let visible = match *op {
                Op::Const(bits) => bits & !evaluate::all_ones(ty) == 0,
                Op::SpecConstant(spec_constant) => self
                    .body
                    .spec_constants
                    .get(spec_constant.index())
                    .is_some_and(|spec_constant| spec_constant.ty == ty),
                Op::Input(input) => self.body.inputs.get(input.index()).is_some_and(|input| input.ty == ty),
                Op::Builtin(_) => ty == Ty::U32,
                _ => self.values[value.index()] == State::Visible,
            };
            ensure!(visible, "{op:?} of type {ty:?} is used where it does not exist");
        }
        Ok(())
    }

    fn typed(&self, values: &[Value], ty: Ty) -> Verdict {
        for &value in values {
            let found = &self.body[value];
            ensure!(found.ty == ty, "{:?} is {:?}, not {ty:?}", found.op, found.ty);
        }
        Ok(())
    }

    fn variable(&self, variable: Variable, value: Value) -> Verdict {
        let info = &self.body[variable];
        ensure!(self.variables[variable.index()] == State::Visible, "`{}` is out of scope", info.name);
        self.typed(&[value], info.ty)
    }

    fn access(&self, access: Access, atomic: bool, writes: bool, values: &[Value]) -> Verdict {
        let MemoryInfo { name, space, format, .. } = &self.body[access.memory];
        let declared = self.arrays[access.memory.index()] == State::Visible;
        ensure!(declared || !matches!(space, Space::Local { .. }), "`{name}` is out of scope");
        ensure!(!(writes && space.is_read_only()), "`{name}` is read-only");
        ensure!(self.body[access.memory].atomic == atomic, "`{name}` mixes atomic and plain accesses");
        // A kernel for tensor cores puts its shared memory to several uses.
        let is_reused = || matches!(space, Space::Shared { .. }) && self.body.cores() != Cores::None;
        ensure!(
            format.is_none_or(|format| format == access.format) || is_reused(),
            "`{name}` does not hold {:?}",
            access.format
        );
        self.typed(&[access.index], Ty::U32)?;
        self.typed(values, access.format.ty())
    }

    fn is_well_typed(&self, ty: Ty, op: &Op) -> bool {
        let of = |value: Value| self.body[value].ty;
        let is_float = |ty| matches!(ty, Ty::F32 | Ty::F64 | Ty::Param(_));
        let is_half = |format| matches!(format, Format::F16 | Format::BF16);
        let has_bits = ty == Ty::Bool || ty.is_integer();
        match *op {
            Op::Const(_) | Op::SpecConstant(_) | Op::Input(_) | Op::Builtin(_) | Op::Bound => false,
            Op::Unary(op, a) => match op {
                Unary::Neg | Unary::Abs => of(a) == ty && (is_float(ty) || ty.is_signed_integer()),
                Unary::Not => of(a) == ty && has_bits,
                Unary::ReverseBits => of(a) == ty && ty.is_integer(),
                Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros => of(a).is_integer() && ty == Ty::U32,
                Unary::IsNan | Unary::IsFinite => is_float(of(a)) && ty == Ty::Bool,
            },
            Op::Binary(op, a, b) => {
                let (applies, right) = match op {
                    Binary::Add | Binary::Sub | Binary::Mul | Binary::Div => (ty != Ty::Bool, ty),
                    Binary::Min | Binary::Max => (ty != Ty::Bool, ty),
                    Binary::Rem => (ty.is_integer(), ty),
                    Binary::MulHigh => (ty == Ty::U32, ty),
                    Binary::And | Binary::Or | Binary::Xor => (has_bits, ty),
                    Binary::Shl | Binary::Shr => (ty.is_integer(), Ty::U32),
                };
                applies && of(a) == ty && of(b) == right
            }
            Op::Compare(_, a, b) => ty == Ty::Bool && of(a) == of(b),
            Op::Select(condition, a, b) => of(condition) == Ty::Bool && of(a) == ty && of(b) == ty,
            Op::Cast(a) => ty != Ty::Bool && (of(a) != Ty::Bool || ty.is_integer()),
            Op::Bitcast(a) => {
                matches!((ty.format().size(), of(a).format().size()), (Some(4), Some(4)) | (Some(8), Some(8)))
            }
            Op::Round(format, a) => ty == format.ty() && of(a) == ty,
            Op::Pack(format, a) => is_half(format) && of(a) == Ty::F32 && ty == Ty::U32,
            Op::Unpack(format, a) => is_half(format) && of(a) == Ty::U32 && ty == Ty::F32,
            Op::Math(_, ref arguments) => is_float(ty) && arguments.iter().all(|&a| of(a) == ty),
            Op::Dot4 { a, b, sum } => [of(a), of(b), of(sum), ty] == [Ty::U32, Ty::U32, Ty::I32, Ty::I32],
            Op::CustomDerivative(_) => false,
            Op::Get(_) | Op::Load(_) => true,
            Op::Atomic(_, access) => ty == access.format.ty() && matches!(access.format.size(), Some(4 | 8)),
            Op::Collective(Collective::Shuffle(lane) | Collective::ShuffleXor(lane), a) => {
                of(a) == ty && of(lane) == Ty::U32
            }
            Op::Collective(_, a) => of(a) == ty,
        }
    }
}
