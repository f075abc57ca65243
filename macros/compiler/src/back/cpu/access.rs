//! Loads, stores and atomics. The shape of the index picks the form.

use proc_macro2::Span;

use super::regions::Item;
use super::shape::Shape;
use super::writer::{Writer, emit, format_type, from_numeric, numeric, scalar_type, to_numeric, vector_type, widen};
use crate::diagnostics::origin;
use crate::ir::{Access, AtomicOp, Binary, Builtin, Format, Memory, Op, Size, Space, Ty, Value};

/// The longest local array that lives on the stack.
const LONGEST_ON_STACK: u32 = 256;
/// The same, for one that is copied there in each region or whose length only rustc knows. A longer
/// one could not stay in registers anyway.
const LONGEST_MOVED: u32 = 64;
/// How far into an index constants are sought.
const DEEPEST_SUM: u32 = 3;
/// How far into an index its uniform part is sought: a product and a sum for each of three axes, and a window's terms.
const DEEPEST_SPLIT: u32 = 9;

/// An access that the sanitizer can name.
#[derive(PartialEq)]
pub(super) struct Site {
    pub memory: Memory,
    pub file: String,
    pub line: u32,
}

impl Writer<'_> {
    /// Loads the number that is `offset` past an access.
    pub fn load(&mut self, access: Access, offset: usize, span: Span) -> String {
        let (memory, site) = (self.memory(access.memory, access.format), self.site(access.memory, span));
        let (active, term) = (self.active(), self.displacement(access));
        let (index, shape) = self.index(access, offset);
        self.prefetch(access, &memory, &index, shape);
        let (call, result) = match (self.is_local(access), shape) {
            (true, Shape::Uniform) if !self.shapes.varies(access.memory) => (format!("read({index})"), Shape::Uniform),
            (true, Shape::Uniform) => (format!("load({index})"), Shape::Varying),
            (true, _) => (format!("gather(mask, {})", widen(&index, Ty::U32, shape)), Shape::Varying),
            (false, Shape::Uniform) => (format!("read::<S>({index}, {term}, {site})"), Shape::Uniform),
            (false, Shape::Linear(len)) if self.loads_vectors(access) => {
                (format!("load_field::<S, _, {len}>({active}, {index}, {site})"), Shape::Varying)
            }
            (false, Shape::Linear(stride)) => {
                (format!("load::<S, _, {stride}>({active}, {index}, {term}, {site})"), Shape::Varying)
            }
            (false, Shape::Varying)
                if self.outlining().is_empty()
                    && (matches!(self.body[access.index].op, Op::Load(_))
                        || self.is_irregular(access.index, DEEPEST_SPLIT)) =>
            {
                (format!("gather_apart::<S, _>({active}, {index}, {site})"), Shape::Varying)
            }
            (false, Shape::Varying) => (
                format!("gather{}::<S, _>({active}, {}, {site})", self.outlining(), self.spread(access, offset)),
                Shape::Varying,
            ),
        };
        from_numeric(format!("{memory}.{call}"), access.format.ty(), result)
    }

    /// An index comes from the lanes' own data, so it is seldom consecutive.
    fn is_irregular(&self, value: Value, depth: u32) -> bool {
        self.shapes.value(value) == Shape::Varying
            && match &self.body[value].op {
                Op::Load(access) => matches!(self.body[access.memory].space, Space::Buffer { .. }),
                Op::Get(_) | Op::Bound => self.turn_start.is_some() && !self.shapes.is_one_vector,
                Op::Cast(a) if !self.body[*a].ty.is_integer() && self.body[*a].ty != Ty::Bool => true,
                op => depth > 0 && op.operands().iter().any(|&operand| self.is_irregular(operand, depth - 1)),
            }
    }

    /// Each lane wants four numbers from a place of its own.
    pub fn transposes(&self, access: Access, values: &[Value]) -> bool {
        let cannot_race = self.is_input(access) || matches!(self.body[access.memory].space, Space::Shared { .. });
        cannot_race && values.len() == 4 && self.shapes.value(access.index).stride().is_none_or(|stride| stride > 1)
    }

    pub fn load_transposed(&mut self, access: Access, values: &[Value], span: Span) {
        let (memory, site) = (self.memory(access.memory, access.format), self.site(access.memory, span));
        let ((base, offsets), name) = (self.split(access.index, DEEPEST_SPLIT), self.name(Item::Value(values[0])));
        let (base, offsets) = (base.as_deref().unwrap_or("0u32"), offsets.unwrap_or_default());
        emit!(self, "let {name}_fours = {memory}.gather_fours::<S, _>({}, {base}, {offsets}, {site});", self.active());
        values.iter().enumerate().for_each(|(at, &value)| self.name_value(value, &format!("{name}_fours[{at}]")));
    }

    pub fn store(&mut self, access: Access, offset: usize, value: Value, span: Span) {
        let (memory, site) = (self.memory(access.memory, access.format), self.site(access.memory, span));
        let (active, term) = (self.active(), self.displacement(access));
        let (index, shape) = self.index(access, offset);
        let values = self.numeric_vector(value);
        let is_output =
            matches!(self.body[access.memory].space, Space::Buffer { .. }) && !self.loaded.contains(&access.memory);
        let run = self.run.clone().filter(|_| is_output && shape == Shape::Linear(1) && !self.is_cold);
        if let Some(run) = &run {
            emit!(
                self,
                "if {memory}.streams::<S, _>({active}, {index}, {run}) {{ {memory}.stream::<S>({index}, {values}); }} else {{"
            );
        }
        if is_output {
            self.prefetch(access, &memory, &index, shape);
        }
        let call = match (self.is_local(access), shape) {
            (true, _) if !self.shapes.varies(access.memory) => format!("write({index}, {values})"),
            (true, Shape::Uniform) => format!("store(mask, {index}, {values})"),
            (true, _) => format!("scatter(mask, {}, {values})", widen(&index, Ty::U32, shape)),
            (false, Shape::Uniform) => {
                let value =
                    to_numeric(self.lane(value, "first(Mask::bits(mask))"), self.body[value].ty, Shape::Uniform);
                format!("write::<S>({index}, {term}, {value}, {site})")
            }
            (false, Shape::Linear(stride)) => {
                format!("store::<S, _, {stride}>({active}, {index}, {term}, {values}, {site})")
            }
            (false, Shape::Varying) => format!(
                "scatter{}::<S, _>({active}, {}, {values}, {site})",
                self.outlining(),
                self.spread(access, offset)
            ),
        };
        emit!(self, "{memory}.{call};{}", if run.is_some() { " }" } else { "" });
    }

    /// The end of the name of a gather or a scatter.
    fn outlining(&self) -> &'static str {
        if self.is_cold || !self.inlines_gathers { "_outlined" } else { "" }
    }

    /// The base and the offsets of a gather or a scatter.
    fn spread(&self, access: Access, offset: usize) -> String {
        let (base, offsets) = self.split(access.index, DEEPEST_SPLIT);
        format!("Number::add({}, {offset}u32), {}", base.as_deref().unwrap_or("0u32"), offsets.unwrap_or_default())
    }

    /// An index as the sum of a scalar and a vector, either of which may be absent.
    fn split(&self, index: Value, depth: u32) -> (Option<String>, Option<String>) {
        if self.shapes.is_uniform(index) {
            return (Some(self.kept(index)), None);
        }
        // Only the values that a region names itself are brought into it.
        let depth = if self.plan.is_cut { 0 } else { depth };
        let sum = |a: Option<String>, b: Option<String>| {
            a.into_iter().chain(b).reduce(|a, b| format!("Number::add({a}, {b})"))
        };
        match (&self.body[index].op, depth) {
            (&Op::Binary(Binary::Add, a, b), 1..) => {
                let (a, b) = (self.split(a, depth - 1), self.split(b, depth - 1));
                (sum(a.0, b.0), sum(a.1, b.1))
            }
            (&Op::Binary(Binary::Sub, a, b), 1..) if self.shapes.is_uniform(b) => {
                let (scalar, vector) = self.split(a, depth - 1);
                (Some(format!("Number::sub({}, {})", scalar.as_deref().unwrap_or("0u32"), self.kept(b))), vector)
            }
            (&Op::Binary(Binary::Mul, a, b), 1..) if self.shapes.is_uniform(a) || self.shapes.is_uniform(b) => {
                let (varying, factor) = if self.shapes.is_uniform(a) { (b, a) } else { (a, b) };
                let (scalar, vector) = self.split(varying, depth - 1);
                let times = |part: Option<String>, factor| part.map(|part| format!("Number::mul({part}, {factor})"));
                (times(scalar, self.kept(factor)), times(vector, self.vector(factor)))
            }
            _ => match self.shapes.value(index) {
                // What is left of a loop's counter is then the same on every turn.
                shape @ Shape::Linear(_) => (Some(self.kept(index)), Some(widen("0u32", Ty::U32, shape))),
                Shape::Uniform | Shape::Varying => (None, Some(self.vector(index))),
            },
        }
    }

    pub fn atomic(&mut self, op: AtomicOp, access: Access, span: Span) -> String {
        let position = self.body.buffers().position(|buffer| buffer == access.memory);
        if let AtomicOp::Update(Binary::Add, term) = op
            && position.is_some_and(|position| self.body.accumulators.contains(&position))
        {
            let (memory, terms) = (self.memory(access.memory, access.format), self.vector(term));
            return match self.shapes.value(access.index) {
                Shape::Uniform => format!("{memory}.add_sum::<S>(mask, {}, {terms})", self.kept(access.index)),
                Shape::Linear(stride) => {
                    format!("{memory}.add_strided::<S, {stride}>(mask, {}, {terms})", self.kept(access.index))
                }
                Shape::Varying => format!("{memory}.add_each::<S>(mask, {}, {terms})", self.vector(access.index)),
            };
        }
        let (memory, site) = (self.memory(access.memory, access.format), self.site(access.memory, span));
        let (name, operands) = match op {
            AtomicOp::Load => ("Load".to_owned(), format!("[<{}>::splat(0 as _); 2]", vector_type(access.format.ty()))),
            AtomicOp::Store(a) => ("Store".to_owned(), format!("[{}; 2]", self.vector(a))),
            AtomicOp::Swap(a) => ("Swap".to_owned(), format!("[{}; 2]", self.vector(a))),
            AtomicOp::Update(op, a) => (format!("{op:?}"), format!("[{}; 2]", self.vector(a))),
            AtomicOp::CompareExchange { expected, new } => {
                ("CompareExchange".to_owned(), format!("[{}, {}]", self.vector(new), self.vector(expected)))
            }
        };
        format!("{memory}.atomic::<S>(AtomicOp::{name}, mask, {}, {operands}, {site})", self.vector(access.index))
    }

    pub fn multiply_blocks(&mut self, blocks: [Memory; 3], [row, step]: [u32; 2], operands: &[Value], span: Span) {
        let site = self.site(blocks[2], span);
        let blocks =
            blocks.map(|memory| self.memory(memory, self.body[memory].format.expect("a block has one format")));
        let mut operands: Vec<String> = operands.iter().map(|&operand| self.kept(operand)).collect();
        let (is_first, blocks, numbers) = (operands.pop().unwrap_or_default(), blocks.join(", "), operands.join(", "));
        emit!(self, "multiply_blocks::<S, _, {row}, {step}>([{blocks}], [{numbers}], {is_first}, {site});");
    }

    /// Starts a local array that stays within one region.
    pub fn declare_array(&mut self, memory: Memory) {
        let (name, (ty, len)) = (self.name(Item::Array(memory)), self.array(memory));
        if let Size::Literal(len @ ..=LONGEST_ON_STACK) = len {
            emit!(self, "let mut {name}_room = Room::<{ty}, {len}>::EMPTY;\nlet {name} = {name}_room.start();");
        } else {
            let home =
                self.bind(format!("{name}_home"), |writer| format!("worker.slots({} as usize)", writer.size(len)));
            self.make_room(memory);
            emit!(self, "let {name} = {name}_room.start_or({home}, {});", self.size(len));
        }
    }

    /// Makes an array that outlives a region available in it.
    pub fn resume_array(&mut self, memory: Memory) {
        let (name, homes) = (self.name(Item::Array(memory)), self.slots(Item::Array(memory)));
        self.make_room(memory);
        emit!(self, "let {name} = {name}_room.resume({homes}, at.index, {});", self.size(self.array(memory).1));
    }

    pub fn suspend_array(&mut self, memory: Memory) {
        let (name, homes) = (self.name(Item::Array(memory)), self.slots(Item::Array(memory)));
        emit!(self, "{name}_room.suspend({homes}, at.index, {});", self.size(self.array(memory).1));
    }

    fn make_room(&mut self, memory: Memory) {
        let (ty, len) = self.array(memory);
        let room = match len {
            Size::Literal(len @ ..=LONGEST_MOVED) => len,
            Size::Literal(_) => 0,
            Size::SpecConstant(_) => LONGEST_MOVED,
        };
        emit!(self, "let mut {}_room = Room::<{ty}, {room}>::EMPTY;", self.name(Item::Array(memory)));
    }

    /// The vector type and the length of a local array, which holds the wide type.
    pub fn array(&self, memory: Memory) -> (String, Size) {
        match (&self.body[memory].space, self.body[memory].format) {
            (&Space::Local { len }, Some(format)) => (vector_type(numeric(format.ty())), len),
            _ => unreachable!("a local array has a length and one format"),
        }
    }

    pub fn is_input(&self, access: Access) -> bool {
        matches!(self.body[access.memory].space, Space::Buffer { writable: false, .. })
    }

    pub fn is_local(&self, access: Access) -> bool {
        matches!(self.body[access.memory].space, Space::Local { .. })
    }

    fn index(&self, access: Access, offset: usize) -> (String, Shape) {
        let (index, shape) = (self.kept(access.index), self.shapes.value(access.index));
        match offset {
            0 => (index, shape),
            _ => (format!("Number::add({index}, Number::splat({offset}u32))"), shape),
        }
    }

    /// The part of an index into shared memory that is known at compile time, or is a fixed step for each turn of
    /// the loop around it.
    fn displacement(&self, access: Access) -> String {
        let mut terms = Vec::new();
        if matches!(self.body[access.memory].space, Space::Shared { .. })
            && self.shapes.value(access.index) != Shape::Varying
        {
            self.constant_terms(access.index, DEEPEST_SUM, &mut terms);
        }
        let sum = terms.into_iter().reduce(|sum, term| format!("Number::add({sum}, {term})"));
        sum.unwrap_or_else(|| "0".to_owned())
    }

    fn constant_terms(&self, sum: Value, depth: u32, terms: &mut Vec<String>) {
        if self.is_constant(sum) || (self.is_steps(sum) && !self.shapes.is_one_vector) {
            terms.push(self.kept(sum));
        } else if let (Op::Binary(Binary::Add, a, b), 1..) = (&self.body[sum].op, depth) {
            [a, b].into_iter().for_each(|&term| self.constant_terms(term, depth - 1, terms));
        }
    }

    fn is_steps(&self, value: Value) -> bool {
        let (&Op::Binary(Binary::Mul, a, b), Some(outer)) = (&self.body[value].op, self.outer) else { return false };
        let [start, _, step] = outer.bounds.map(|bound| self.body.constant(bound));
        !self.plan.is_cut && a == outer.index && (start, step) == (Some(0), Some(1)) && self.is_constant(b)
    }

    /// LLVM will know it, if the macro does not.
    pub fn is_constant(&self, value: Value) -> bool {
        self.is_constant_within(value, DEEPEST_SUM)
    }

    fn is_constant_within(&self, value: Value, depth: u32) -> bool {
        match self.body[value].op {
            Op::Const(_) | Op::SpecConstant(_) | Op::Builtin(Builtin::SubgroupSize) => true,
            Op::Builtin(Builtin::GroupSize(_)) => self.shapes.is_one_vector,
            Op::Binary(_, a, b) => depth > 0 && [a, b].iter().all(|&it| self.is_constant_within(it, depth - 1)),
            _ => false,
        }
    }

    /// The name of a memory, as numbers of the access's format.
    pub fn memory(&mut self, memory: Memory, format: Format) -> String {
        let body = self.body;
        let stored = format_type(if format == Format::Bool { Format::U32 } else { format });
        let name = self.name(Item::Array(memory));
        let position = |is_alike: fn(&Space) -> bool| {
            body.memories[..memory.index()].iter().filter(|info| is_alike(&info.space)).count()
        };
        match body[memory].space {
            Space::Local { .. } => name,
            Space::Shared { len } if body.is_scratch(memory) => {
                self.bind(name, |writer| format!("worker.fragments::<{stored}>({}, group_size)", writer.size(len)))
            }
            Space::Shared { len } => {
                self.bind(name, |writer| format!("worker.shared::<{stored}>({})", writer.size(len)))
            }
            Space::Table { .. } => self.bind(name, |_| {
                let position = position(|space| matches!(space, Space::Table { .. }));
                format!("table::<{}>(const {{ C::TABLES[{position}] }})", scalar_type(numeric(format.ty())))
            }),
            Space::Buffer { writable, .. } => self.bind(format!("{name}_as{}", stored.to_ascii_lowercase()), |_| {
                let space = if writable { "WRITABLE" } else { "READ_ONLY" };
                format!(
                    "buffer::<{stored}, {space}>(buffers[{}])",
                    position(|space| matches!(space, Space::Buffer { .. }))
                )
            }),
        }
    }

    /// What the sanitizer needs to watch an access. Memory that cannot race has no sites.
    pub fn site(&mut self, memory: Memory, span: Span) -> String {
        if !matches!(self.body[memory].space, Space::Shared { .. } | Space::Buffer { writable: true, .. })
            || self.body.is_scratch(memory)
        {
            return "UNWATCHED".to_owned();
        }
        self.bind("sanitizer".to_owned(), |_| "worker.sanitizer()".to_owned());
        let (file, line) = origin(span);
        let site = Site { memory, file, line };
        if self.sites.last() != Some(&site) {
            self.sites.push(site);
        }
        format!("(sanitizer, {})", self.sites.len() - 1)
    }
}
