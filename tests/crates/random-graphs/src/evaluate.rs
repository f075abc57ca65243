//! Evaluates a program one whole step at a time, in `f64`.

use std::ops::Add;

use crate::number::{LARGEST, Number, SEED, TINY, rounded};
use crate::program::{Dim, Ids, PARAMS, Program, Step, without};

/// The sizes of `A`, `B`, `C`, `D` and `K`, or a position along each.
pub type Extents = [usize; 5];

#[derive(Clone)]
struct Array {
    dims: Vec<Dim>,
    values: Vec<Number>,
}

pub struct Inputs {
    pub sizes: Extents,
    pub params: Vec<Vec<f64>>,
    pub ids: Vec<u32>,
}

/// A result, or the last value of a parameter.
pub struct Output {
    /// Nothing, where rounding or an unused infinity decides whether the element is finite.
    pub values: Vec<Option<f64>>,
    /// How far from a finite one of those an `f32` may be.
    pub tolerance: f64,
}

pub fn axis(dim: Dim) -> usize {
    match dim {
        'K' => 4,
        other => other as usize - 'A' as usize,
    }
}

/// The results and then the parameters, unless some number on the way might overflow an `f32`.
pub fn evaluate(program: &Program, inputs: &Inputs) -> Option<Vec<Output>> {
    let outputs = |seed: u64| -> Vec<Vec<f64>> {
        SEED.set(seed);
        let mut run = Run::new(inputs);
        run.steps(program, program.steps.len());
        let results = program.results.iter().map(|(step, order)| run.array(order, |at| run.get(*step, at)));
        let arrays = results.chain(run.params.iter().cloned());
        arrays.map(|array| array.values.iter().map(|number| number.value).collect()).collect()
    };
    LARGEST.set(0.0);
    let exact = Some(outputs(0)).filter(|_| LARGEST.get() < 1e30)?;
    let compare = |(exact, (first, second)): (Vec<f64>, (Vec<f64>, Vec<f64>))| {
        let mut tolerance = 100.0 * TINY;
        let values = exact.into_iter().zip(first.into_iter().zip(second)).map(|(exact, (first, second))| {
            let is_agreed = [first, second].iter().all(|noisy| noisy.is_finite() == exact.is_finite());
            if is_agreed && exact.is_finite() {
                tolerance = tolerance.max(1e-5 * exact.abs() + 8.0 * ((first - exact).abs() + (second - exact).abs()));
            }
            is_agreed.then_some(exact)
        });
        Output { values: values.collect(), tolerance }
    };
    Some(exact.into_iter().zip(outputs(1).into_iter().zip(outputs(2))).map(compare).collect())
}

struct Run<'a> {
    inputs: &'a Inputs,
    params: Vec<Array>,
    values: Vec<Array>,
}

impl<'a> Run<'a> {
    fn new(inputs: &'a Inputs) -> Run<'a> {
        let params = PARAMS.iter().zip(&inputs.params).map(|((_, axes), values)| Array {
            dims: axes.chars().collect(),
            values: values.iter().map(|&value| number(value)).collect(),
        });
        Run { inputs, params: params.collect(), values: Vec::new() }
    }

    fn len(&self, dim: Dim) -> usize {
        self.inputs.sizes[axis(dim)]
    }

    /// The positions that differ from `base` only along `dims`, in row-major order.
    fn positions(&self, dims: &[Dim], base: Extents) -> Vec<Extents> {
        let extend = |all: Vec<Extents>, &dim: &Dim| {
            all.into_iter().flat_map(|at| (0..self.len(dim)).map(move |index| moved(at, dim, index))).collect()
        };
        dims.iter().fold(vec![base], extend)
    }

    fn array(&self, dims: &[Dim], element: impl Fn(Extents) -> Number) -> Array {
        Array { dims: dims.to_vec(), values: self.positions(dims, [0; 5]).into_iter().map(element).collect() }
    }

    fn read(&self, array: &Array, at: Extents) -> Number {
        array.values[array.dims.iter().fold(0, |flat, &dim| flat * self.len(dim) + at[axis(dim)])]
    }

    fn get(&self, step: usize, at: Extents) -> Number {
        self.read(&self.values[step], at)
    }

    fn line(&self, step: usize, dims: &[Dim], at: Extents) -> Vec<Number> {
        self.positions(dims, at).into_iter().map(|at| self.get(step, at)).collect()
    }

    fn steps(&mut self, program: &Program, count: usize) {
        for (step, dims) in &program.steps[..count] {
            let array = match *step {
                Step::Gradient(loss, param) => self.gradient(program, loss, param),
                Step::Along(name, a, dim) => self.along(name, a, dim, dims),
                _ => self.array(dims, |at| self.element(step, at)),
            };
            if let Step::Assign(param, _) | Step::Scatter(param, ..) = *step {
                self.params[param] = array.clone();
            }
            self.values.push(array);
        }
    }

    fn gradient(&self, program: &Program, loss: usize, param: usize) -> Array {
        let mut run = Run::new(self.inputs);
        Number::variables(&mut run.params[param].values);
        run.steps(program, loss + 1);
        let loss = total(run.values[loss].values.iter().map(|&value| unary("sin", value)));
        Array { dims: self.params[param].dims.clone(), values: loss.gradient(self.params[param].values.len()) }
    }

    fn along(&self, name: &str, source: usize, dim: Dim, dims: &[Dim]) -> Array {
        let others = without(dims, &[dim]);
        let lines = self.positions(&others, [0; 5]).into_iter().flat_map(|at| {
            let mut line = self.line(source, &[dim], at);
            if name == "cumsum" {
                (1..line.len()).for_each(|at| line[at] = line[at - 1] + line[at]);
                return line;
            }
            let peak = number(line.iter().fold(f64::NEG_INFINITY, |peak, each| peak.max(each.value)));
            let weights = total(line.iter().map(|&value| unary("exp", value - peak)));
            let finish =
                |value| if name == "softmax" { unary("exp", value) / weights } else { value - unary("ln", weights) };
            line.into_iter().map(|value| finish(value - peak)).collect()
        });
        Array { values: lines.collect(), dims: [others, vec![dim]].concat() }
    }

    fn element(&self, step: &Step, at: Extents) -> Number {
        match *step {
            Step::Read(param) => self.read(&self.params[param], at),
            Step::Position(dim) => number(at[axis(dim)] as f64 * 0.125),
            Step::Unary(name, a) => unary(name, self.get(a, at)),
            Step::Binary(op, a, b) => match (op, self.get(a, at), self.get(b, at)) {
                ("+", a, b) => a + b,
                ("-", a, b) => a - b,
                ("*", a, b) => a * b,
                ("/", a, b) => a / (b * b + number(1.0)),
                (_, a, b) if b.value.is_nan() => a,
                (_, a, b) if a.value.is_nan() => b + number(0.3),
                (_, a, b) => most(&[a, b + number(0.3)]),
            },
            Step::Alternate(dim, a, b) => self.get(if at[axis(dim)].is_multiple_of(2) { a } else { b }, at),
            Step::Reduce(name, a, ref over) => reduce(name, &self.line(a, over, at)),
            Step::Product(a, b, ref over) => {
                total(self.positions(over, at).into_iter().map(|at| self.get(a, at) * self.get(b, at))) * number(0.25)
            }
            Step::Gather(a, dim, ids) => {
                let (own, len) = (at[axis(dim)], self.len(dim));
                let id = match ids {
                    Ids::Reversed => len - 1 - own,
                    Ids::Rolled => (own + 2) % len,
                    Ids::Halved => own / 2,
                    Ids::Window(other) => (2 * at[axis(other)] + at[axis('K')]).wrapping_sub(1),
                    Ids::Data => self.inputs.ids[at[axis('A')]] as usize,
                };
                if id < len { self.get(a, moved(at, dim, id)) } else { number(0.0) }
            }
            Step::Rename(a, old, new) => self.get(a, moved(at, old, at[axis(new)])),
            Step::Assign(_, a) => self.get(a, at),
            Step::Scatter(_, dim, a) if at[axis(dim)] == self.len(dim) / 2 => self.get(a, at),
            Step::Scatter(param, ..) => self.read(&self.params[param], at),
            Step::Gradient(..) | Step::Along(..) => unreachable!("these are evaluated whole"),
        }
    }
}

fn moved(mut at: Extents, dim: Dim, index: usize) -> Extents {
    at[axis(dim)] = index;
    at
}

fn number(value: f64) -> Number {
    Number::constant(value)
}

fn total(values: impl Iterator<Item = Number>) -> Number {
    values.fold(Number::default(), Add::add)
}

/// Ties share the gradient.
fn most(values: &[Number]) -> Number {
    if values.iter().any(|each| each.value.is_nan()) {
        return total(values.iter().map(|&each| each * number(f64::NAN)));
    }
    let most = values.iter().fold(f64::NEG_INFINITY, |most, each| most.max(each.value));
    let ties = || values.iter().filter(|each| each.value == most);
    let share = (ties().count() as f64).recip();
    ties().fold(number(most), |earlier, &tie| Number::of(most, [(earlier, 1.0), (tie, share)]))
}

fn reduce(name: &str, line: &[Number]) -> Number {
    let (sum, count) = (total(line.iter().copied()), number(line.len() as f64));
    match name {
        "sum" => sum * number(0.25),
        "mean" => sum / count,
        "var" => total(line.iter().map(|&value| (value - sum / count) * (value - sum / count))) / count,
        _ => most(line),
    }
}

fn unary(name: &str, a: Number) -> Number {
    let x = a.value;
    let (value, slope) = match name {
        "tanh" => (x.tanh(), 1.0 - rounded(x.tanh()).powi(2)),
        "sin" => x.sin_cos(),
        "abs" => (x.abs(), if x == 0.0 { 0.0 } else { x.signum() }),
        "exp" => (x.exp(), x.exp()),
        "ln" => (x.ln(), x.recip()),
        _ => return a * (number(1.0) + unary("tanh", a * number(0.5))) * number(0.5),
    };
    Number::of(rounded(value), [(a, slope), (number(0.0), 0.0)])
}
