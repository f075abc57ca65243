//! The variants of a stage, and how a schedule adds its own.

use kernova_schedules::{HALF_VECTOR, Schedule, VECTOR, VECTOR_BYTES};

use super::Emitter;
use crate::graph::plan::{Footprint, Kind, Order, Plan, Stage};
use crate::graph::tensor::{Dim, Graph, Node};
use crate::ir::{Format, GroupSize, Kernel, Size, Space, Ty};

/// A vector variant repeats the work for each number, which pays only while memory is the limit.
pub(crate) const MAX_VECTOR_COST: u32 = 160;

/// With two tiles on a multiprocessor, one multiplies while the other waits at a barrier. That leaves a thread 128
/// registers, which the tiles all but fill.
pub(crate) const RESIDENT_TILES: u32 = 2;

/// The kernels of one stage. All take the same buffers, and the start of one list of scalars.
pub(crate) struct Lowered {
    /// Each slot, and whether it is written.
    pub buffers: Vec<(usize, bool)>,
    /// These follow the scalars that the runtime chooses.
    pub arguments: Vec<Argument>,
    pub variants: Vec<Variant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    Size(Dim),
    Scalar(usize),
    /// A cast of an `f64` argument or constant. The launcher makes it, so that the device needs no `f64`.
    Narrowed(Node),
}

/// A kernel, and what the launcher makes its [description](kernova_schedules::Variant) from. Positions are among the
/// stage's arguments.
pub(crate) struct Variant {
    pub kernel: Kernel,
    pub target: Target,
    pub schedule: Box<dyn Schedule>,
    pub extents: [Vec<usize>; 4],
    /// The type of each buffer of partial results, and how many reductions share it.
    pub partials: Vec<(Ty, u32)>,
    pub passes: u32,
    pub stores_elements: bool,
    pub cost: u32,
    pub whole_vectors: Vec<Vec<usize>>,
    pub bounds: Vec<(Vec<usize>, u32)>,
    /// It is built only for instances in which each of these type parameters takes at most so many bytes.
    pub narrow: Vec<(u8, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Cpu,
    Gpu,
}

/// How a GPU's thread moves its elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moves {
    Vectors,
    /// Vectors, but single numbers at the ends of each row.
    Peeled,
    Scalars,
}

/// A stage in its graph.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub graph: &'a Graph,
    pub plan: &'a Plan,
    pub stage: &'a Stage,
}

/// A stage that is being lowered for one target.
pub(crate) struct Lowering<'a> {
    pub job: Job<'a>,
    pub footprint: &'a Footprint,
    pub order: &'a Order,
    pub target: Target,
    /// The dimension that these variants take to have size one.
    pub unit: Option<Dim>,
    /// A variant suits all sizes, so the rest of the table would never run.
    pub is_complete: bool,
    pub lowered: &'a mut Lowered,
}

impl Lowering<'_> {
    pub fn add(&mut self, emit: impl FnOnce(&mut Emitter) -> Variant) {
        self.add_narrow(Some(Vec::new()), emit);
    }

    /// The same, for the instances that [`at_most`] has given, if there are any.
    pub fn add_narrow(&mut self, narrow: Option<Vec<(u8, u32)>>, emit: impl FnOnce(&mut Emitter) -> Variant) {
        if let Some(narrow) = narrow {
            let variant = self.build(emit);
            self.lowered.variants.push(Variant { narrow, ..variant });
        }
    }

    /// Adds a variant for each width of such an access that the stage's types can use, the widest first. A vector of
    /// more than one access would leave gaps between those of neighbouring threads.
    pub fn add_widths(&mut self, moves: Moves, emit: impl Fn(&mut Emitter, u32) -> Variant) {
        if moves == Moves::Scalars {
            return self.add(|e| emit(e, 1));
        }
        let variant = self.build(|e| emit(e, VECTOR));
        // What a row has only one of is too little to matter: its results, and the partials after the stage's buffers.
        let stores_little = variant.passes > 0 && !variant.stores_elements;
        let buffers = variant.kernel.body.memories.iter().take(self.lowered.buffers.len());
        let in_vectors = buffers.filter_map(|memory| match memory.space {
            Space::Buffer { aligned: true, writable } if !(writable && stores_little) => memory.format,
            _ => None,
        });
        let formats: Vec<Format> = in_vectors.collect();
        let suits = |width| at_most(formats.iter().copied(), VECTOR_BYTES / width).filter(|_| !formats.is_empty());
        self.add_narrow(suits(HALF_VECTOR), |e| emit(e, HALF_VECTOR));
        self.lowered.variants.extend(suits(VECTOR).map(|narrow| Variant { narrow, ..variant }));
    }

    /// Adds the variants with vectors, if the stage [has them](Lowering::has_vectors), and then the one without.
    pub fn add_all_widths(&mut self, emit: impl Fn(&mut Emitter, u32) -> Variant) {
        if self.has_vectors() {
            self.add_widths(Moves::Vectors, &emit);
        }
        self.add_widths(Moves::Scalars, emit);
    }

    /// Whether a thread should take several neighbours along the stage's innermost loop.
    pub fn has_vectors(&self) -> bool {
        let lane = if self.order.along_rows { self.order.over.last() } else { self.order.dims.last() };
        takes_vectors(self.footprint, lane) && !matches!(self.job.stage.kind, Kind::Scatter(_))
    }

    fn build(&mut self, emit: impl FnOnce(&mut Emitter) -> Variant) -> Variant {
        let mut e = Emitter::new(self.job, &self.lowered.buffers, &self.lowered.arguments, self.target);
        e.unit = self.unit;
        let variant = emit(&mut e);
        self.lowered.arguments = e.arguments;
        Variant { cost: self.footprint.cost.max(1), ..variant }
    }
}

/// Whether a thread should take several neighbours along `lane`. It should not if ids move along it:
/// their loads stay single, and would then lie a vector apart.
pub(crate) fn takes_vectors(footprint: &Footprint, lane: Option<&Dim>) -> bool {
    let suits = |&lane: &Dim| footprint.is_contiguous(lane) && !footprint.has_window_along(lane);
    footprint.cost <= MAX_VECTOR_COST && lane.is_some_and(suits)
}

/// What [`Variant::narrow`] must be for none of these formats to pass a size, if any instance can do that.
pub(crate) fn at_most(formats: impl IntoIterator<Item = Format>, bytes: u32) -> Option<Vec<(u8, u32)>> {
    let mut limits = Vec::new();
    for format in formats {
        match format {
            Format::Wide(_) if bytes < 4 => return None,
            Format::Param(param) | Format::Wide(param) => limits.push((param, bytes)),
            other if other.size() > Some(bytes) => return None,
            _ => {}
        }
    }
    limits.sort_unstable();
    limits.dedup();
    Some(limits)
}

/// A group of so many threads along one axis.
pub(crate) fn group_of(threads: u32) -> GroupSize {
    GroupSize::Fixed([threads, 1, 1].map(Size::Literal))
}
