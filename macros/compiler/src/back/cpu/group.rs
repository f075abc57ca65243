//! The outer part of a kernel: the walk over the grid, and the steps that a group takes as one.
//!
//! Lanes can jump from a region to a target outside it, as in an early return after the last
//! barrier. They are then noted in slots, and later regions leave them out until the target is
//! reached. When no lane is left, the group itself jumps to the nearest target at which some wait.

use super::flow::Kind;
use super::loops::Counted;
use super::regions::{Home, Item, Region, Step};
use super::shape::{Shape, Target};
use super::value::reduction;
use super::writer::{
    Active, Writer, emit, from_numeric, literal, numeric, scalar_type, shaped_type, vector_type, widen,
};
use crate::ir::{Collective, GridKind, GroupSize, Kernel, Op, Size, Stmt, Ty, Value};

impl Writer<'_> {
    pub fn walk_groups(&mut self, kernel: &Kernel) {
        let plan = self.plan;
        self.fills_vectors = kernel.grid == GridKind::Groups
            && match kernel.group_size {
                _ if kernel.body.fragments.is_some() => true,
                GroupSize::Subgroup => true,
                GroupSize::Fixed([Size::Literal(width), ..]) => width.is_multiple_of(16),
                GroupSize::Fixed(_) | GroupSize::Open => false,
            };
        self.bind("vectors".to_owned(), |_| "vector_count::<S>(group_size)".to_owned());
        plan.escapes.iter().for_each(|&target| emit!(self, "let mut {}_any = true;", waiting(target)));
        let clip = if kernel.grid == GridKind::Threads { ".clipped()" } else { "" };
        self.line("while let ::core::option::Option::Some(group_id) = worker.next_group() {");
        emit!(self, "let group = Group::<S>::new(worker, group_id, group_size){clip};");
        self.group_target(Target::Return, |writer| writer.steps(&plan.steps));
        self.line("}");
    }

    pub fn bind_arguments(&mut self, group_size: GroupSize) {
        let body = self.body;
        let counts = (body.inputs.len(), body.buffers().count());
        self.bind("(scalars, buffers)".to_owned(), |_| format!("worker.arguments::<{}, {}>()", counts.0, counts.1));
        for (position, spec_constant) in body.spec_constants.iter().enumerate() {
            let number = format!(
                "<{}>::from_wide_bits(const {{ C::NUMBERS[{position}] }})",
                scalar_type(numeric(spec_constant.ty))
            );
            self.bind(format!("spec_constant{position}"), |_| from_numeric(number, spec_constant.ty, Shape::Uniform));
        }
        for (position, input) in body.inputs.iter().enumerate() {
            let number = format!("<{}>::from_wide_bits(scalars[{position}])", scalar_type(numeric(input.ty)));
            self.bind(format!("input{position}"), |_| from_numeric(number, input.ty, Shape::Uniform));
        }
        let (size, subgroup_size) = match group_size {
            GroupSize::Open => ("worker.launch().group_size".to_owned(), "subgroup_lanes::<S>()"),
            GroupSize::Fixed(axes) => {
                (format!("[{}]", axes.map(|axis| self.size(axis)).join(", ")), "subgroup_lanes::<S>()")
            }
            GroupSize::Subgroup => ("[S::LANES as u32, 1, 1]".to_owned(), "S::LANES as u32"),
        };
        self.bind("checking".to_owned(), |_| "worker.checking()".to_owned());
        self.bind("group_size".to_owned(), |_| size);
        self.bind("group_count".to_owned(), |_| "worker.launch().groups".to_owned());
        self.bind("subgroup_size".to_owned(), |_| subgroup_size.to_owned());
    }

    /// The slots that keep something between regions. Those of a collective hold its operand first.
    pub fn slots(&mut self, item: Item) -> String {
        self.bind(format!("{}_slots", self.name(item)), |writer| {
            let (body, shapes) = (writer.body, writer.shapes);
            let (ty, each) = match item {
                Item::Value(value) if is_collective(&body[value].op) => {
                    (vector_type(numeric(body[value].ty)), "1".to_owned())
                }
                Item::Value(value) => (shaped_type(body[value].ty, shapes.value(value)), "1".to_owned()),
                Item::Variable(variable) => (shaped_type(body[variable].ty, shapes.variable(variable)), "1".to_owned()),
                Item::Array(memory) => (writer.array(memory).0, writer.size(writer.array(memory).1)),
            };
            format!("worker.slots::<{ty}>(vectors.saturating_mul({each} as usize))")
        })
    }

    fn source_slots(&mut self, shuffle: Value) -> String {
        self.bind(format!("sources{}", shuffle.0), |_| "worker.slots::<S::U32>(vectors)".to_owned())
    }

    fn waiting_slots(&mut self, target: Target) -> String {
        self.bind(waiting(target), |_| "worker.slots::<S::Mask>(vectors)".to_owned())
    }

    /// Notes that the active lanes have left for a target outside the region.
    pub fn wait_outside(&mut self, target: Target) {
        let slots = self.waiting_slots(target);
        emit!(self, "{slots}.set(at.index, Mask::or({slots}.get(at.index), mask));\n{slots}_any = true;");
    }

    fn group_target(&mut self, target: Target, inside: impl FnOnce(&mut Self)) {
        if self.plan.escapes.contains(&target) {
            let slots = self.waiting_slots(target);
            emit!(self, "if {slots}_any {{ {slots}.fill(vectors, S::Mask::NONE); {slots}_any = false; }}");
        }
        self.scope(Some(target), Kind::Group, inside);
    }

    fn steps(&mut self, steps: &[Step<'_>]) {
        steps.iter().for_each(|step| self.step(step));
    }

    fn step(&mut self, step: &Step<'_>) {
        match *step {
            Step::Region(ref region) => self.region(region, |writer| writer.block(region.stmts.iter().copied())),
            Step::Stride(ref region) => self.stride(region),
            Step::Once(stmt) => self.stmt(stmt),
            Step::Barrier => self.line("group.barrier();"),
            Step::Native(stmt) => self.fragment(stmt),
            Step::Collective(value) => self.collective(value),
            Step::If { condition, ref then, ref otherwise } => {
                let truth = self.agreed(condition);
                emit!(self, "if {truth} {{");
                self.steps(then);
                self.line("} else {");
                self.steps(otherwise);
                self.line("}");
            }
            Step::Block { label, ref body } => self.group_target(Target::Break(label), |writer| writer.steps(body)),
            Step::Loop { label, ref body } => self.group_target(Target::Break(label), |writer| {
                writer.line("loop {");
                writer.group_target(Target::Continue(label), |writer| writer.steps(body));
                writer.line("}");
            }),
            Step::For { label, index, bounds, ref body } => self.group_target(Target::Break(label), |writer| {
                let bounds = bounds.map(|bound| writer.agreed(bound));
                writer.count_together(index, bounds, false, |writer| {
                    writer.group_target(Target::Continue(label), |writer| writer.steps(body));
                });
            }),
            Step::Jump(target) => emit!(self, "{}", self.leave(target)),
        }
    }

    fn leave(&self, target: Target) -> String {
        format!("break 'scope{};", self.scopes[self.depth_of(target)].number)
    }

    /// The scalar for a value on which the whole group agrees: that of its first thread.
    fn agreed(&mut self, value: Value) -> String {
        self.first_lane(value, "0")
    }

    /// A value in the first lane of one of the group's vectors.
    pub fn first_lane(&mut self, value: Value, vector: &str) -> String {
        if self.plan.home(value) != Home::Vector {
            return self.kept(value);
        }
        let first = self.fetch(value, vector);
        match (self.shapes.value(value), self.body[value].ty) {
            (Shape::Varying, Ty::Bool) => format!("has({first}, 0)"),
            (Shape::Varying, _) => format!("lane({first}, 0)"),
            (Shape::Uniform | Shape::Linear(_), _) => first,
        }
    }

    /// A value from the slot of a vector.
    fn fetch(&mut self, value: Value, vector: &str) -> String {
        let slot = format!("{}.get({vector})", self.slots(Item::Value(value)));
        let info = &self.body[value];
        if is_collective(&info.op) { from_numeric(slot, info.ty, Shape::Varying) } else { slot }
    }

    fn collective(&mut self, value: Value) {
        let Op::Collective(collective, _) = self.body[value].op else { return };
        let slots = self.slots(Item::Value(value));
        match collective {
            Collective::Group(op) => {
                let total = format!("group.reduce::<{}, _>({slots})", reduction(op));
                self.name_value(value, &from_numeric(total, self.body[value].ty, Shape::Uniform));
            }
            Collective::GroupPrefixSum => emit!(self, "group.prefix_sum({slots});"),
            Collective::Subgroup(op) => emit!(self, "group.reduce_subgroups::<{}, _>({slots});", reduction(op)),
            Collective::Shuffle(_) | Collective::ShuffleXor(_) => {
                let sources = self.source_slots(value);
                emit!(self, "group.shuffle({slots}, {sources});");
            }
        }
    }

    fn stride(&mut self, region: &Region<'_>) {
        let [&Stmt::For { label, index, start, end, step, ref body, .. }] = region.stmts[..] else { return };
        emit!(self, "let mut stride = Stride::new({});\nwhile stride.advance() {{", self.kept(step));
        self.region(region, |writer| writer.stride_turn(Counted { label, index, bounds: [start, end, step], body }));
        self.line("}");
    }

    fn region(&mut self, region: &Region<'_>, inside: impl FnOnce(&mut Self)) {
        if !region.exits.is_empty() {
            self.line("let mut stayed = false;");
        }
        self.line(match self.shapes.is_one_vector {
            true => "if let ::core::option::Option::Some(at) = group.vectors().next() {",
            false => "for at in group.vectors() {",
        });
        self.line("let (mut mask, global) = (at.mask, at.global);");
        let is_full = self.fills_vectors && !region.absent.iter().any(|&target| self.shapes.is_divergent(target));
        self.active = if is_full { Active::All } else { Active::Masked };
        region.absent.iter().for_each(|&target| self.leave_out(target));
        let plan = self.plan;
        region.uses.intersection(&plan.kept).for_each(|&item| self.bring_in(item, region.starts.contains(&item)));
        self.scope(region.is_last.then_some(Target::Return), Kind::Branch, |writer| {
            inside(writer);
            region.feeds.into_iter().for_each(|collective| writer.feed(collective));
            if !region.exits.is_empty() {
                writer.line("stayed = true;");
            }
        });
        region.changes.intersection(&plan.kept).for_each(|&item| self.put_back(item));
        self.line("}");
        for &target in &region.exits {
            emit!(self, "if !stayed && {}_any {{ {} }}", waiting(target), self.leave(target));
        }
    }

    /// Where whole vectors leave, the mask of the others stays a constant.
    fn leave_out(&mut self, target: Target) {
        let slots = self.waiting_slots(target);
        if self.shapes.is_divergent(target) {
            emit!(
                self,
                "if {slots}_any {{ mask = Mask::without(mask, {slots}.get(at.index)); if !Mask::any(mask) {{ continue; }} }}"
            );
        } else {
            emit!(self, "if {slots}_any && Mask::any({slots}.get(at.index)) {{ continue; }}");
        }
    }

    fn bring_in(&mut self, item: Item, starts_here: bool) {
        let name = self.name(item);
        match item {
            Item::Value(_) if starts_here => {}
            Item::Value(value) => {
                let slot = self.fetch(value, "at.index");
                emit!(self, "let {name} = {slot};");
            }
            // It must outlive the region's block, to be put back.
            Item::Variable(variable) if starts_here => {
                let (ty, is_varying) = (self.body[variable].ty, self.shapes.variable(variable) == Shape::Varying);
                let zero = literal(ty, 0);
                emit!(self, "let mut {name} = {};", if is_varying { widen(&zero, ty, Shape::Uniform) } else { zero });
            }
            Item::Variable(_) => {
                let slots = self.slots(item);
                emit!(self, "let mut {name} = {slots}.get(at.index);");
            }
            Item::Array(memory) => self.resume_array(memory),
        }
    }

    fn put_back(&mut self, item: Item) {
        match item {
            Item::Array(memory) => self.suspend_array(memory),
            Item::Value(_) | Item::Variable(_) => {
                let slots = self.slots(item);
                emit!(self, "{slots}.set(at.index, {});", self.name(item));
            }
        }
    }

    fn feed(&mut self, value: Value) {
        let Op::Collective(collective, operand) = self.body[value].op else { return };
        let slots = self.slots(Item::Value(value));
        emit!(self, "{slots}.set(at.index, {});", self.numeric_vector(operand));
        if let Some(lanes) = self.source_lanes(collective) {
            let sources = self.source_slots(value);
            emit!(self, "{sources}.set(at.index, {lanes});");
        }
    }
}

fn is_collective(op: &Op) -> bool {
    matches!(op, Op::Collective(..))
}

/// The name of the slots for the lanes that wait at a target.
fn waiting(target: Target) -> String {
    match target {
        Target::Break(label) => format!("broke{}", label.0),
        Target::Continue(label) => format!("continued{}", label.0),
        Target::Return => "returned".to_owned(),
    }
}
