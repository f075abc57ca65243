//! Times each kernel by its device's own clock.

mod recorder;
mod report;

use std::fmt;
#[cfg(not(target_family = "wasm"))]
pub(crate) use std::time::Instant;

// The standard one panics in a browser.
#[cfg(target_family = "wasm")]
pub(crate) use web_time::Instant;

pub(crate) use recorder::Recorder;
pub use report::{Clock, KernelTime, LaunchTime, Profile};

use crate::{Device, Error, Result};

/// Records the launches of one queue, from every thread, until it is finished or dropped.
///
/// Any number may run at once. Each holds about 130 bytes a launch.
///
/// ```
/// use kernova::prelude::*;
///
/// #[kernel]
/// fn double(values: &mut [f32]) {
///     values[global_id()] *= 2.0;
/// }
///
/// # fn main() -> kernova::Result<()> {
/// let device = Device::best()?;
/// let mut values = Tensor::zeros(&device, [1000])?;
/// let profiler = device.start_profiler()?;
/// double(&mut values)?;
/// let profile = profiler.finish()?;
/// assert_eq!(profile.launches()[0].kernel, "double");
/// println!("{profile}");
/// # Ok(())
/// # }
/// ```
#[must_use = "a profiler stops when it is dropped"]
pub struct Profiler {
    device: Device,
    listener: u64,
}

impl Device {
    /// Starts to time each launch on this queue. Compiling, copies and fills are not timed.
    pub fn start_profiler(&self) -> Result<Profiler> {
        if !self.queue.can_wait() && self.queue.backend.clock() == Clock::Host {
            let reason = "in a browser it needs WebGPU's `timestamp-query` feature";
            return Err(Error::unsupported("start_profiler", self.info(), reason));
        }
        let listener = self.queue.recorder.listen(&*self.queue.backend)?;
        Ok(Profiler { device: self.clone(), listener })
    }
}

impl Profiler {
    /// Waits for the recorded launches, and gives their times.
    ///
    /// A launch that faulted is among them; its fault comes from a read or
    /// [`synchronize`](Device::synchronize), as usual. In a browser the profile is lost to
    /// [`WouldBlock`](crate::Error::WouldBlock), so call [`finish_async`](Profiler::finish_async) there.
    pub fn finish(self) -> Result<Profile> {
        self.device.may_block("Profiler::finish")?;
        gather(&self.device).map(|()| self.profile())
    }

    /// Like [`finish`](Profiler::finish), without blocking.
    pub async fn finish_async(self) -> Result<Profile> {
        self.device.offload(gather).await?;
        // In a browser the times have only been asked for, and come before any later answer.
        if !self.device.queue.can_wait() {
            self.device.settled().await?;
        }
        Ok(self.profile())
    }

    fn profile(&self) -> Profile {
        let queue = &self.device.queue;
        Profile::new(self.device.to_string(), queue.backend.clock(), queue.recorder.leave(self.listener))
    }
}

fn gather(Device { queue }: &Device) -> Result<()> {
    queue.recorder.gather(&*queue.backend)
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.device.queue.recorder.leave(self.listener);
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").field("device", &self.device).finish_non_exhaustive()
    }
}
