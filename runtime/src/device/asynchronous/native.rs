//! Waits on another thread, which works with every back end and needs nothing of the executor.
//!
//! A job owns all that it touches, so its future may be dropped, or even forgotten, at any time.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};
use std::thread;

use super::reply::reply;
use crate::backend::Span;
use crate::device::{Device, DeviceInfo, Options, lock};
use crate::{Element, Result};

/// That of a main thread, since drivers start up and compile on it.
const STACK_BYTES: usize = 8 << 20;

type Job = Box<dyn FnOnce() + Send>;

/// A thread that runs jobs in order. It starts with the first, and ends when this is dropped.
#[derive(Default)]
pub(in crate::device) struct Waiter(Mutex<Option<Sender<Job>>>);

impl Waiter {
    /// A job whose future is dropped before its turn does not run. A panic passes to the future.
    async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (replier, reply) = reply();
        self.start(Box::new(move || {
            if replier.is_awaited() {
                replier.send(catch_unwind(AssertUnwindSafe(job)));
            }
        }));
        reply.await.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn start(&self, job: Job) {
        let mut thread = lock(&self.0);
        let sent = thread.get_or_insert_with(spawn).send(job);
        // The system has no thread to spare. To block is then better than to fail.
        if let Err(mpsc::SendError(job)) = sent {
            *thread = None;
            drop(thread);
            job();
        }
    }
}

/// If no thread starts, the channel is closed.
fn spawn() -> Sender<Job> {
    let (sender, jobs) = mpsc::channel::<Job>();
    let thread = thread::Builder::new().name("kernova-waiter".to_owned()).stack_size(STACK_BYTES);
    let _ = thread.spawn(move || jobs.into_iter().for_each(|job| job()));
    sender
}

impl Device {
    pub(super) async fn find_best(options: &Options) -> Result<Device> {
        let options = options.clone();
        Waiter::default().run(move || Device::best_with(&options)).await
    }

    pub(super) async fn find_named(name: &str, options: &Options) -> Result<Device> {
        let (name, options) = (name.to_owned(), options.clone());
        Waiter::default().run(move || Device::open_with(&name, &options)).await
    }

    pub(super) async fn find_all() -> Vec<DeviceInfo> {
        Waiter::default().run(Device::list).await
    }

    /// Runs a job that may wait for the queue. The longest wait comes first and holds no lock, so
    /// that other tasks can go on launching.
    pub(crate) async fn offload<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Device) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !self.queue.backend.is_asynchronous() {
            return job(self);
        }
        let device = self.clone();
        let job = move || {
            if let Err(error) = device.queue.backend.drain() {
                // A driver may tell of it only once. As in any wait, it poisons all that it leaves in doubt.
                let mut ledger = lock(&device.queue.ledger);
                let (open, _) = (ledger.open(), device.queue.backend.finish());
                ledger.settle_with(open, Err(error))?;
            }
            job(&device)
        };
        self.queue.waiter.run(job).await
    }

    /// Waits until the ledger knows the outcome of all that has been queued.
    pub(crate) async fn settled(&self) -> Result<()> {
        self.offload(|device| device.queue.wait()).await
    }

    /// Reads the bytes of `len` elements into the room of a vector, which stays empty, and waits until
    /// the ledger knows whether they are poisoned.
    pub(super) async fn fetch<T: Element>(&self, span: Span, mut elements: Vec<T>, len: usize) -> Result<Vec<T>> {
        let loan = lock(&self.queue.ledger).lend(span.handle);
        let job = move |Device { queue }: &Device| {
            let mut ledger = lock(&queue.ledger);
            if !ledger.is_settled() {
                queue.settle(&mut ledger)?;
            }
            // Without the loan the tensor is gone, and so is the future that borrowed it.
            if loan.strong_count() > 0 {
                let room = &mut elements.spare_capacity_mut()[..len];
                // SAFETY: the memory cannot be released while the ledger is locked. Writes that follow a
                // dropped future are ordered by the device's queue.
                unsafe {
                    let bytes = std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), size_of_val(room));
                    if !bytes.is_empty() {
                        queue.backend.download(span, bytes)?;
                    }
                }
            }
            Ok(elements)
        };
        self.offload(job).await
    }
}
