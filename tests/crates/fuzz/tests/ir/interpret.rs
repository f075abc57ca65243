//! Runs one thread of a body that uses no shared memory and writes no buffer.

use kernova::__private::Launch;
use kernova_compiler::ir::*;
use kernova_fuzz::Random;

/// A thread's position in the grid.
#[derive(Clone, Copy, Debug)]
pub struct Grid([u32; 3]);

impl Grid {
    pub fn launch<'a>(kernel: &Kernel, random: &mut Random, scalars: &'a [u64]) -> Launch<'a> {
        let group_size = match kernel.group_size {
            GroupSize::Fixed([Size::Literal(x), Size::Literal(y), Size::Literal(z)]) => [x, y, z],
            _ => [random.pick(&[1, 2, 4]), random.pick(&[1, 2]), 1],
        };
        let wanted = [1 + random.below(7) as u32, 1 + random.below(3) as u32, 1];
        let groups = std::array::from_fn(|axis| wanted[axis].div_ceil(group_size[axis]));
        let whole = std::array::from_fn(|axis| groups[axis] * group_size[axis]);
        Launch { threads: if kernel.grid == GridKind::Groups { whole } else { wanted }, groups, group_size, scalars }
    }

    pub fn threads(launch: &Launch) -> impl Iterator<Item = Grid> + use<> {
        let [width, height, _] = launch.threads;
        (0..height).flat_map(move |y| (0..width).map(move |x| Grid([x, y, 0])))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum End {
    Finished,
    Faulted(String),
    /// It looped for too long.
    Exhausted,
}

pub struct Trace {
    /// The printed numbers.
    pub events: Vec<u64>,
    /// Each barrier that was reached, with the turn of each loop around it.
    pub barriers: Vec<(*const Stmt, Vec<u32>)>,
    pub largest_index: Option<u64>,
    pub end: End,
}

pub fn run(body: &Body, launch: &Launch, thread: Grid, skip_hoisted: bool) -> Trace {
    let mut machine = Machine {
        body,
        launch,
        thread,
        skip_hoisted,
        values: vec![0; body.values.len()],
        variables: vec![0; body.variables.len()],
        arrays: vec![[0; 4]; body.memories.len()],
        turns: Vec::new(),
        fuel: 200,
        trace: Trace { events: Vec::new(), barriers: Vec::new(), largest_index: None, end: End::Finished },
    };
    if let Err(Jump::End(end)) = machine.block(&body.block) {
        machine.trace.end = end;
    }
    machine.trace
}

enum Jump {
    Break(Label),
    Continue(Label),
    End(End),
}

struct Machine<'a> {
    body: &'a Body,
    launch: &'a Launch<'a>,
    thread: Grid,
    skip_hoisted: bool,
    values: Vec<u64>,
    variables: Vec<u64>,
    arrays: Vec<[u64; 4]>,
    turns: Vec<u32>,
    fuel: u32,
    trace: Trace,
}

impl Machine<'_> {
    fn block(&mut self, block: &Block) -> Result<(), Jump> {
        block.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Jump> {
        match *stmt {
            Stmt::Define(value) => self.values[value.index()] = self.compute(value),
            Stmt::Declare(variable, value) | Stmt::Set(variable, value) => {
                self.variables[variable.index()] = self.get(value);
            }
            Stmt::DeclareArray(memory) => self.arrays[memory.index()] = [0; 4],
            Stmt::Store { access, value, .. } => {
                let index = self.get(access.index) as usize;
                self.arrays[access.memory.index()][index] = self.get(value);
            }
            Stmt::If { condition, ref then, ref otherwise, .. } => {
                self.block(if self.get(condition) != 0 { then } else { otherwise })?;
            }
            Stmt::Block { label, ref body } => match self.block(body) {
                Err(Jump::Break(target)) if target == label => {}
                other => other?,
            },
            Stmt::Loop { label, ref body } => self.repeat(label, body, None, 0..u64::MAX)?,
            Stmt::For { label, index, start, end, step, ref body, .. } => {
                let indices = (self.get(start)..self.get(end)).step_by(self.get(step) as usize);
                self.repeat(label, body, Some(index), indices)?;
            }
            Stmt::Break(label) => return Err(Jump::Break(label)),
            Stmt::Continue(label) => return Err(Jump::Continue(label)),
            Stmt::Return => return Err(Jump::End(End::Finished)),
            Stmt::Barrier(_) => self.trace.barriers.push((stmt, self.turns.clone())),
            Stmt::Check { hoisted: true, .. } if self.skip_hoisted => {}
            Stmt::Check { condition, message, ref values, .. } => {
                let holds = match condition {
                    Condition::Holds(truth) => self.get(truth) != 0,
                    Condition::Below { index, len } => {
                        self.trace.largest_index = self.trace.largest_index.max(Some(self.get(index)));
                        self.get(index) < self.get(len)
                    }
                };
                if !holds {
                    let values: Vec<_> = values.iter().map(|&value| self.get(value)).collect();
                    return Err(Jump::End(End::Faulted(format!("{:?} {values:?}", self.body[message].text))));
                }
            }
            Stmt::Print { ref values, .. } => values.iter().for_each(|&value| self.trace.events.push(self.get(value))),
            Stmt::LoadVector { .. } | Stmt::StoreVector { .. } | Stmt::Native { .. } => {
                unreachable!("the generator makes no vectors")
            }
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        label: Label,
        body: &Block,
        index: Option<Value>,
        indices: impl Iterator<Item = u64>,
    ) -> Result<(), Jump> {
        for (turn, number) in (0..).zip(indices) {
            self.fuel = self.fuel.checked_sub(1).ok_or(Jump::End(End::Exhausted))?;
            if let Some(index) = index {
                self.values[index.index()] = number;
            }
            self.turns.push(turn);
            let result = self.block(body);
            self.turns.pop();
            match result {
                Err(Jump::Break(target)) if target == label => break,
                Err(Jump::Continue(target)) if target == label => {}
                other => other?,
            }
        }
        Ok(())
    }

    fn get(&self, value: Value) -> u64 {
        if self.body[value].op.is_free() { self.compute(value) } else { self.values[value.index()] }
    }

    fn compute(&self, value: Value) -> u64 {
        let (ValueInfo { ty, op, .. }, launch, Grid(position)) = (&self.body[value], self.launch, self.thread);
        match *op {
            Op::Input(input) => launch.scalars[input.index()],
            Op::Builtin(builtin) => u64::from(match builtin {
                Builtin::GlobalId(axis) => position[axis as usize],
                Builtin::LocalId(axis) => position[axis as usize] % launch.group_size[axis as usize],
                Builtin::GroupId(axis) => position[axis as usize] / launch.group_size[axis as usize],
                Builtin::GroupSize(axis) => launch.group_size[axis as usize],
                Builtin::GroupCount(axis) => launch.groups[axis as usize],
                _ => unreachable!("the generator uses no subgroups"),
            }),
            Op::Get(variable) => self.variables[variable.index()],
            Op::Load(access) => self.arrays[access.memory.index()][self.get(access.index) as usize],
            // Only a division whose check was wrongly dropped has no result, and the traces then differ.
            _ => evaluate(self.body, *ty, op, |operand| Some(self.get(operand))).unwrap_or(0xBAD),
        }
    }
}
