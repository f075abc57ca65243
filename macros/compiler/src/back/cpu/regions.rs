//! Cuts a kernel into regions: the chunks between the points at which a group's threads meet.
//!
//! Each region becomes a loop over the group's vectors. The branches and loops that hold a meeting
//! stand outside those loops, which is sound because the whole group takes them together. What one
//! region leaves for another is kept in a slot for each vector.
//!
//! A loop in which the threads stride through memory together is a region of its own, run one turn at
//! a time for all vectors. One vector at a time, it would use a sliver of each page that it touches.

use std::collections::BTreeSet;

use super::shape::{Shape, Shapes, Target};
use crate::ir::{Block, Body, Builtin, Collective, Label, Memory, Op, Space, Stmt, Value, Variable};

/// With a shorter step, one vector's turns are close together anyway.
const SHORTEST_STRIDE: u64 = 32;

pub(super) struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    /// There may be more than one region.
    pub is_cut: bool,
    homes: Vec<Home>,
    /// The variables that the group holds once, outside the regions, such as the counter of a tree.
    pub common: BTreeSet<Variable>,
    /// What needs slots.
    pub kept: BTreeSet<Item>,
    /// The targets outside regions that jumps inside them lead to.
    pub escapes: BTreeSet<Target>,
}

/// Where a value is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Home {
    /// Once, before any thread runs.
    Launch,
    /// Outside the regions.
    Group,
    /// For each vector.
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Item {
    Value(Value),
    Variable(Variable),
    Array(Memory),
}

pub(super) enum Step<'a> {
    Region(Region<'a>),
    /// Its only statement is a striding loop.
    Stride(Region<'a>),
    /// It computes a value for the whole group, or writes a common variable.
    Once(&'a Stmt),
    Barrier,
    /// An operation on fragments, for each subgroup in turn.
    Native(&'a Stmt),
    /// The region before it has put its operands into slots.
    Collective(Value),
    If {
        condition: Value,
        then: Vec<Step<'a>>,
        otherwise: Vec<Step<'a>>,
    },
    Block {
        label: Label,
        body: Vec<Step<'a>>,
    },
    Loop {
        label: Label,
        body: Vec<Step<'a>>,
    },
    For {
        label: Label,
        index: Value,
        bounds: [Value; 3],
        body: Vec<Step<'a>>,
    },
    Jump(Target),
}

#[derive(Default)]
pub(super) struct Region<'a> {
    pub stmts: Vec<&'a Stmt>,
    /// The collective that follows, whose operands it leaves in slots.
    pub feeds: Option<Value>,
    /// What it uses, and what of that it starts or changes.
    pub uses: BTreeSet<Item>,
    pub starts: BTreeSet<Item>,
    pub changes: BTreeSet<Item>,
    /// The targets that some lanes may have left for already.
    pub absent: Vec<Target>,
    /// If lanes can leave it by a jump: all the targets at which lanes may then wait, innermost first.
    pub exits: Vec<Target>,
    /// Nothing follows it, so a return need only end it.
    pub is_last: bool,
}

impl Plan<'_> {
    pub fn home(&self, value: Value) -> Home {
        self.homes[value.index()]
    }
}

/// Takes every uniform variable for common, and starts again without those that prove not to be.
pub(super) fn plan<'a>(body: &'a Body, shapes: &Shapes) -> Plan<'a> {
    let variables = (0..body.variables.len() as u32).map(Variable);
    let mut common: BTreeSet<Variable> =
        variables.filter(|&variable| shapes.variable(variable) == Shape::Uniform).collect();
    loop {
        let (plan, rejected) = attempt(body, shapes, common);
        if rejected.is_empty() {
            return plan;
        }
        common = &plan.common - &rejected;
    }
}

fn attempt<'a>(body: &'a Body, shapes: &Shapes, common: BTreeSet<Variable>) -> (Plan<'a>, BTreeSet<Variable>) {
    let homes = (0..body.values.len() as u32).map(Value).map(|value| match body[value].op {
        Op::Const(_) | Op::SpecConstant(_) | Op::Input(_) if shapes.is_uniform(value) => Home::Launch,
        Op::Builtin(
            Builtin::GroupSize(_) | Builtin::GroupCount(_) | Builtin::SubgroupSize | Builtin::SubgroupCount,
        ) => Home::Launch,
        Op::Builtin(Builtin::GroupId(_)) => Home::Group,
        _ => Home::Vector,
    });
    let (kept, escapes) = (BTreeSet::new(), BTreeSet::new());
    let plan = Plan { steps: Vec::new(), is_cut: false, homes: homes.collect(), common, kept, escapes };
    let mut planner = Planner { body, shapes, plan, open: Vec::new(), rejected: BTreeSet::new() };
    for stmt in &body.block {
        stmt.walk(&mut |stmt| {
            if let Stmt::Define(value) = *stmt {
                planner.hoist(value, Home::Launch);
            }
        });
    }
    planner.plan.is_cut = shapes.has_meetings() || body.block.iter().any(|stmt| planner.strides(stmt));
    if !planner.plan.is_cut {
        planner.plan.common.clear();
    }
    planner.open.push((Target::Return, false));
    let steps = planner.steps(&body.block, true);
    (Plan { steps, ..planner.plan }, planner.rejected)
}

struct Planner<'a, 'b> {
    body: &'a Body,
    shapes: &'b Shapes,
    plan: Plan<'a>,
    /// The enclosing targets, and whether a region so far has jumped to each.
    open: Vec<(Target, bool)>,
    rejected: BTreeSet<Variable>,
}

impl<'a> Planner<'a, '_> {
    /// Moves a pure value out to `home` if its operands are there. No operation traps, so that is
    /// safe even from under a condition.
    fn hoist(&mut self, value: Value, home: Home) -> bool {
        let op = &self.body[value].op;
        let is_common = matches!(op, Op::Get(variable) if home == Home::Group && self.is_common(*variable));
        let moves = self.plan.home(value) > home
            && (op.is_pure() || is_common)
            && op.operands().iter().all(|&operand| self.plan.home(operand) <= home);
        if moves {
            self.plan.homes[value.index()] = home;
        }
        moves
    }

    fn is_common(&self, variable: Variable) -> bool {
        self.plan.common.contains(&variable) && !self.rejected.contains(&variable)
    }

    fn steps(&mut self, block: &'a Block, is_outermost: bool) -> Vec<Step<'a>> {
        let (mut steps, mut region) = (Vec::new(), Region::default());
        for stmt in block {
            match *stmt {
                // It goes ahead of the region that is being collected.
                Stmt::Define(value) if self.plan.is_cut && self.hoist(value, Home::Group) => {
                    steps.push(Step::Once(stmt));
                }
                Stmt::Declare(variable, value) if self.is_common(variable) && self.plan.home(value) <= Home::Group => {
                    steps.push(Step::Once(stmt));
                }
                Stmt::Set(variable, value) if self.is_common(variable) && self.plan.home(value) <= Home::Group => {
                    steps.extend(self.close(std::mem::take(&mut region)).map(Step::Region));
                    // Lanes that have jumped ahead would not have seen this.
                    if self.open.iter().any(|&(target, is_awaited)| is_awaited && target != Target::Return) {
                        self.rejected.insert(variable);
                    }
                    steps.push(Step::Once(stmt));
                }
                _ if self.shapes.is_meeting(stmt) || self.is_common_exit(stmt) => {
                    region.feeds = if let Stmt::Define(value) = *stmt { Some(value) } else { None };
                    steps.extend(self.close(std::mem::take(&mut region)).map(Step::Region));
                    steps.push(self.meeting(stmt));
                }
                _ if self.strides(stmt) => {
                    steps.extend(self.close(std::mem::take(&mut region)).map(Step::Region));
                    steps.extend(self.close(Region { stmts: vec![stmt], ..Region::default() }).map(Step::Stride));
                }
                _ => match Target::of(stmt) {
                    Some(target) if region.stmts.is_empty() && self.all_can_go(target) && self.plan.is_cut => {
                        steps.push(Step::Jump(target));
                    }
                    _ => region.stmts.push(stmt),
                },
            }
        }
        region.is_last = is_outermost;
        steps.extend(self.close(region).map(Step::Region));
        steps
    }

    /// It is an `if` by which the whole group may jump, as that of a `while` with a barrier in it is.
    fn is_common_exit(&self, stmt: &Stmt) -> bool {
        matches!(*stmt, Stmt::If { condition, .. } if self.plan.is_cut && self.plan.home(condition) <= Home::Group)
            && !Target::leaving(stmt).is_empty()
    }

    fn strides(&self, stmt: &Stmt) -> bool {
        let Stmt::For { step, .. } = *stmt else { return false };
        let is_long = match self.body[step].op {
            Op::Const(step) => step >= SHORTEST_STRIDE,
            Op::Builtin(Builtin::SubgroupSize) => false,
            _ => self.plan.home(step) == Home::Launch,
        };
        if self.shapes.is_one_vector || !is_long || !self.shapes.counts_from_lanes(stmt) {
            return false;
        }
        // An array would be copied in and out at each turn.
        let mut region = Region { stmts: vec![stmt], ..Region::default() };
        self.find_items(&mut region);
        !region.uses.difference(&region.starts).any(|item| matches!(item, Item::Array(_)))
    }

    /// No lane is waiting short of the target.
    fn all_can_go(&self, target: Target) -> bool {
        self.open.iter().rev().take_while(|open| open.0 != target).all(|open| !open.1)
    }

    fn meeting(&mut self, stmt: &'a Stmt) -> Step<'a> {
        stmt.operands().into_iter().for_each(|operand| self.keep(Item::Value(operand)));
        match *stmt {
            Stmt::Define(value) => {
                if matches!(self.body[value].op, Op::Collective(Collective::Group(_), _)) {
                    self.plan.homes[value.index()] = Home::Group;
                }
                Step::Collective(value)
            }
            Stmt::If { condition, ref then, ref otherwise, .. } => {
                Step::If { condition, then: self.steps(then, false), otherwise: self.steps(otherwise, false) }
            }
            Stmt::Block { label, ref body } => Step::Block { label, body: self.inside(&[Target::Break(label)], body) },
            Stmt::Loop { label, ref body } => {
                Step::Loop { label, body: self.inside(&[Target::Break(label), Target::Continue(label)], body) }
            }
            Stmt::For { label, index, start, end, step, ref body, .. } => {
                self.plan.homes[index.index()] = Home::Group;
                let body = self.inside(&[Target::Break(label), Target::Continue(label)], body);
                Step::For { label, index, bounds: [start, end, step], body }
            }
            Stmt::Native { .. } => Step::Native(stmt),
            _ => Step::Barrier,
        }
    }

    fn inside(&mut self, targets: &[Target], body: &'a Block) -> Vec<Step<'a>> {
        let depth = self.open.len();
        self.open.extend(targets.iter().map(|&target| (target, false)));
        let steps = self.steps(body, false);
        self.open.truncate(depth);
        steps
    }

    fn keep(&mut self, item: Item) {
        let is_at_hand = match item {
            Item::Value(value) => self.plan.home(value) != Home::Vector || self.body[value].op.is_free(),
            Item::Variable(variable) => self.is_common(variable),
            Item::Array(_) => false,
        };
        if !is_at_hand {
            self.plan.kept.insert(item);
        }
    }

    fn close(&mut self, mut region: Region<'a>) -> Option<Region<'a>> {
        if region.stmts.is_empty() && region.feeds.is_none() {
            return None;
        }
        if self.plan.is_cut {
            self.find_items(&mut region);
            for &item in &region.changes {
                match item {
                    Item::Variable(variable) if self.is_common(variable) => self.rejected.extend([variable]),
                    _ => {}
                }
            }
            region.uses.difference(&region.starts).for_each(|&item| self.keep(item));
            self.find_exits(&mut region);
        }
        Some(region)
    }

    fn find_exits(&mut self, region: &mut Region<'a>) {
        let waiting = |open: &[(Target, bool)]| open.iter().rev().filter(|open| open.1).map(|open| open.0).collect();
        region.absent = waiting(&self.open);
        let leaving = region.stmts.iter().flat_map(|stmt| Target::leaving(stmt));
        let targets: BTreeSet<Target> =
            leaving.filter(|&target| !(region.is_last && target == Target::Return)).collect();
        if !targets.is_empty() {
            self.open.iter_mut().for_each(|open| open.1 |= targets.contains(&open.0));
            self.plan.escapes.extend(targets);
            region.exits = waiting(&self.open);
        }
    }

    fn find_items(&self, region: &mut Region<'a>) {
        let Region { stmts, feeds, uses, starts, changes, .. } = region;
        let array =
            |memory: Memory| matches!(self.body[memory].space, Space::Local { .. }).then_some(Item::Array(memory));
        uses.extend(feeds.iter().flat_map(|&value| self.body[value].op.operands()).map(Item::Value));
        let mut visit = |stmt: &Stmt| {
            uses.extend(stmt.operands().into_iter().map(Item::Value));
            match *stmt {
                Stmt::Define(value) => {
                    let op = &self.body[value].op;
                    starts.insert(Item::Value(value));
                    uses.extend(op.operands().into_iter().map(Item::Value));
                    match *op {
                        Op::Get(variable) => uses.extend([Item::Variable(variable)]),
                        Op::Load(access) => uses.extend(array(access.memory)),
                        _ => {}
                    }
                }
                Stmt::Declare(variable, _) | Stmt::Set(variable, _) => {
                    uses.insert(Item::Variable(variable));
                    changes.insert(Item::Variable(variable));
                    if matches!(stmt, Stmt::Declare(..)) {
                        starts.insert(Item::Variable(variable));
                    }
                }
                Stmt::DeclareArray(memory) => starts.extend(array(memory)),
                Stmt::Store { access, .. } => {
                    uses.extend(array(access.memory));
                    changes.extend(array(access.memory));
                }
                Stmt::LoadVector { ref values, .. } => starts.extend(values.iter().copied().map(Item::Value)),
                Stmt::For { index, .. } => starts.extend([Item::Value(index)]),
                _ => {}
            }
        };
        stmts.iter().for_each(|stmt| stmt.walk(&mut visit));
    }
}
