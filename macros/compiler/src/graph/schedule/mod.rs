//! Lowers each stage to kernels. Sizes are known only at launch, so a stage has a few variants, and
//! the runtime takes the first that suits the device and the sizes.
//!
//! On the CPU a group is one SIMD vector and does a long stretch of work. `runtime/src/graph` sizes
//! the grids, and must agree with the constants here.

mod access;
mod arithmetic;
mod bands;
mod blocks;
mod bunches;
mod cache;
mod chain;
mod columns;
mod emitter;
mod evaluate;
mod fetch;
mod folds;
mod halves;
mod lines;
mod loops;
mod moments;
mod narrow;
mod panels;
mod passes;
mod patch;
mod patches;
mod peeling;
mod planes;
mod riders;
mod rows;
mod running;
mod runs;
mod short_rows;
mod skewed;
mod slides;
mod spread;
mod squares;
mod squares_cpu;
mod tap_sums;
mod tap_sums_cpu;
mod teams;
mod tiles;
mod tiles_cpu;
mod tiles_gpu;
mod tiles_tensor;
mod totals;
mod windows;

use emitter::Emitter;
pub(crate) use runs::{Number, Sliding};
use squares::Turning;
use teams::Reach;

use super::plan::{Chain, Footprint, Kind, Order, Plan, Sides, Stage};
use super::tensor::{Dim, Graph, Node, Op, Scattering};
use crate::ir::{Cores, Format, Kernel, MemoryInfo, Space, Ty};
use crate::scalar::Prim;

/// The widest access of a GPU, and the numbers of four and of two bytes that it holds.
const VECTOR_BYTES: u32 = 16;
const VECTOR: u32 = 4;
const HALF_VECTOR: u32 = 8;
/// The lanes of the CPU's widest vectors.
const MOST_LANES: u32 = 16;
/// A reduction this short is not worth sharing among the threads of a band.
const SHORT_COLUMN: u32 = 32;
/// A vector variant repeats the work for each number, which pays only while memory is the limit.
const MAX_VECTOR_COST: u32 = 160;

/// The kernels of one stage. All take the same buffers, and the start of one list of scalars.
pub(crate) struct Lowered {
    /// Each slot, and whether it is written.
    pub buffers: Vec<(usize, bool)>,
    /// These follow the scalars that the runtime chooses.
    pub arguments: Vec<Argument>,
    pub variants: Vec<Variant>,
    /// The dimension that the variants now being added take to have size one.
    unit: Option<Dim>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    Size(Dim),
    Scalar(usize),
    /// A cast of an `f64` argument or constant. The launcher makes it, so that the device needs no `f64`.
    Narrowed(Node),
}

pub(crate) struct Variant {
    pub kernel: Kernel,
    pub target: Target,
    pub walk: Walk,
    /// Four lists of positions among the arguments. The products of those sizes are what the walk runs over.
    pub extents: [Vec<usize>; 4],
    /// The type of each buffer of partial results, and how many totals share it.
    pub partials: Vec<(Ty, u32)>,
    /// The passes that end in a total.
    pub phases: u32,
    /// A last pass stores a value for each element.
    pub stores_elements: bool,
    pub cost: u32,
    /// It suits only a last extent of at least this size.
    pub shortest: u32,
    /// Its vectors need not fill a row, whose ends it [peels](peeling).
    pub peels: bool,
    /// More lists of positions. It suits only aligned buffers and products that are multiples of [`VECTOR`].
    pub whole_vectors: Vec<Vec<usize>>,
    /// More lists of positions, each with the greatest product that it suits.
    pub bounds: Vec<(Vec<usize>, u32)>,
    /// It is built only for instances in which each of these type parameters takes at most so many bytes.
    pub narrow: Vec<(u8, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Cpu,
    Gpu,
    Both,
}

/// As the runtime's type of this name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Walk {
    Columns { width: u32, in_bands: bool },
    Rows { width: u32 },
    KeptRows { width: u32, most: u32, arrays: u32 },
    ShortRows,
    Folds,
    Windows,
    Planes,
    TapSums,
    Patches { width: u32, patches: [u32; 2], sliding: [Sliding; 2], keeps_taps: bool },
    Tiles { unless_few_rows: bool, unless_few_columns: bool, tiling: Tiling },
    Squares { width: u32 },
    Skewed { output: Format },
    Chain { tile: [u32; 2], fewest_rows: u32 },
    Lines,
    LineGroups,
}

/// As the runtime's type of this name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tiling {
    Small,
    Large,
    Tensor,
    Wide,
}

/// A stage that is being lowered.
#[derive(Clone, Copy)]
struct Job<'a> {
    graph: &'a Graph,
    plan: &'a Plan,
    stage: &'a Stage,
}

pub(crate) fn lower(graph: &Graph, plan: &Plan, stage: &Stage) -> Lowered {
    let mut buffers: Vec<(usize, bool)> = Vec::new();
    for &(_, slot) in stage.reads.iter().chain(&stage.writes) {
        if !buffers.iter().any(|buffer| buffer.0 == slot) {
            buffers.push((slot, stage.writes.iter().any(|write| write.1 == slot)));
        }
    }
    let mut lowered = Lowered { buffers, arguments: Vec::new(), variants: Vec::new(), unit: None };
    let job = Job { graph, plan, stage };
    if let Kind::Product(product) = stage.kind
        && let Some(chain) = Chain::of(graph, stage, &plan.slots, product)
    {
        chain::lower(job, &mut lowered, &chain);
        return lowered;
    }
    let footprint = Footprint::of_stage(graph, stage, &plan.slots, None);
    let order = Order::of(graph, stage, &footprint);
    match stage.kind {
        Kind::Map => {
            transposes(job, &mut lowered, &footprint);
            walks(job, &mut lowered, &footprint, &order);
        }
        Kind::Reduce => {
            narrow::without_tail(job, &mut lowered, &footprint, &order);
            walks(job, &mut lowered, &footprint, &order);
        }
        Kind::Product(product) => {
            products(job, &mut lowered, &footprint, &order, product);
            walks(job, &mut lowered, &footprint, &order);
        }
        Kind::Scan(scan) => lines::scan(job, &mut lowered, &footprint, &order, scan),
        Kind::Scatter(scatter) if matches!(graph[scatter].op, Op::Scatter(_, Scattering::Replace)) => {
            walks(job, &mut lowered, &footprint, &order);
        }
        Kind::Scatter(scatter) => {
            // Only `f32` has atomics, and a CPU is faster without them.
            if let prim @ (Prim::F32 | Prim::Wide(_)) = graph[scatter].prim {
                lowered.add(job, Target::Gpu, |mut emitter| {
                    emitter.is_atomic = true;
                    let narrow = if let Prim::Wide(param) = prim { vec![(param, 4)] } else { Vec::new() };
                    Variant { narrow, ..columns::on_gpu(emitter, &footprint, &order, 1) }
                });
            }
            lines::accumulate(job, &mut lowered, &footprint, scatter);
        }
        Kind::Entry(_) => unreachable!("an entry point has a launcher of its own"),
    }
    lowered
}

fn products(job: Job, lowered: &mut Lowered, footprint: &Footprint, order: &Order, product: Node) {
    let sides = Sides::of(job.graph, job.stage, &job.plan.slots, product);
    // Threads along a side that is short would be idle, so the tiles keep that case.
    let lane = order.dims.last().filter(|_| !order.along_rows);
    let walk_of = |sides: &Sides, tiling| {
        let [unless_few_rows, unless_few_columns] =
            [&sides.rows, &sides.columns].map(|side| !lane.is_some_and(|lane| side.contains(lane)));
        Walk::Tiles { unless_few_rows, unless_few_columns, tiling }
    };
    let walk = |tiling| walk_of(&sides, tiling);
    narrow::products(job, lowered, footprint, order, &sides);
    let swapped = tiles_cpu::swaps(&sides).then(|| Sides::of(job.graph, job.stage, &job.plan.slots, product).swapped());
    let own = swapped.as_ref().unwrap_or(&sides);
    lowered.add(job, Target::Cpu, |emitter| tiles_cpu::emit(emitter, product, own, walk_of(own, Tiling::Small)));
    if let Some(half) = halves::half_type(job, product, &sides.factors.each_ref().map(|factor| factor.node)) {
        let is_plain = |side: usize| {
            let (arguments, node) = (&mut Vec::new(), sides.factors[side].node);
            panels::is_plain(&Emitter::new(job, &[], arguments, Target::Gpu), node, half, sides.lane_axis(side).last())
        };
        let wide = (is_plain(0) && is_plain(1)).then_some((Tiling::Wide, Cores::Warpgroups));
        for (tiling, cores) in
            wide.into_iter().chain([Cores::Warpgroups, Cores::Warps].map(|cores| (Tiling::Tensor, cores)))
        {
            lowered.add(job, Target::Gpu, |emitter| {
                tiles_tensor::emit(emitter, product, &sides, half, cores, walk(tiling))
            });
        }
    }
    // Its sums would take half of a thread's registers in a wider type.
    if let Some(narrow) = at_most([job.graph[product].prim.ty().format()], 4) {
        let large = |emitter: Emitter| tiles_gpu::emit(emitter, product, &sides, walk(Tiling::Large));
        lowered.add(job, Target::Gpu, |emitter| Variant { narrow, ..large(emitter) });
    }
    lowered.add(job, Target::Gpu, |emitter| tiles_gpu::emit(emitter, product, &sides, walk(Tiling::Small)));
}

fn transposes(job: Job, lowered: &mut Lowered, footprint: &Footprint) {
    let Some(turning) = Turning::of(&Emitter::new(job, &[], &mut Vec::new(), Target::Both), footprint) else { return };
    let has_vectors = turning.lanes().into_iter().all(|lane| takes_vectors(footprint, lane));
    lowered.add(job, Target::Cpu, |emitter| turning.emit(emitter, 1));
    lowered.add_widths(job, has_vectors, |emitter, width| turning.emit(emitter, width));
    skewed::lower(job, lowered, &turning);
}

/// The variants that suit any mix of element-wise work and reductions.
fn walks(job: Job, lowered: &mut Lowered, footprint: &Footprint, order: &Order) {
    let lane = if order.along_rows { order.over.last() } else { order.dims.last() };
    let has_vectors = takes_vectors(footprint, lane) && !matches!(job.stage.kind, Kind::Scatter(_));
    if windows::suit(job, footprint, order) && !order.along_rows {
        lowered.add(job, Target::Cpu, |emitter| planes::on_cpu(emitter, footprint, order));
    }
    narrow::walks(job, lowered, footprint, order);
    if !order.along_rows {
        let is_short = job.graph.fixed_count(&order.over).is_some_and(|count| count <= SHORT_COLUMN);
        let on_gpu = if !is_short && footprint.axes(&order.over).len() == 1 { bands::on_gpu } else { columns::on_gpu };
        lowered.add(job, Target::Cpu, |emitter| columns::on_cpu(emitter, footprint, order));
        if windows::suit(job, footprint, order) {
            patches::lower(job, lowered, footprint, order);
            lowered.add(job, Target::Gpu, |emitter| windows::on_gpu(emitter, footprint, order));
        }
        return lowered.add_widths(job, has_vectors, |emitter, width| on_gpu(emitter, footprint, order, width));
    }
    // Nothing says whether a window is a few elements or a whole head, so both get a schedule.
    let is_window = !order.dims.is_empty() && lane.is_some_and(|&lane| footprint.slides_along(lane));
    let shortest = if is_window { 8 } else { 0 };
    tap_sums::lower(job, lowered, footprint, order);
    lowered.add(job, Target::Cpu, |emitter| Variant { shortest, ..rows::on_cpu(emitter, footprint, order) });
    let keeps = teams::has_row_to_keep(Emitter::new(job, &[], &mut Vec::new(), Target::Gpu));
    // One pass does too little with each number to be worth more variants.
    let peels = keeps && has_vectors && peeling::suits(footprint, order);
    if keeps {
        let first = lowered.variants.len();
        if let Some(riders) = has_vectors.then(|| riders::find(job, order)).flatten() {
            lowered.add_widths(job, true, |emitter, width| teams::carrying(emitter, footprint, order, width, &riders));
        }
        lowered.add_teams(job, has_vectors, peels, |emitter, reach| teams::keeping(emitter, footprint, order, reach));
        // Whole vectors gain more than riders do.
        let is_whole = |variant: &Variant| !variant.peels && !matches!(variant.walk, Walk::KeptRows { width: 1, .. });
        lowered.variants[first..].sort_by_key(|variant| !is_whole(variant));
    }
    lowered.add_teams(job, has_vectors, peels, |emitter, reach| teams::streaming(emitter, footprint, order, reach));
    if is_window {
        lowered.add(job, Target::Cpu, |emitter| columns::on_cpu(emitter, footprint, order));
    }
}

/// Whether a thread should take several neighbours along `lane`. It should not if ids move along it:
/// their loads stay single, and would then lie a vector apart.
fn takes_vectors(footprint: &Footprint, lane: Option<&Dim>) -> bool {
    let suits = |&lane: &Dim| footprint.is_contiguous(lane) && !footprint.slides_along(lane);
    footprint.cost <= MAX_VECTOR_COST && lane.is_some_and(suits)
}

/// What [`Variant::narrow`] must be for none of these formats to pass a size, if any instance can do that.
fn at_most(formats: impl IntoIterator<Item = Format>, bytes: u32) -> Option<Vec<(u8, u32)>> {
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

impl Lowered {
    fn emitter<'a>(&'a mut self, job: Job<'a>, target: Target) -> Emitter<'a> {
        let mut emitter = Emitter::new(job, &self.buffers, &mut self.arguments, target);
        emitter.unit = self.unit;
        emitter
    }

    fn add(&mut self, job: Job, target: Target, emit: impl FnOnce(Emitter) -> Variant) {
        let variant = emit(self.emitter(job, target));
        self.variants.push(variant);
    }

    /// As [`Lowered::add_widths`], and with vectors for peeled rows before the single numbers.
    fn add_teams(&mut self, job: Job, has_vectors: bool, peels: bool, emit: impl Fn(Emitter, Reach) -> Variant) {
        self.add_widths(job, has_vectors, |emitter, width| emit(emitter, Reach { width, peels: false }));
        if peels {
            self.variants.pop();
            self.add_widths(job, true, |emitter, width| emit(emitter, Reach { width, peels: width > 1 }));
        }
    }

    /// Adds a GPU's variant for each width of access that the stage's types can use, the widest first. A
    /// vector of more than one access would leave gaps between those of neighbouring threads.
    fn add_widths(&mut self, job: Job, has_vectors: bool, emit: impl Fn(Emitter, u32) -> Variant) {
        let first = self.variants.len();
        self.add(job, Target::Gpu, |emitter| emit(emitter, 1));
        let Some(variant) = has_vectors.then(|| emit(self.emitter(job, Target::Gpu), VECTOR)) else { return };
        // What a row has only one of is too little to matter: its results, and the partials after the stage's buffers.
        let stores_little = variant.phases > 0 && !variant.stores_elements;
        let is_aligned = |memory: &&MemoryInfo| matches!(memory.space, Space::Buffer { aligned: true, writable } if !(writable && stores_little));
        let formats: Vec<Format> = variant
            .kernel
            .body
            .memories
            .iter()
            .take(self.buffers.len())
            .filter(is_aligned)
            .filter_map(|memory| memory.format)
            .collect();
        let suits = |width| at_most(formats.iter().copied(), VECTOR_BYTES / width).filter(|_| !formats.is_empty());
        if let Some(narrow) = suits(VECTOR) {
            self.variants.insert(first, Variant { narrow, ..variant });
        }
        if let Some(narrow) = suits(HALF_VECTOR) {
            let variant = emit(self.emitter(job, Target::Gpu), HALF_VECTOR);
            self.variants.insert(first, Variant { narrow, ..variant });
        }
    }
}
