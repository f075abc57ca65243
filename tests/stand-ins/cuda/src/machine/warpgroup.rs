//! The rules of order for `wgmma`, which reads shared memory and writes its sums at some time before its wait.
//!
//! The emulator multiplies at once. So it refuses whatever could make the moment matter on hardware.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Fault, Position, Row, lanes};
use crate::status::Status;

/// A product reads shared memory in aligned pieces of this many bytes.
pub(crate) const PIECE: usize = 16;
const WARPS_IN_WARPGROUP: usize = 4;
/// Where the numbers of products start. Arithmetic is unlikely to leave one in the top half of a register.
const FIRST_PRODUCT: u32 = 0x5eed_0000;

/// What a product would find in one byte of shared memory. Any other value is the thread that has yet to fence it.
type Mark = u16;
const READY: Mark = Mark::MAX;
const COPYING: Mark = Mark::MAX - 1;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Write {
    /// The start of a `cp.async`.
    Begun,
    Done,
}

/// An instruction's line, and the operands on which the warps of a warpgroup must agree.
pub(crate) type Issued = (u32, [u64; 3]);

struct Product {
    number: u32,
    /// How many `wgmma.commit_group`s have followed it.
    commits: u64,
    pieces: Vec<usize>,
}

#[derive(Default)]
struct Member {
    /// How many of its warpgroup's instructions it has run.
    issued: usize,
    fenced: bool,
    exited: bool,
    unfinished: VecDeque<Product>,
}

/// The state of one group. Offsets count from the start of its shared memory.
pub(crate) struct Warpgroups {
    marks: Vec<Mark>,
    /// For each piece, the number of unfinished products that read it.
    readers: Vec<u32>,
    /// For each thread, what it has written since its last `fence.proxy.async`.
    unfenced: Vec<Vec<Range<usize>>>,
    warps: Vec<Member>,
    /// For each warpgroup, the instructions of the warp that is furthest ahead.
    histories: Vec<Vec<Issued>>,
    next_product: u32,
}

impl Warpgroups {
    pub(super) fn new(shared_bytes: usize, threads: usize) -> Self {
        Self {
            marks: vec![READY; shared_bytes],
            readers: vec![0; shared_bytes.div_ceil(PIECE)],
            unfenced: vec![Vec::new(); threads],
            warps: (0..threads.div_ceil(32)).map(|_| Member::default()).collect(),
            histories: vec![Vec::new(); threads.div_ceil(32 * WARPS_IN_WARPGROUP)],
            next_product: FIRST_PRODUCT,
        }
    }

    /// Products keep counting, because a new warp gets the registers of an old one.
    pub(super) fn start_group(&mut self) {
        self.marks.fill(READY);
        self.unfenced.iter_mut().for_each(Vec::clear);
        self.warps.fill_with(Member::default);
        self.histories.iter_mut().for_each(Vec::clear);
    }

    pub(super) fn write(&mut self, at: &Position, lane: usize, bytes: Range<usize>, write: Write) -> Checked {
        let mut pieces = bytes.start / PIECE..bytes.end.div_ceil(PIECE);
        if let Some(piece) = pieces.find(|piece| self.readers[*piece] != 0) {
            let reads = |warp: &Member| warp.unfinished.iter().any(|product| product.pieces.contains(&(piece * PIECE)));
            let (offset, warp) = (bytes.start, self.warps.iter().position(reads).unwrap_or_default());
            return misuse(lane, format!("an unfinished wgmma of warp {warp} still reads shared offset {offset}"));
        }
        let thread = at.warp as usize * 32 + lane;
        if write == Write::Begun {
            self.marks[bytes].fill(COPYING);
        } else {
            self.marks[bytes.clone()].fill(thread as Mark);
            self.unfenced[thread].push(bytes);
        }
        Ok(())
    }

    /// `fence.proxy.async`, which covers only the thread's own writes.
    pub(crate) fn fence_writes(&mut self, at: &Position, active: u32) {
        for thread in lanes(active).map(|lane| at.warp as usize * 32 + lane) {
            for bytes in self.unfenced[thread].drain(..) {
                self.marks[bytes].iter_mut().filter(|mark| **mark == thread as Mark).for_each(|mark| *mark = READY);
            }
        }
    }

    /// Checks that the four warps of a warpgroup run the same instructions.
    pub(crate) fn issue(&mut self, at: &Position, instruction: Issued) -> Checked {
        let (threads, warp) = (at.shape.threads(), at.warp as usize);
        if !(threads as usize).is_multiple_of(32 * WARPS_IN_WARPGROUP) {
            return misuse(0, format!("wgmma needs whole warpgroups of 128 threads, but the group has {threads}"));
        }
        let history = &mut self.histories[warp / WARPS_IN_WARPGROUP];
        let fellows = &self.warps[warp - warp % WARPS_IN_WARPGROUP..][..WARPS_IN_WARPGROUP];
        match history.get(self.warps[warp].issued) {
            Some(first) if *first == instruction => {}
            Some((line, _)) if *line == instruction.0 => return divergent("gave other operands"),
            Some((line, _)) => return divergent(&format!("ran line {line} instead")),
            None if fellows.iter().any(|fellow| fellow.exited) => return divergent("exited without running this"),
            None => history.push(instruction),
        }
        self.warps[warp].issued += 1;
        Ok(())
    }

    /// `wgmma.fence`.
    pub(crate) fn fence_registers(&mut self, at: &Position) {
        self.warps[at.warp as usize].fenced = true;
    }

    /// Starts a product that reads the pieces at these offsets, and gives the top half for the registers of its sums.
    /// A `mov` copies that too, so it follows a sum from register to register.
    pub(crate) fn start(&mut self, at: &Position, pieces: Vec<usize>) -> Checked<u64> {
        let warp = &mut self.warps[at.warp as usize];
        if !warp.fenced {
            return misuse(0, "a wgmma.fence must come before the first product".into());
        }
        for &piece in &pieces {
            let marks = &self.marks[piece..piece + PIECE];
            match marks.iter().copied().fold(READY, Mark::min) {
                READY => self.readers[piece / PIECE] += 1,
                COPYING => return misuse(0, format!("the cp.async to shared offset {piece} has not been waited for")),
                thread => {
                    let reason = format!("thread {thread} has run no fence.proxy.async since it wrote");
                    return misuse(0, format!("{reason} shared offset {piece}"));
                }
            }
        }
        let number = self.next_product;
        self.next_product = number.wrapping_add(1);
        warp.unfinished.push_back(Product { number, commits: 0, pieces });
        Ok(u64::from(number) << 32)
    }

    pub(crate) fn commit(&mut self, at: &Position) {
        self.warps[at.warp as usize].unfinished.iter_mut().for_each(|product| product.commits += 1);
    }

    /// Finishes the committed products, but for those of the latest `pending` commits.
    pub(crate) fn wait(&mut self, at: &Position, pending: u64) {
        let unfinished = &mut self.warps[at.warp as usize].unfinished;
        let finished = unfinished.partition_point(|product| product.commits > pending);
        for piece in unfinished.drain(..finished).flat_map(|product| product.pieces) {
            self.readers[piece / PIECE] -= 1;
        }
    }

    /// Checks a register that something other than a `mov` or a product reads.
    pub(crate) fn check_use(&self, at: &Position, register: &Row, active: u32) -> Checked {
        for product in &self.warps[at.warp as usize].unfinished {
            if let Some(lane) = lanes(active).find(|lane| register[*lane] >> 32 == u64::from(product.number)) {
                return misuse(lane, "this uses the sum of an unfinished wgmma".into());
            }
        }
        Ok(())
    }

    pub(super) fn exit(&mut self, at: &Position) -> Checked {
        let warp = &mut self.warps[at.warp as usize];
        warp.exited = true;
        if !warp.unfinished.is_empty() {
            return misuse(0, "the warp exits with an unfinished wgmma".into());
        }
        match self.histories[at.warp as usize / WARPS_IN_WARPGROUP].get(warp.issued) {
            Some((line, _)) => divergent(&format!("ran line {line} instead")),
            None => Ok(()),
        }
    }
}

type Checked<T = ()> = Result<T, Box<Fault>>;

fn misuse<T>(lane: usize, reason: String) -> Checked<T> {
    Err(Fault::new(lane, Status::LaunchFailed, reason))
}

fn divergent(deed: &str) -> Checked {
    misuse(0, format!("divergent warpgroup: another of its warps {deed}"))
}
