//! Evaluates a program one whole step at a time, in `f64`. Gradients come from dual numbers: the
//! program is evaluated again for each element of the parameter.

use std::ops::{Add, Div, Mul, Sub};

use crate::program::{Dim, Ids, PARAMS, Program, Step};

/// A number and its slope.
#[derive(Clone, Copy, Default)]
struct Dual(f64, f64);

/// The sizes of `A`, `B`, `C`, `D` and `K`, or a position along each.
pub type Extents = [usize; 5];

#[derive(Clone)]
struct Array {
    dims: Vec<Dim>,
    values: Vec<Dual>,
}

pub struct Inputs {
    pub sizes: Extents,
    pub params: Vec<Vec<f64>>,
    pub ids: Vec<u32>,
}

pub struct Outputs {
    pub results: Vec<Vec<f64>>,
    pub params: Vec<Vec<f64>>,
    /// The largest number in any step, which bounds the rounding errors.
    pub magnitude: f64,
}

pub fn axis(dim: Dim) -> usize {
    match dim {
        'K' => 4,
        other => other as usize - 'A' as usize,
    }
}

pub fn evaluate(program: &Program, inputs: &Inputs) -> Outputs {
    let mut run = Run::new(inputs);
    run.steps(program, program.steps.len());
    let numbers = |array: &Array| array.values.iter().map(|value| value.0).collect::<Vec<f64>>();
    let results = program.results.iter().map(|(step, order)| numbers(&run.array(order, |at| run.get(*step, at))));
    let magnitude = run.values.iter().flat_map(numbers).fold(1.0, |most: f64, value| most.max(value.abs()));
    Outputs { results: results.collect(), params: run.params.iter().map(numbers).collect(), magnitude }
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
            values: values.iter().map(|&value| Dual(value, 0.0)).collect(),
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

    fn array(&self, dims: &[Dim], element: impl Fn(Extents) -> Dual) -> Array {
        Array { dims: dims.to_vec(), values: self.positions(dims, [0; 5]).into_iter().map(element).collect() }
    }

    fn read(&self, array: &Array, at: Extents) -> Dual {
        array.values[array.dims.iter().fold(0, |flat, &dim| flat * self.len(dim) + at[axis(dim)])]
    }

    fn get(&self, step: usize, at: Extents) -> Dual {
        self.read(&self.values[step], at)
    }

    fn line(&self, step: usize, dims: &[Dim], at: Extents) -> Vec<Dual> {
        self.positions(dims, at).into_iter().map(|at| self.get(step, at)).collect()
    }

    fn steps(&mut self, program: &Program, count: usize) {
        for (step, dims) in &program.steps[..count] {
            let array = match *step {
                Step::Gradient(loss, param) => self.gradient(program, loss, param),
                _ => self.array(dims, |at| self.element(step, at)),
            };
            if let Step::Assign(param, _) | Step::Scatter(param, ..) = *step {
                self.params[param] = array.clone();
            }
            self.values.push(array);
        }
    }

    fn gradient(&self, program: &Program, loss: usize, param: usize) -> Array {
        let slope = |element: usize| {
            let mut run = Run::new(self.inputs);
            run.params[param].values[element].1 = 1.0;
            run.steps(program, loss + 1);
            Dual(run.values[loss].values.iter().map(|value| value.0.cos() * value.1).sum(), 0.0)
        };
        Array {
            dims: self.params[param].dims.clone(),
            values: (0..self.params[param].values.len()).map(slope).collect(),
        }
    }

    fn element(&self, step: &Step, at: Extents) -> Dual {
        match *step {
            Step::Read(param) => self.read(&self.params[param], at),
            Step::Position(dim) => number(at[axis(dim)] as f64 * 0.125),
            Step::Unary(name, a) => unary(name, self.get(a, at)),
            Step::Binary(op, a, b) => match (op, self.get(a, at), self.get(b, at)) {
                ("+", a, b) => a + b,
                ("-", a, b) => a - b,
                ("*", a, b) => a * b,
                ("/", a, b) => a / (b * b + number(1.0)),
                (_, a, b) => most(&[a, b + number(0.3)]),
            },
            Step::Alternate(dim, a, b) => self.get(if at[axis(dim)].is_multiple_of(2) { a } else { b }, at),
            Step::Reduce(name, a, ref over) => reduce(name, &self.line(a, over, at)),
            Step::Along(name, a, dim) => {
                let (line, index) = (self.line(a, &[dim], at), at[axis(dim)]);
                let peak = most(&line);
                let weights = total(line.iter().map(|&value| unary("exp", value - peak)));
                match name {
                    "softmax" => unary("exp", line[index] - peak) / weights,
                    "log_softmax" => line[index] - peak - unary("ln", weights),
                    _ => total(line[..=index].iter().copied()),
                }
            }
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
            Step::Gradient(..) => unreachable!("a gradient is evaluated whole"),
        }
    }
}

fn moved(mut at: Extents, dim: Dim, index: usize) -> Extents {
    at[axis(dim)] = index;
    at
}

fn number(value: f64) -> Dual {
    Dual(value, 0.0)
}

fn total(values: impl Iterator<Item = Dual>) -> Dual {
    values.fold(Dual::default(), Add::add)
}

fn most(values: &[Dual]) -> Dual {
    let most = values.iter().fold(f64::NEG_INFINITY, |most, value| most.max(value.0));
    let ties = || values.iter().filter(|value| value.0 == most);
    Dual(most, ties().map(|tie| tie.1).sum::<f64>() / ties().count() as f64)
}

fn reduce(name: &str, line: &[Dual]) -> Dual {
    let (sum, count) = (total(line.iter().copied()), number(line.len() as f64));
    match name {
        "sum" => sum * number(0.25),
        "mean" => sum / count,
        "var" => total(line.iter().map(|&value| (value - sum / count) * (value - sum / count))) / count,
        _ => most(line),
    }
}

fn unary(name: &str, a: Dual) -> Dual {
    let (value, slope) = match name {
        "tanh" => (a.0.tanh(), 1.0 - a.0.tanh().powi(2)),
        "sin" => a.0.sin_cos(),
        "abs" => (a.0.abs(), if a.0 == 0.0 { 0.0 } else { a.0.signum() }),
        "exp" => (a.0.exp(), a.0.exp()),
        "ln" => (a.0.ln(), a.0.recip()),
        _ => return a * (number(1.0) + unary("tanh", a * number(0.5))) * number(0.5),
    };
    Dual(value, slope * a.1)
}

impl Add for Dual {
    type Output = Dual;

    fn add(self, other: Dual) -> Dual {
        Dual(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Dual {
    type Output = Dual;

    fn sub(self, other: Dual) -> Dual {
        Dual(self.0 - other.0, self.1 - other.1)
    }
}

impl Mul for Dual {
    type Output = Dual;

    fn mul(self, other: Dual) -> Dual {
        Dual(self.0 * other.0, self.0 * other.1 + self.1 * other.0)
    }
}

impl Div for Dual {
    type Output = Dual;

    fn div(self, other: Dual) -> Dual {
        Dual(self.0 / other.0, (self.1 - self.0 / other.0 * other.1) / other.0)
    }
}
