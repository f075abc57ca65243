//! Generates a well-named graph from a seed, as a list of steps that each give one value.

/// A dimension. `C` and `D` have one size if either is renamed, and `K` is 3.
pub type Dim = char;

/// The name and axes of each float parameter. The last two are `&mut`.
pub const PARAMS: [(&str, &str); 7] =
    [("x", "AB"), ("y", "BC"), ("z", "ADC"), ("w", "D"), ("k", "BK"), ("p", "AB"), ("q", "C")];
pub const FIRST_MUTABLE: usize = 5;

/// Numbers that are steps refer to earlier ones.
#[derive(Clone, Debug)]
pub enum Step {
    /// The current value of a parameter.
    Read(usize),
    Position(Dim),
    Unary(&'static str, usize),
    Binary(&'static str, usize, usize),
    /// The first value where the position along the dimension is even.
    Alternate(Dim, usize, usize),
    Reduce(&'static str, usize, Vec<Dim>),
    Along(&'static str, usize, Dim),
    Product(usize, usize, Vec<Dim>),
    Gather(usize, Dim, Ids),
    Rename(usize, Dim, Dim),
    /// Of the sum of a step, with respect to a parameter that is not `&mut`.
    Gradient(usize, usize),
    /// These two give the parameter's new value.
    Assign(usize, usize),
    Scatter(usize, Dim, usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Ids {
    Reversed,
    Rolled,
    Halved,
    /// `2 * other + K - 1`, and zero outside the source.
    Window(Dim),
    /// The parameter `ids: u32[A]`, which are positions along `B`.
    Data,
}

pub struct Program {
    pub steps: Vec<(Step, Vec<Dim>)>,
    /// Each with the order of its axes.
    pub results: Vec<(usize, Vec<Dim>)>,
}

pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(seed)
    }

    /// SplitMix64.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        (!choices.is_empty()).then(|| choices[self.below(choices.len())])
    }

    pub fn shuffled(&mut self, mut dims: Vec<Dim>) -> Vec<Dim> {
        (1..dims.len()).for_each(|at| dims.swap(at, self.below(at + 1)));
        dims
    }

    /// At least one of them, if there are any.
    fn some(&mut self, dims: &[Dim]) -> Option<Vec<Dim>> {
        let count = self.pick(&[1, 1, 1, 2, 3][..(3 * dims.len()).min(5)])?;
        Some(self.shuffled(dims.to_vec()).into_iter().take(count).collect())
    }
}

pub fn union(left: &[Dim], right: &[Dim]) -> Vec<Dim> {
    left.iter().chain(right.iter().filter(|dim| !left.contains(dim))).copied().collect()
}

pub fn without(dims: &[Dim], removed: &[Dim]) -> Vec<Dim> {
    dims.iter().filter(|dim| !removed.contains(dim)).copied().collect()
}

impl Step {
    pub fn operands(&self) -> Vec<usize> {
        match *self {
            Step::Read(_) | Step::Position(_) => Vec::new(),
            Step::Binary(_, a, b) | Step::Alternate(_, a, b) | Step::Product(a, b, _) => vec![a, b],
            Step::Unary(_, a) | Step::Reduce(_, a, _) | Step::Along(_, a, _) | Step::Gather(a, ..) => vec![a],
            Step::Rename(a, ..) | Step::Gradient(a, _) | Step::Assign(_, a) | Step::Scatter(_, _, a) => vec![a],
        }
    }
}

impl Program {
    pub fn new(seed: u64) -> Program {
        let (mut random, mut program) = (Random::new(seed), Program { steps: Vec::new(), results: Vec::new() });
        let len = 5 + random.below(12);
        while program.steps.len() < len {
            let step = program.step(&mut random).filter(|step| step.1.len() <= 4);
            program.steps.extend(step);
        }
        let is_unused = |step: &usize| !program.steps.iter().any(|user| user.0.operands().contains(step));
        let mut results: Vec<usize> = (0..len).rev().filter(is_unused).take(3).collect();
        results.extend((random.below(3) == 0).then(|| random.below(len)));
        program.results =
            results.into_iter().map(|step| (step, random.shuffled(program.steps[step].1.clone()))).collect();
        program
    }

    /// A step with its dimensions, unless the choices made do not fit together.
    fn step(&self, random: &mut Random) -> Option<(Step, Vec<Dim>)> {
        let count = self.steps.len();
        if count < 2 || random.below(7) == 0 {
            let param = random.below(PARAMS.len());
            return Some((Step::Read(param), PARAMS[param].1.chars().collect()));
        }
        let (a, b) = (count - 1 - random.below(2), random.below(count));
        let (dims, other) = (self.steps[a].1.clone(), &self.steps[b].1);
        let (both, mutable) = (union(&dims, other), FIRST_MUTABLE + random.below(2));
        let own: Vec<Dim> = PARAMS[mutable].1.chars().collect();
        // Chance alone would hardly ever build attention.
        match self.steps[count - 1] {
            (Step::Product(..), ref dims) if dims.len() > 1 && random.below(2) == 0 => {
                return Some((Step::Along("softmax", count - 1, random.pick(dims)?), dims.clone()));
            }
            (Step::Along("softmax", _, dim), ref dims) if random.below(8) != 0 => {
                let has_columns = other.contains(&dim) && !without(other, dims).is_empty();
                return has_columns
                    .then(|| (Step::Product(count - 1, b, vec![dim]), without(&union(dims, other), &[dim])));
            }
            _ => {}
        }
        Some(match random.below(23) {
            0 | 1 => (Step::Unary(random.pick(&["tanh", "sin", "abs", "swish"])?, a), dims),
            2..=5 => (Step::Binary(random.pick(&["+", "-", "*", "max", "/"])?, a, b), both),
            6 => (Step::Alternate(random.pick(&both)?, a, b), both),
            7..=9 => {
                let over = random.some(&dims)?;
                (Step::Reduce(random.pick(&["sum", "mean", "var", "amax"])?, a, over.clone()), without(&dims, &over))
            }
            10 | 11 => (Step::Along(random.pick(&["softmax", "log_softmax", "cumsum"])?, a, random.pick(&dims)?), dims),
            12..=14 => {
                let over = random.some(&without(&dims, &without(&dims, other)))?;
                (Step::Product(a, b, over.clone()), without(&both, &over))
            }
            15 | 16 => {
                let (dim, window) = (random.pick(&dims)?, Ids::Window(random.pick(&['A', 'B', 'C'])?));
                let (ids, added) =
                    match random.pick(&[Ids::Reversed, Ids::Rolled, Ids::Halved, window, window, Ids::Data])? {
                        Ids::Data if dim != 'B' => return None,
                        Ids::Data => (Ids::Data, vec!['A']),
                        Ids::Window(other) => (Ids::Window(other), vec![other, 'K']),
                        ids => (ids, vec![dim]),
                    };
                (Step::Gather(a, dim, ids), union(&without(&dims, &[dim]), &added))
            }
            17 => {
                let (old, new) =
                    random.pick(&[('C', 'D'), ('D', 'C')]).filter(|p| dims.contains(&p.0) && !dims.contains(&p.1))?;
                (Step::Rename(a, old, new), union(&without(&dims, &[old]), &[new]))
            }
            18 => random.pick(&dims).map(|dim| (Step::Position(dim), vec![dim]))?,
            19 | 20 => {
                let param = random.pick(&self.sources(a)?)?;
                (Step::Gradient(a, param), PARAMS[param].1.chars().collect())
            }
            21 if without(&dims, &own).is_empty() => (Step::Assign(mutable, a), own),
            22 => {
                let dim = random.pick(&own).filter(|&dim| without(&dims, &without(&own, &[dim])).is_empty())?;
                (Step::Scatter(mutable, dim, a), own)
            }
            _ => return None,
        })
    }

    /// The parameters that a step surely depends on, unless a gradient came before it.
    fn sources(&self, step: usize) -> Option<Vec<usize>> {
        let is_plain = |step: &(Step, Vec<Dim>)| !matches!(step.0, Step::Gradient(..));
        let (mut params, mut pending) = (Vec::new(), vec![step]);
        while let Some(step) = pending.pop() {
            if let Step::Read(param @ ..FIRST_MUTABLE) = self.steps[step].0 {
                params.push(param);
            }
            pending.extend(self.steps[step].0.operands());
        }
        self.steps[..=step].iter().all(is_plain).then_some(params)
    }
}
