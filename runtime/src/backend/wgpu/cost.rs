//! Estimates how long a launch keeps the GPU busy. A watchdog resets a GPU that spends a few seconds
//! on one submission, so heavy launches must not gather.

use crate::descriptor::Launch;

/// The guess for a loop whose length depends on data.
const UNKNOWN_TURNS: f64 = 256.0;

/// A GPU runs about this many threads at once, so fewer take just as long.
const CONCURRENT_THREADS: u64 = 4096;

/// A [`Kernel::cost`](crate::descriptor::Kernel::cost) that has been parsed. NaN stands for an unknown number.
pub(super) struct Formula {
    words: Vec<Word>,
    /// Kept for its memory.
    stack: Vec<f64>,
}

enum Word {
    Number(f64),
    Read(fn(&Launch<'_>, usize) -> u64, usize),
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
}

impl Formula {
    pub fn parse(text: &str, holes: &[u64]) -> Formula {
        let word = |word: &str| {
            let (name, position) = word.split_once(':').map_or((word, 0), |(name, at)| (name, at.parse().unwrap_or(0)));
            match name {
                "hole" => Word::Number(holes[position] as i64 as f64),
                "scalar" => Word::Read(|launch, position| launch.scalars[position], position),
                "threads" => Word::Read(|launch, axis| launch.threads[axis].into(), position),
                "groups" => Word::Read(|launch, axis| launch.groups[axis].into(), position),
                "size" => Word::Read(|launch, axis| launch.group_size[axis].into(), position),
                "abs" => Word::Unary(f64::abs),
                "exp2" => Word::Unary(f64::exp2),
                "+" => Word::Binary(|a, b| a + b),
                "-" => Word::Binary(|a, b| a - b),
                "*" => Word::Binary(|a, b| a * b),
                "/" => Word::Binary(|a, b| (a / b).floor()),
                "%" => Word::Binary(|a, b| (a % b).min(b)),
                "min" => Word::Binary(f64::min),
                "max" => Word::Binary(|a, b| if a.is_nan() || a > b { a } else { b }),
                // The larger of those that are known.
                "either" => Word::Binary(f64::max),
                // Its turns, and the cost of each.
                "loop" => {
                    Word::Binary(|turns, each| each * if turns.is_finite() { turns.max(1.0) } else { UNKNOWN_TURNS })
                }
                number => Word::Number(number.parse().unwrap_or(f64::NAN)),
            }
        };
        Formula { words: text.split(' ').map(word).collect(), stack: Vec::new() }
    }

    /// The operations of one thread.
    pub fn evaluate(&mut self, launch: &Launch<'_>) -> u64 {
        for word in &self.words {
            let mut pop = || self.stack.pop().unwrap_or(f64::NAN);
            let number = match *word {
                Word::Number(number) => number,
                Word::Read(read, position) => read(launch, position) as i64 as f64,
                Word::Unary(apply) => apply(pop()),
                Word::Binary(apply) => {
                    let second = pop();
                    apply(pop(), second)
                }
            };
            self.stack.push(number);
        }
        self.stack.pop().unwrap_or(0.0) as u64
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
