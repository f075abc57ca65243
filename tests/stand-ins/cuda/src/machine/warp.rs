//! Runs one warp.
//!
//! Lanes that diverge form separate paths. The path that is furthest behind always runs next, and paths that meet
//! merge, so lanes reconverge at the first step that they share.

use super::{Fault, Kernel, Members, Op, Position, Register, Row, Spaces, lanes};
use crate::POISON;
use crate::status::{Failure, Status};

/// After this many backward branches a path lets the others run, in case it is spinning on one of them.
const TURN: u32 = 1 << 12;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Finished,
    AtBarrier,
    Looping,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    /// It has used up its turn.
    Resting,
    /// It waits at a collective for these lanes.
    Gathering(u32),
    AtBarrier,
}

#[derive(Clone, Copy)]
struct Path {
    step: usize,
    lanes: u32,
    state: State,
}

/// A `cp.async` that its thread has not waited for yet.
pub(crate) struct PendingCopy {
    pub(crate) lane: usize,
    /// How many `cp.async.commit_group`s have followed it.
    pub(crate) commits: u64,
    pub(crate) address: u64,
    pub(crate) len: usize,
    pub(crate) data: [u8; 16],
}

pub(crate) struct Warp {
    pub(crate) registers: Vec<Row>,
    /// The local memory of each lane in turn.
    pub(crate) local: Vec<u8>,
    pub(crate) copies: Vec<PendingCopy>,
    pub(crate) position: Position,
    live: u32,
    paths: Vec<Path>,
    backward_branches: u32,
}

impl Warp {
    pub(super) fn new(kernel: &Kernel, position: Position) -> Self {
        let mut registers = vec![[u64::from_le_bytes([POISON; 8]); 32]; kernel.registers];
        for &(register, value) in &kernel.constants {
            registers[register] = [value; 32];
        }
        let local = vec![POISON; kernel.local.size * 32];
        Self { registers, local, copies: Vec::new(), position, live: 0, paths: Vec::new(), backward_branches: 0 }
    }

    pub(super) fn start(&mut self, kernel: &Kernel, position: Position) {
        for &(register, special) in &kernel.specials {
            self.registers[register] = std::array::from_fn(|lane| u64::from(special(&position, lane as u32)));
        }
        self.local.fill(POISON);
        self.copies.clear();
        self.position = position;
        self.backward_branches = 0;
        self.live = u32::MAX >> (32 - (position.shape.threads() - position.warp * 32).min(32));
        self.add(0, self.live, State::Ready);
    }

    pub(super) fn run(&mut self, kernel: &Kernel, spaces: &mut Spaces) -> Result<Stop, Failure> {
        self.wake(|state| state == State::Resting);
        while let Some(mut path) = self.take_earliest() {
            self.follow(&mut path, kernel, spaces).map_err(|fault| self.locate(kernel, path.step, *fault))?;
        }
        if self.paths.iter().any(|path| path.state == State::Resting) {
            return Ok(Stop::Looping);
        }
        for path in &self.paths {
            if let State::Gathering(missing) = path.state {
                let fault = absent(path.lanes, missing, "never reach this instruction");
                return Err(self.locate(kernel, path.step, *fault));
            }
        }
        Ok(if self.paths.is_empty() { Stop::Finished } else { Stop::AtBarrier })
    }

    /// Runs a path until it splits, waits, ends or catches up with another.
    fn follow(&mut self, path: &mut Path, kernel: &Kernel, spaces: &mut Spaces) -> Result<(), Box<Fault>> {
        let others = self.paths.iter().filter(|other| other.state == State::Ready);
        let next_path = others.map(|other| other.step).min().unwrap_or(usize::MAX);
        while path.step < next_path {
            let step = &kernel.steps[path.step];
            let active = match step.guard {
                None => path.lanes,
                Some((predicate, true)) => path.lanes & self.true_lanes(predicate),
                Some((predicate, false)) => path.lanes & !self.true_lanes(predicate),
            };
            match &step.op {
                _ if active == 0 => {}
                Op::Compute(compute) => compute(&mut self.registers, active),
                Op::Effect(effect) => effect(self, spaces, active)?,
                &Op::Branch(target) => {
                    let state = self.state_after_branch(path.step, target);
                    if active == path.lanes && state == State::Ready {
                        path.step = target;
                        continue;
                    }
                    self.add(target, active, state);
                    return self.split(path, active);
                }
                Op::BranchIndexed(index, targets) => {
                    for lane in lanes(active) {
                        let index = self.registers[*index][lane] as u32;
                        let Some(&target) = targets.get(index as usize) else {
                            return Err(Fault::new(lane, Status::LaunchFailed, format!("there is no target {index}")));
                        };
                        let state = self.state_after_branch(path.step, target);
                        self.add(target, 1 << lane, state);
                    }
                    return self.split(path, active);
                }
                Op::Collective(mask, members, effect) => {
                    let waiting = self.take_gathering(path.step);
                    path.lanes |= waiting;
                    let arrived = active | waiting;
                    let missing = self.missing(*mask, *members, arrived)?;
                    if missing != 0 {
                        self.add(path.step, arrived, State::Gathering(missing));
                        return self.split(path, arrived);
                    }
                    effect(self, spaces, arrived)?;
                }
                Op::Barrier(_) => {
                    self.add(path.step, active, State::AtBarrier);
                    return self.split(path, active);
                }
                Op::Exit => {
                    self.live &= !active;
                    if self.live == 0 && kernel.has_warpgroups {
                        spaces.warpgroups.exit(&self.position)?;
                    }
                    self.wake(|state| matches!(state, State::Gathering(_)));
                    return self.split(path, active);
                }
            }
            path.step += 1;
        }
        self.add(path.step, path.lanes, State::Ready);
        Ok(())
    }

    /// Lets the lanes that a step did not act on go on to the next.
    fn split(&mut self, path: &Path, acted: u32) -> Result<(), Box<Fault>> {
        self.add(path.step + 1, path.lanes & !acted, State::Ready);
        Ok(())
    }

    fn state_after_branch(&mut self, from: usize, to: usize) -> State {
        self.backward_branches += u32::from(to <= from);
        if self.backward_branches < TURN {
            return State::Ready;
        }
        self.backward_branches = 0;
        State::Resting
    }

    /// The lanes that a collective still has to wait for.
    fn missing(&self, mask: Register, members: Members, arrived: u32) -> Result<u32, Box<Fault>> {
        let mut named = 0;
        for lane in lanes(arrived) {
            let mask = self.registers[mask][lane] as u32;
            if mask >> lane & 1 == 0 {
                let reason = format!("the mask {mask:#010x} leaves out this thread's own lane");
                return Err(Fault::new(lane, Status::IllegalInstruction, reason));
            }
            named |= mask;
        }
        if members == Members::MustBeLive && named & !self.live != 0 {
            return Err(absent(arrived, named & !self.live, "have exited or do not exist"));
        }
        Ok(named & self.live & !arrived)
    }

    fn add(&mut self, step: usize, lanes: u32, state: State) {
        match self.paths.iter_mut().find(|path| path.step == step && path.state == state) {
            Some(path) => path.lanes |= lanes,
            None if lanes != 0 => self.paths.push(Path { step, lanes, state }),
            None => {}
        }
    }

    fn wake(&mut self, sleeping: impl Fn(State) -> bool) {
        while let Some(index) = self.paths.iter().position(|path| sleeping(path.state)) {
            let path = self.paths.swap_remove(index);
            self.add(path.step, path.lanes, State::Ready);
        }
    }

    fn take_earliest(&mut self) -> Option<Path> {
        let ready = self.paths.iter().enumerate().filter(|(_, path)| path.state == State::Ready);
        let (index, _) = ready.min_by_key(|(_, path)| path.step)?;
        Some(self.paths.swap_remove(index))
    }

    fn take_gathering(&mut self, step: usize) -> u32 {
        let found = self.paths.iter().position(|path| path.step == step && matches!(path.state, State::Gathering(_)));
        found.map_or(0, |index| self.paths.swap_remove(index).lanes)
    }

    #[inline]
    pub(crate) fn true_lanes(&self, predicate: Register) -> u32 {
        self.registers[predicate].iter().enumerate().fold(0, |mask, (lane, value)| mask | (*value as u32 & 1) << lane)
    }

    pub(super) fn first_step(&self) -> usize {
        self.paths[0].step
    }

    pub(super) fn lanes_at(&self, step: usize) -> u32 {
        self.paths.iter().filter(|path| path.step == step).fold(0, |mask, path| mask | path.lanes)
    }

    pub(super) fn leave_barrier(&mut self) {
        for path in &mut self.paths {
            (path.step, path.state) = (path.step + 1, State::Ready);
        }
    }

    /// Reports a failure at the place where this unfinished warp stands.
    pub(super) fn blame(&self, kernel: &Kernel, status: Status, reason: String) -> Failure {
        let Path { step, lanes, .. } = self.paths[0];
        self.locate(kernel, step, *Fault::new(lanes.trailing_zeros() as usize, status, reason))
    }

    fn locate(&self, kernel: &Kernel, step: usize, fault: Fault) -> Failure {
        let line = kernel.steps[step].line;
        let text = kernel.source.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default();
        fault.failure.status.because(format!(
            "{} (kernel `{}`, group {:?}, thread {:?}, PTX line {line}: `{}`)",
            fault.failure.reason.unwrap_or_default(),
            kernel.name,
            self.position.group,
            self.position.thread(fault.lane as u32),
            text.split_whitespace().collect::<Vec<_>>().join(" "),
        ))
    }
}

fn absent(arrived: u32, missing: u32, why: &str) -> Box<Fault> {
    let reason = format!("the mask names absent lanes: {missing:#010x} {why}");
    Fault::new(arrived.trailing_zeros() as usize, Status::IllegalInstruction, reason)
}
