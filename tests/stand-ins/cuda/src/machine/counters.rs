//! Counts memory traffic by the rules of the CUDA programming guide. There are no caches: each request stands alone.

use super::Access;

const SECTOR_BYTES: u64 = 32;
const BANKS: usize = 32;
const BANK_BYTES: usize = 4;

/// Tests read this as eight `u64`s. A request is one instruction of one warp.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Counters {
    pub(crate) launches: u64,
    load_requests: u64,
    load_sectors: u64,
    store_requests: u64,
    store_sectors: u64,
    /// Global ones only. Their sectors count as neither loaded nor stored.
    atomic_requests: u64,
    pub(super) shared_requests: u64,
    /// The passes through shared memory beyond those that the width of the access needs.
    bank_conflicts: u64,
}

impl Counters {
    /// Takes the lane and the address of each access. They are aligned, so none spans two sectors.
    pub(super) fn global_request(&mut self, mut accesses: Vec<(usize, u64)>, access: Access) {
        accesses.sort_unstable_by_key(|(_, address)| *address);
        accesses.dedup_by_key(|(_, address)| *address / SECTOR_BYTES);
        let (requests, sectors) = match access {
            Access::Load => (&mut self.load_requests, &mut self.load_sectors),
            Access::Store => (&mut self.store_requests, &mut self.store_sectors),
            Access::Atomic => (&mut self.atomic_requests, &mut 0),
        };
        *requests += u64::from(!accesses.is_empty());
        *sectors += accesses.len() as u64;
    }

    /// Accesses of 8 bytes are served a half warp at a time, and those of 16 a quarter. Lanes that want the same word
    /// share it.
    pub(super) fn shared_request(&mut self, accesses: Vec<(usize, u64)>, len: usize) {
        self.shared_requests += u64::from(!accesses.is_empty());
        let lanes_at_once = BANKS / len.div_ceil(BANK_BYTES);
        for phase in accesses.chunk_by(|a, b| a.0 / lanes_at_once == b.0 / lanes_at_once) {
            let mut words: Vec<_> = phase.iter().map(|(_, address)| *address as usize / BANK_BYTES).collect();
            words.sort_unstable();
            words.dedup();
            let mut passes = [0; BANKS];
            words.iter().for_each(|word| passes[word % BANKS] += 1);
            self.bank_conflicts += passes.into_iter().max().unwrap_or(1) - 1;
        }
    }
}
