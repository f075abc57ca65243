//! Estimates how long a launch keeps the GPU busy. A watchdog resets a GPU that spends a few seconds
//! on one submission, so heavy launches must not gather.

use crate::descriptor::Launch;

/// The guess for a loop whose length depends on data.
const UNKNOWN_TURNS: f64 = 256.0;

/// A GPU runs about this many threads at once, so fewer take just as long.
const CONCURRENT_THREADS: u64 = 4096;

/// A [`Kernel::cost`](crate::descriptor::Kernel::cost) that has been parsed. Each word gives a number, or NaN for
/// one that is unknown, and the last gives the result.
pub(super) struct Formula(Vec<(Word, f64)>);

#[derive(Clone, Copy)]
enum Word {
    Number,
    /// `name:position`.
    Read(fn(&Launch<'_>, usize) -> u64, usize),
    /// `name:a:b`, on the numbers of two earlier words.
    Apply(fn(f64, f64) -> f64, usize, usize),
}

impl Formula {
    pub fn parse(text: &str, spec_constants: &[u64]) -> Formula {
        let word = |word: &str| {
            let mut parts = word.split(':');
            let name = parts.next().unwrap_or_default();
            let [a, b] = [(); 2].map(|()| parts.next().and_then(|part| part.parse().ok()).unwrap_or(0));
            let (read, apply) = (|read| (Word::Read(read, a), 0.0), |apply| (Word::Apply(apply, a, b), 0.0));
            match name {
                "spec_constant" => (Word::Number, spec_constants[a] as i64 as f64),
                "scalar" => read(|launch, position| launch.scalars[position]),
                "thread" => read(|launch, axis| (launch.threads[axis] / 2).into()),
                "group" => read(|launch, axis| (launch.groups[axis] / 2).into()),
                "groups" => read(|launch, axis| launch.groups[axis].into()),
                "size" => read(|launch, axis| launch.group_size[axis].into()),
                "+" => apply(|a, b| a + b),
                "-" => apply(|a, b| a - b),
                "*" => apply(|a, b| a * b),
                "/" => apply(|a, b| (a / b).floor()),
                "%" => apply(|a, b| (a % b).min(b)),
                "<<" => apply(|a, b| a * b.exp2()),
                ">>" => apply(|a, b| (a / b.exp2()).floor()),
                "min" => apply(f64::min),
                "max" => apply(|a, b| if a.is_nan() || a > b { a } else { b }),
                "middle" => apply(|a, b| ((a + b) / 2.0).floor()),
                "distance" => apply(|a, b| (a - b).abs()),
                // The larger of those that are known.
                "either" => apply(f64::max),
                "loop" => apply(|turns, each| each * if turns.is_finite() { turns.max(1.0) } else { UNKNOWN_TURNS }),
                number => (Word::Number, number.parse().unwrap_or(f64::NAN)),
            }
        };
        Formula(text.split(' ').map(word).collect())
    }

    /// The operations of one thread.
    pub fn evaluate(&mut self, launch: &Launch<'_>) -> u64 {
        let words = &mut self.0;
        for position in 0..words.len() {
            words[position].1 = match words[position] {
                (Word::Number, number) => number,
                (Word::Read(read, at), _) => read(launch, at) as i64 as f64,
                (Word::Apply(apply, a, b), _) => apply(words[a].1, words[b].1),
            };
        }
        words.last().map_or(0, |&(_, number)| number as u64)
    }
}

/// A guess at the operations of one thread of hand-written WGSL.
pub(super) fn of_source(source: &str) -> u64 {
    let mut words = source.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    if words.any(|word| ["for", "while", "loop"].contains(&word)) { 1 << 17 } else { 1 << 8 }
}

/// The operations that the GPU could do in the time of a launch.
pub(super) fn of_launch(threads: u64, operations_of_each: u64) -> u64 {
    threads.max(CONCURRENT_THREADS).saturating_mul(operations_of_each)
}
