//! Says which candidate runs next, and judges the runs. The caller does the waiting in between.

use std::time::Duration;

use super::{Trial, TuneOutputs};
use crate::profile::Instant;
use crate::{Device, Error, Profile, Profiler, Result};

/// Each candidate runs this often, after a first run that compiles it and warms the caches.
const ROUNDS: usize = 5;

/// The candidates take turns, so that a clock that is speeding up, or a busy spell, favours none.
pub(super) struct Contest {
    /// The shortest run of each candidate, or why it is passed over.
    bests: Vec<Result<Times>>,
    turns: usize,
}

/// How long a run took, by two clocks.
#[derive(Clone, Copy)]
pub(super) struct Times {
    /// Absent if a launch measured zero, as it does where timestamps are coarse or do not work.
    device: Option<Duration>,
    host: Duration,
}

impl Contest {
    pub fn new(candidates: usize) -> Contest {
        Contest { bests: vec![Ok(Times { device: Some(Duration::MAX), host: Duration::MAX }); candidates], turns: 0 }
    }

    /// The position of the candidate that runs next.
    pub fn next_turn(&mut self) -> Option<usize> {
        let count = self.bests.len();
        let turn = (self.turns..(1 + ROUNDS) * count).find(|turn| self.bests[turn % count].is_ok())?;
        self.turns = turn + 1;
        Some(turn % count)
    }

    pub fn record(&mut self, position: usize, times: Result<Times>) {
        let is_first_round = self.turns <= self.bests.len();
        let Ok(so_far) = self.bests[position] else { return };
        let shorter =
            |times: Times| Times { device: so_far.device.min(times.device), host: so_far.host.min(times.host) };
        self.bests[position] = times
            .map(|times| if is_first_round { so_far } else { shorter(times) })
            .inspect_err(|error| tracing::debug!(position, %error, "a candidate is passed over"));
    }

    /// The position of the candidate with the shortest run: by the device's clock, if that timed every run.
    pub fn winner(mut self) -> Result<usize> {
        let is_timed = self.bests.iter().flatten().all(|times| times.device.is_some());
        let time = |times: &Times| times.device.filter(|_| is_timed).unwrap_or(times.host);
        let times =
            self.bests.iter().enumerate().filter_map(|(position, best)| Some((time(best.as_ref().ok()?), position)));
        match times.min() {
            Some((_, position)) => Ok(position),
            None => self.bests.swap_remove(0).map(|_| 0),
        }
    }
}

/// One run of one candidate, which has been queued.
pub(super) struct Heat<'a> {
    device: &'a Device,
    trial: Trial,
    launched: Result<()>,
    start: Instant,
}

impl<'a> Heat<'a> {
    /// An error is the device's. The candidate's own comes from [`Heat::time`].
    pub fn run<Elements, S: TuneOutputs<Elements>>(
        device: &'a Device,
        outputs: &S,
        launch: impl FnOnce(&mut S::Copies) -> Result<()>,
    ) -> Result<(Heat<'a>, Profiler)> {
        let mut copies = outputs.kernova_copies()?;
        let profiler = device.start_profiler()?;
        let start = Instant::now();
        let (trial, launched) = Trial::run(|| launch(&mut copies));
        Ok((Heat { device, trial, launched, start }, profiler))
    }

    /// The caller has waited for the device.
    pub fn time(self, profile: &Profile) -> Result<Times> {
        let Heat { device, trial, .. } = self;
        let host = self.start.elapsed();
        self.launched.clone()?;
        device.queue.end_trial(trial).map_or(Ok(()), Err)?;
        let times = profile.launches().iter().filter(|launch| launch.trial == trial).map(|launch| launch.duration);
        if times.clone().next().is_none() && !device.is_warming() {
            let reason = format!("a candidate launched no kernel on this queue of {device}");
            return Err(Error::invalid_argument("tune", reason));
        }
        let is_timed = times.clone().all(|time| !time.is_zero());
        Ok(Times { device: is_timed.then(|| times.fold(Duration::ZERO, Duration::saturating_add)), host })
    }
}

impl Drop for Heat<'_> {
    fn drop(&mut self) {
        // Nobody else asks for a trial's faults, so they would stay for ever.
        self.device.queue.end_trial(self.trial);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `times` gives the microseconds of a candidate's run on each clock.
    fn winner(times: impl Fn(usize, usize) -> (Option<u64>, u64)) -> usize {
        let mut contest = Contest::new(2);
        while let Some(position) = contest.next_turn() {
            let (device, host) = times(position, contest.turns);
            let times = Times { device: device.map(Duration::from_micros), host: Duration::from_micros(host) };
            contest.record(position, Ok(times));
        }
        contest.winner().unwrap()
    }

    #[test]
    fn a_run_that_the_device_did_not_time_never_wins_for_that() {
        assert_eq!(winner(|position, _| [(Some(5), 90), (Some(9), 20)][position]), 0);
        assert_eq!(winner(|position, _| [(None, 90), (None, 20)][position]), 1);
        assert_eq!(winner(|position, turn| [((turn != 5).then_some(80), 90), (Some(9), 20)][position]), 1);
    }
}
