//! Waits in a browser, where nothing may block and the back end calls back instead.

use super::reply::reply;
use crate::backend::{Deferred, Span};
use crate::device::ledger::Ledger;
use crate::device::{Device, DeviceInfo, Options, Queue, lock};
use crate::{Element, Result};

impl Device {
    pub(super) async fn find_best(options: &Options) -> Result<Device> {
        #[cfg(feature = "wgpu")]
        match Device::find_named("wgpu", options).await {
            Ok(device) if !device.info().is_software => return Ok(device),
            Ok(_) => {}
            Err(reason) => tracing::debug!(device = "wgpu", %reason, "passed over"),
        }
        Device::open_with("cpu", options)
    }

    pub(super) async fn find_named(name: &str, options: &Options) -> Result<Device> {
        #[cfg(feature = "wgpu")]
        if matches!(name, "wgpu" | "wgpu:0") {
            let opened = crate::backend::wgpu::web::open(options).await;
            return opened.map_err(|reason| crate::Error::Unavailable { device: name.to_owned(), reason });
        }
        Device::open_with(name, options)
    }

    pub(super) async fn find_all() -> Vec<DeviceInfo> {
        // wgpu passes on a browser's name for an adapter only with an open device.
        let webgpu = Device::find_named("wgpu", &Options::default()).await;
        webgpu.iter().map(|device| device.info().clone()).chain(Device::list()).collect()
    }

    /// Runs a job that natively may wait for the queue. Here none does.
    pub(crate) async fn offload<T>(&self, job: impl FnOnce(&Device) -> Result<T>) -> Result<T> {
        job(self)
    }

    /// Waits until the ledger knows the outcome of all that has been queued.
    pub(crate) async fn settled(&self) -> Result<()> {
        let (replier, reply) = reply();
        {
            let Some(backend) = self.queue.backend.deferred() else { return Ok(()) };
            backend.ask(Box::new(|result| replier.send(result)));
            lock(&self.queue.ledger).note_asked();
        }
        let result = reply.await;
        self.queue.catch_up(&mut lock(&self.queue.ledger));
        result
    }

    /// Reads the bytes of `len` elements into the room of a vector, which stays empty, and waits until
    /// the ledger knows whether they are poisoned.
    pub(super) async fn fetch<T: Element>(&self, span: Span, mut elements: Vec<T>, len: usize) -> Result<Vec<T>> {
        let (replier, reply) = reply();
        let keep = move |bytes: Result<&[u8]>| {
            replier.send(bytes.map(|bytes| {
                let room = &mut elements.spare_capacity_mut()[..len];
                let bytes = &bytes[..size_of_val(room)];
                // SAFETY: the two are equally long.
                unsafe {
                    room.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                }
                elements
            }));
        };
        if span.bytes == 0 {
            keep(Ok(&[]))
        } else {
            self.queue.deferred().download(span, Box::new(keep))
        }
        if !lock(&self.queue.ledger).is_settled() {
            self.settled().await?;
        }
        reply.await
    }
}

impl Queue {
    fn deferred(&self) -> &dyn Deferred {
        self.backend.deferred().expect("in a browser, a back end that queues its work calls back")
    }

    /// Stands in for the wait of a full ledger. The log goes on growing until the answer is in.
    pub(in crate::device) fn ask_ahead(&self, ledger: &mut Ledger) {
        self.catch_up(ledger);
        self.deferred().ask(Box::new(drop));
        ledger.note_asked();
    }

    /// Settles as much of the ledger as the back end has answered for.
    pub(in crate::device) fn catch_up(&self, ledger: &mut Ledger) {
        for (launches, faults) in self.backend.deferred().into_iter().flat_map(Deferred::take_answers) {
            // The failure is the whole device's, so the next call returns it too.
            let _ = ledger.settle_with(launches, faults);
        }
    }
}
