//! Hands one value to a future, from any thread and under any executor.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::device::lock;

/// A value that is on its way.
pub(crate) struct Reply<T>(Arc<Mutex<Slot<T>>>);

/// The other end of a [`Reply`], which is pending until this one sends.
pub(crate) struct Replier<T>(Arc<Mutex<Slot<T>>>);

struct Slot<T> {
    value: Option<T>,
    waker: Option<Waker>,
}

pub(crate) fn reply<T>() -> (Replier<T>, Reply<T>) {
    let slot = Arc::new(Mutex::new(Slot { value: None, waker: None }));
    (Replier(slot.clone()), Reply(slot))
}

impl<T> Replier<T> {
    /// The reply has not been dropped.
    #[cfg(not(target_family = "wasm"))]
    pub fn is_awaited(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn send(self, value: T) {
        let mut slot = lock(&self.0);
        slot.value = Some(value);
        let waker = slot.waker.take();
        // An executor may poll from inside `wake`.
        drop(slot);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Future for Reply<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let mut slot = lock(&self.0);
        slot.value.take().map(Poll::Ready).unwrap_or_else(|| {
            slot.waker = Some(context.waker().clone());
            Poll::Pending
        })
    }
}
