//! Times a user's candidates, and remembers the fastest.

mod build;
mod contest;
mod outputs;
mod trial;

use std::fmt::Debug;

use contest::{Contest, Heat};
pub use outputs::TuneOutputs;
pub(crate) use trial::Trial;

use tracing::Instrument;

use crate::device::lock;
use crate::launch::same_device;
use crate::{Device, Error, Options, Result};

/// Stands where a compiler's name does in the cache on disk.
const CACHE_NAME: &str = "tuner";

enum Question {
    /// The position of the winner.
    Answered(usize),
    /// The key under which the winner is to be remembered.
    Open(String),
}

impl Device {
    /// Gives the candidate whose kernels take the least device time. If the device measures zero for a
    /// launch, the host's clock decides.
    ///
    /// `launch` runs one candidate. It gets fresh copies of `outputs` each time, and being `Fn`, it
    /// cannot borrow the originals mutably. Nothing is launched on them: do that with the winner.
    ///
    /// The winner is remembered, in memory and in the [`DiskCache`](crate::DiskCache), by the
    /// device, its options, and the `Debug` text of `key` and `candidates`. So `key` should hold a
    /// name and the sizes that matter. A winner on disk serves only the build of the program that
    /// found it, so an edited kernel is tuned again.
    ///
    /// A candidate that gives an error, faults, or launches nothing on this device is passed over. If
    /// all do, the first one's error is returned. Empty outputs give the first candidate, untimed.
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// #[kernel(group_size = GROUP)]
    /// fn increment<const GROUP: usize>(values: &mut [u32]) {
    ///     values[global_id()] += 1;
    /// }
    ///
    /// fn launch(group: &usize, values: &mut Tensor<u32>) -> kernova::Result<()> {
    ///     if *group == 64 { increment::<64>(values) } else { increment::<256>(values) }
    /// }
    ///
    /// # fn main() -> kernova::Result<()> {
    /// let device = Device::best()?;
    /// let mut values = Tensor::zeros(&device, [1000])?;
    /// let group = device.tune(("increment", values.len()), &[64, 256], &values, launch)?;
    /// launch(group, &mut values)?;
    /// assert_eq!(values.to_vec()?, [1; 1000]);
    /// # Ok(())
    /// # }
    /// ```
    pub fn tune<'a, C: Debug, Elements, S: TuneOutputs<Elements>>(
        &self,
        key: impl Debug,
        candidates: &'a [C],
        outputs: S,
        launch: impl Fn(&C, &mut S::Copies) -> Result<()>,
    ) -> Result<&'a C> {
        let key = match self.question(key, candidates, &outputs)? {
            Question::Answered(winner) => return Ok(&candidates[winner]),
            Question::Open(key) => key,
        };
        self.may_block("tune")?;
        let _span = tracing::debug_span!("tune", key, device = self.info().id).entered();
        let mut contest = Contest::new(candidates.len());
        while let Some(position) = contest.next_turn() {
            let (heat, profiler) = Heat::run(self, &outputs, |copies| launch(&candidates[position], copies))?;
            self.queue.wait()?;
            contest.record(position, heat.time(&profiler.finish()?));
        }
        self.conclude(key, contest, candidates)
    }

    /// Like [`tune`](Device::tune), without blocking. If the future is dropped, nothing is remembered.
    pub async fn tune_async<'a, C: Debug, Elements, S: TuneOutputs<Elements>>(
        &self,
        key: impl Debug,
        candidates: &'a [C],
        outputs: S,
        launch: impl Fn(&C, &mut S::Copies) -> Result<()>,
    ) -> Result<&'a C> {
        let key = match self.question(key, candidates, &outputs)? {
            Question::Answered(winner) => return Ok(&candidates[winner]),
            Question::Open(key) => key,
        };
        let span = tracing::debug_span!("tune", key, device = self.info().id);
        let hold = async move {
            let mut contest = Contest::new(candidates.len());
            while let Some(position) = contest.next_turn() {
                let (heat, profiler) = Heat::run(self, &outputs, |copies| launch(&candidates[position], copies))?;
                self.settled().await?;
                contest.record(position, heat.time(&profiler.finish_async().await?));
            }
            self.conclude(key, contest, candidates)
        };
        hold.instrument(span).await
    }

    fn question<Elements>(
        &self,
        key: impl Debug,
        candidates: &[impl Debug],
        outputs: &impl TuneOutputs<Elements>,
    ) -> Result<Question> {
        if candidates.is_empty() {
            return Err(Error::invalid_argument("tune", "there are no candidates"));
        }
        let regions = outputs.kernova_regions();
        regions
            .iter()
            .try_for_each(|region| same_device("tune", &[("self", self), ("outputs", region.device)]).map(drop))?;
        if !regions.is_empty() && regions.iter().all(|region| region.len == 0) {
            return Ok(Question::Answered(0));
        }
        let key = format!("{key:?} among {candidates:?}");
        Ok(match self.recall(&key) {
            Some(winner) if winner < candidates.len() => Question::Answered(winner),
            _ => Question::Open(key),
        })
    }

    fn conclude<'a, C: Debug>(&self, key: String, contest: Contest, candidates: &'a [C]) -> Result<&'a C> {
        let winner = contest.winner()?;
        // While warming, the candidates were compiled but none ran.
        if !self.is_warming() {
            tracing::debug!(winner = ?candidates[winner]);
            self.remember(key, winner);
        }
        Ok(&candidates[winner])
    }

    fn recall(&self, key: &str) -> Option<usize> {
        if let Some(&winner) = lock(&self.queue.winners).get(key) {
            return Some(winner);
        }
        let [bytes] = self.queue.options.disk_cache.as_ref()?.read(&self.key_on_disk(key)?, Some(CACHE_NAME))?;
        let winner = u64::from_le_bytes(bytes.try_into().ok()?).try_into().ok()?;
        lock(&self.queue.winners).insert(key.to_owned(), winner);
        Some(winner)
    }

    fn remember(&self, key: String, winner: usize) {
        if let Some((cache, key)) = self.queue.options.disk_cache.as_ref().zip(self.key_on_disk(&key)) {
            cache.write(&key, CACHE_NAME, [&(winner as u64).to_le_bytes()]);
        }
        lock(&self.queue.winners).insert(key, winner);
    }

    fn key_on_disk(&self, key: &str) -> Option<String> {
        let (info, options) = (self.info(), Options { disk_cache: None, ..self.queue.options.clone() });
        let build = build::current()?;
        Some(format!("{key}\n{} {} {}\n{options:?}\n{build:?}", info.backend, info.name, info.driver))
    }
}
