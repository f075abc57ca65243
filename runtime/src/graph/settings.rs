//! Copies of a kernel in which some of its scalars are constants, so that a GPU's compiler can unroll loops
//! and drop branches. The schedules keep the values of those *settings* few.

use std::any::TypeId;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

use super::schedule::Tuning;
use super::{Variant, Walk};
use crate::descriptor::{GroupSize, Kernel};
use crate::source::Sources;

/// No schedule has more.
const MAX_SETTINGS: usize = 12;
const LIST_BITS: u32 = 9;

/// All copies, in lists by their hash. Lists only grow, so finding a copy takes no lock and writes nothing.
static LISTS: [Link; 1 << LIST_BITS] = [const { Link::new() }; 1 << LIST_BITS];

type Link = OnceLock<Box<Entry>>;
type Key = (TypeId, [u64; MAX_SETTINGS]);

struct Entry {
    key: Key,
    kernel: Kernel,
    next: Link,
}

impl Variant {
    /// Its kernel for these scalars, which begin with this tuning.
    pub(super) fn settled(&self, scalars: &[u64], tuning: Tuning) -> &'static Kernel {
        let kernel = self.kernel;
        if self.settings.is_empty() {
            return kernel;
        }
        let mut values = [0; MAX_SETTINGS];
        self.settings.iter().enumerate().for_each(|(at, &(_, scalar))| values[at] = scalars[usize::from(scalar)]);
        find(((kernel.id)(), values), || {
            let mut holes = kernel.holes.to_vec();
            self.settings.iter().zip(values).for_each(|(&(hole, _), value)| holes[usize::from(hole)] = value);
            let group_size = match self.walk {
                Walk::Rows { .. } | Walk::KeptRows { .. } => GroupSize::Fixed([tuning.batch as u32, 1, 1]),
                _ => kernel.group_size,
            };
            let sources = kernel.sources.as_ref().map(|sources| Sources(sources.0));
            // Like the descriptor that it copies, it lasts as long as the program.
            Kernel { holes: holes.leak(), group_size, sources, cpu: None, ..*kernel }
        })
    }
}

fn find(key: Key, copy: impl Fn() -> Kernel) -> &'static Kernel {
    let mut mix = Mix(0);
    key.0.hash(&mut mix);
    key.1.into_iter().for_each(|value| mix.write_u64(value));
    let mut link = &LISTS[(mix.finish() >> (u64::BITS - LIST_BITS)) as usize];
    loop {
        // Another thread may get there first with another key, and then the list is one longer.
        let entry = link.get_or_init(|| Box::new(Entry { key, kernel: copy(), next: Link::new() }));
        if entry.key == key {
            return &entry.kernel;
        }
        link = &entry.next;
    }
}

/// A hash whose high bits are good, at one product a word. The standard one would take longer than the search.
struct Mix(u64);

impl Hasher for Mix {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0 ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
