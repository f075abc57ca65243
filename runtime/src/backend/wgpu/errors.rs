//! Turns wgpu's ways of failing, which are callbacks, scopes and panics, into errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use crate::{Error, Result};

/// The first failure that no call expected. wgpu drops the work around such a failure, so no
/// result can be trusted after it, and every later call returns it.
#[derive(Clone, Default)]
pub(super) struct Health {
    device: String,
    failure: Arc<OnceLock<Error>>,
    pub hears_of_loss: bool,
    #[cfg(target_family = "wasm")]
    pub backlog: super::web::Backlog,
}

impl Health {
    /// For a device whose callbacks are the user's. It learns of failures from [`Health::guard`].
    pub fn new(id: &str) -> Health {
        Health { device: id.to_owned(), ..Health::default() }
    }

    pub fn watch(device: &wgpu::Device, id: &str) -> Health {
        let health = Health { hears_of_loss: true, ..Health::new(id) };
        let (on_error, on_loss) = (health.clone(), health.clone());
        device.on_uncaptured_error(Arc::new(move |error| drop(on_error.fail(error.to_string()))));
        device.set_device_lost_callback(move |reason, message| drop(on_loss.fail(format!("{reason:?} {message}"))));
        health
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn fail(&self, reason: String) -> Error {
        self.fail_with(|device| Error::DeviceLost { device, reason })
    }

    /// `error` is given the device's name.
    pub fn fail_with(&self, error: impl FnOnce(String) -> Error) -> Error {
        self.failure.get_or_init(|| error(self.device.clone())).clone()
    }

    /// Runs calls that may fail without harm to the device, and gives wgpu's text if one does. A browser
    /// says so too late for that, and the whole device then fails.
    pub fn attempt<T>(&self, device: &wgpu::Device, calls: impl FnOnce() -> T) -> Result<T, String> {
        self.attempt_as(device, |device, reason| Error::DeviceLost { device, reason }, calls)
    }

    /// Like [`Health::attempt`]. In a browser `blame` makes the failure from the device's name and the text.
    #[cfg(not(target_family = "wasm"))]
    pub fn attempt_as<T>(
        &self,
        device: &wgpu::Device,
        _blame: impl FnOnce(String, String) -> Error,
        calls: impl FnOnce() -> T,
    ) -> Result<T, String> {
        attempt(device, calls)
    }

    /// Runs calls that should not fail, so that a failure comes here and not to the user's handler.
    pub fn guard<T>(&self, device: &wgpu::Device, calls: impl FnOnce() -> T) -> Result<T> {
        self.attempt(device, calls).map_err(|reason| self.fail(reason))
    }

    /// There is no room for a buffer of the back end's own.
    pub fn exhausted(&self, bytes: usize, reason: String) -> Error {
        let reason = format!("cannot allocate {bytes} bytes of working memory: {reason}");
        self.check().err().unwrap_or_else(|| Error::Driver { device: self.device.clone(), reason })
    }

    /// Has the next wait map the start of a buffer for reading.
    pub fn start_mapping(&self, device: &wgpu::Device, buffer: &wgpu::Buffer, bytes: u64) -> Result<()> {
        let health = self.clone();
        let on_mapped = move |mapped: Result<(), wgpu::BufferAsyncError>| {
            drop(mapped.map_err(|error| health.fail(error.to_string())));
        };
        self.guard(device, || buffer.map_async(wgpu::MapMode::Read, ..bytes, on_mapped))
    }

    /// Waits for a submission, or for all of them.
    pub fn wait(&self, device: &wgpu::Device, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.check()?;
        // A device that is lost during the wait makes `poll` panic.
        match catch_unwind(AssertUnwindSafe(|| device.poll(wgpu::PollType::Wait { submission_index, timeout: None }))) {
            Ok(Ok(_)) => self.check(),
            Ok(Err(error)) => Err(self.fail(error.to_string())),
            Err(panic) => Err(self.fail(panic.downcast_ref::<String>().cloned().unwrap_or_default())),
        }
    }
}

/// [`Health::attempt`], for calls that no browser has.
pub(super) fn attempt<T>(device: &wgpu::Device, calls: impl FnOnce() -> T) -> Result<T, String> {
    let scopes = Scopes::push(device);
    let value = calls();
    pollster::block_on(scopes.pop()).map_or(Ok(value), Err)
}

/// Catches every kind of error of the calls on this thread.
pub(super) struct Scopes([wgpu::ErrorScopeGuard; 3]);

impl Scopes {
    pub fn push(device: &wgpu::Device) -> Scopes {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let mut scopes = [OutOfMemory, Internal, Validation].map(|filter| device.push_error_scope(filter));
        // They must be popped innermost first.
        scopes.reverse();
        Scopes(scopes)
    }

    /// Ends the scopes now, and gives wgpu's text for a failure. Natively that is ready at once.
    pub fn pop(self) -> impl Future<Output = Option<String>> {
        let errors = self.0.map(wgpu::ErrorScopeGuard::pop);
        async move {
            for error in errors {
                if let Some(error) = error.await {
                    return Some(error.to_string());
                }
            }
            None
        }
    }
}
