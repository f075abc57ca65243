//! Copies of a kernel in which some of its scalars are constants, so that a GPU's compiler can unroll loops
//! and drop branches. The schedules keep the values of those *settings* few.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Mutex;

use super::schedule::Tuning;
use super::{Variant, Walk};
use crate::descriptor::{GroupSize, Kernel};
use crate::device::lock;
use crate::source::Sources;

/// No schedule has more.
const MAX_SETTINGS: usize = 12;

impl Variant {
    /// Its kernel for these scalars, which begin with this tuning.
    pub(super) fn settled(&self, scalars: &[u64], tuning: Tuning) -> &'static Kernel {
        type Key = (TypeId, [u64; MAX_SETTINGS]);
        static COPIES: Mutex<BTreeMap<Key, &'static Kernel>> = Mutex::new(BTreeMap::new());
        let kernel = self.kernel;
        if self.settings.is_empty() {
            return kernel;
        }
        let mut values = [0; MAX_SETTINGS];
        self.settings.iter().enumerate().for_each(|(at, &(_, scalar))| values[at] = scalars[usize::from(scalar)]);
        lock(&COPIES).entry(((kernel.id)(), values)).or_insert_with(|| {
            let mut holes = kernel.holes.to_vec();
            self.settings.iter().zip(values).for_each(|(&(hole, _), value)| holes[usize::from(hole)] = value);
            let group_size = match self.walk {
                Walk::Rows { .. } | Walk::KeptRows { .. } => GroupSize::Fixed([tuning.batch as u32, 1, 1]),
                _ => kernel.group_size,
            };
            let sources = kernel.sources.as_ref().map(|sources| Sources(sources.0));
            // Like the descriptor that it copies, it lasts as long as the program.
            Box::leak(Box::new(Kernel { holes: holes.leak(), group_size, sources, cpu: None, ..*kernel }))
        })
    }
}
