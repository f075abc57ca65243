//! Seeded sizes and values to run a program on. Sizes are known only at launch, so one build meets many schedules.

use crate::evaluate::{Extents, Inputs, Output, axis, evaluate};
use crate::program::{Dim, PARAMS, Program, Random, Step, union};

/// The sizes at which some schedule gives way to another, or a tile or a chunk ends.
const THRESHOLDS: [usize; 19] =
    [2, 4, 8, 11, 16, 20, 32, 64, 96, 120, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768];
/// The most elements of any one step. One case in eight is larger, for the schedules that need much work.
const WORK: [usize; 2] = [40_000, 1 << 20];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    Ordinary,
    Large,
    Tiny,
    /// Ordinary, apart from an infinity or a NaN in some parameters.
    NotFinite,
}

pub struct Case {
    pub values: Values,
    pub inputs: Inputs,
    pub expected: Vec<Output>,
}

impl Case {
    pub fn new(program: &Program, seed: u64, number: u64) -> Case {
        let mut random = Random::new(!seed ^ number << 32);
        let sizes = sizes(program, &mut random, WORK[usize::from(number % 8 == 7)]);
        let values =
            [Values::Ordinary, Values::Large, Values::Tiny, Values::NotFinite][(number + number / 8) as usize % 4];
        let mut scale = match values {
            Values::Large => 65536.0,
            Values::Tiny => 0.5f64.powi(40),
            Values::Ordinary | Values::NotFinite => 1.0,
        };
        loop {
            let params = PARAMS.map(|(_, axes)| {
                let len = axes.chars().map(|dim| sizes[axis(dim)]).product();
                let each = (0..len).map(|_| (random.below(1 << 20) as f64 / f64::from(1 << 19) - 1.0) * scale);
                let mut param: Vec<f64> = each.collect();
                if values == Values::NotFinite && random.below(2) == 0 {
                    param[random.below(len)] = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN][random.below(3)];
                }
                param
            });
            let ids = (0..sizes[0]).map(|_| random.below(sizes[1]) as u32).collect();
            let inputs = Inputs { sizes, params: params.into(), ids };
            if let Some(expected) = evaluate(program, &inputs) {
                return Case { values, inputs, expected };
            }
            scale /= 16.0;
        }
    }
}

/// Each dimension that the program uses gets, in a random order, a size at or beside a threshold that the work allows.
fn sizes(program: &Program, random: &mut Random, work: usize) -> Extents {
    let spans = program.steps.iter().map(|(step, dims)| match step {
        Step::Product(.., over) => union(dims, over),
        _ => dims.clone(),
    });
    let mut spans: Vec<Vec<Dim>> = spans.collect();
    let used = spans.iter().fold(Vec::new(), |used, dims| union(&used, dims));
    spans.extend(PARAMS.map(|(_, axes)| axes.chars().collect()));
    let renames = program.steps.iter().any(|step| matches!(step.0, Step::Rename(..)));
    let mut sizes = [1, 1, 1, 1, 3];
    for dim in random.shuffled(used).into_iter().filter(|&dim| dim != 'K') {
        let with = |size: usize| -> Extents {
            let is_set =
                |at: usize| at == axis(dim) || (renames && [at, axis(dim)].iter().all(|at| (2..4).contains(at)));
            std::array::from_fn(|at| if is_set(at) { size } else { sizes[at] })
        };
        let fits = |sizes: &Extents| {
            spans.iter().all(|dims| dims.iter().map(|&dim| sizes[axis(dim)]).product::<usize>() <= work)
        };
        let near = THRESHOLDS.iter().flat_map(|&size| [size - 1, size, size + 1, size + 4]);
        sizes = random.pick(&near.map(with).filter(fits).collect::<Vec<_>>()).unwrap_or(sizes);
    }
    sizes
}
