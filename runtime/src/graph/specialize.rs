//! Copies of a kernel in which some of its scalars are specialization constants, so that a GPU's compiler can unroll loops
//! and drop branches. The schedules keep their values few.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Mutex;

use kernova_schedules::{Grid, MAX_SPECIALIZED, Variant};

use crate::descriptor::{GroupSize, Kernel};
use crate::device::lock;
use crate::source::Sources;

type Key = (TypeId, [u64; MAX_SPECIALIZED]);

/// Like the descriptors that they copy, they last as long as the program.
static COPIES: Mutex<BTreeMap<Key, &'static Kernel>> = Mutex::new(BTreeMap::new());

/// The variant's kernel for these scalars.
pub(super) fn specialized(kernel: &'static Kernel, variant: &Variant, grid: &Grid, scalars: &[u64]) -> &'static Kernel {
    if variant.specialized.is_empty() {
        return kernel;
    }
    let mut values = [0; MAX_SPECIALIZED];
    variant.specialized.iter().enumerate().for_each(|(at, &(_, scalar))| values[at] = scalars[usize::from(scalar)]);
    lock(&COPIES).entry(((kernel.id)(), values)).or_insert_with(|| {
        let mut spec_constants = kernel.spec_constants.to_vec();
        variant
            .specialized
            .iter()
            .zip(values)
            .for_each(|(&(spec_constant, _), value)| spec_constants[usize::from(spec_constant)] = value);
        let group_size = grid.group_threads.map_or(kernel.group_size, |threads| GroupSize::Fixed([threads, 1, 1]));
        let sources = kernel.sources.as_ref().map(|sources| Sources(sources.0));
        Box::leak(Box::new(Kernel { spec_constants: spec_constants.leak(), group_size, sources, cpu: None, ..*kernel }))
    })
}
