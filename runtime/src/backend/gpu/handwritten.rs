//! What hand-written kernels have in common on every GPU: their arguments, and their way through
//! the queue.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

use crate::backend::Outcome;
use crate::device::{Counter, Step, Use, lock};
use crate::element::bytes_of;
use crate::launch::same_device;
use crate::tensor::{Region, Sealed};
use crate::{AsView, AsViewMut, Device, Element, Error, Result};

/// An argument of a hand-written kernel. `CudaKernel` and `WgslKernel` have examples.
pub struct KernelArgument<'a>(pub(crate) Passed<'a>);

pub(crate) enum Passed<'a> {
    Value(Cow<'a, [u8]>),
    Tensor { region: Region<'a>, writable: bool },
}

impl<'a> KernelArgument<'a> {
    /// A number, an array or a `#[kernel]` struct, which is passed as its bytes.
    pub fn value<T: Element>(value: &'a T) -> KernelArgument<'a> {
        KernelArgument(Passed::Value(bytes_of(std::slice::from_ref(value))))
    }

    /// A tensor or a view that the kernel only reads.
    pub fn input<T: Element>(tensor: &'a impl AsView<T>) -> KernelArgument<'a> {
        KernelArgument(Passed::Tensor { region: tensor.kernova_region(), writable: false })
    }

    /// A tensor or a view that the kernel may read and write.
    pub fn output<T: Element>(tensor: &'a mut impl AsViewMut<T>) -> KernelArgument<'a> {
        KernelArgument(Passed::Tensor { region: Sealed::kernova_region(&*tensor), writable: true })
    }
}

impl fmt::Debug for KernelArgument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, bytes) = match &self.0 {
            Passed::Value(bytes) => ("value", bytes.len()),
            Passed::Tensor { region, writable } => (if *writable { "output" } else { "input" }, region.span.bytes),
        };
        write!(f, "KernelArgument::{kind}({bytes} bytes)")
    }
}

/// The name of an entry point, for errors and profiles, which outlive its kernel. Each distinct one is
/// kept for good.
pub(crate) fn lasting(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = lock(&NAMES);
    let name = names.get(name).copied().unwrap_or_else(|| Box::leak(name.into()));
    names.insert(name);
    name
}

/// Checks what is common, and queues a launch, which is told whether to time itself. It takes part
/// in profiles and in the marking of poisoned tensors like any other.
pub(crate) fn run(
    device: &Device,
    step: Step,
    arguments: &[KernelArgument<'_>],
    launch: impl FnOnce(bool) -> Result<()>,
) -> Result<()> {
    let tensors = arguments.iter().filter_map(|argument| match argument.0 {
        Passed::Tensor { region, writable } => Some((region, writable)),
        Passed::Value(_) => None,
    });
    for (region, _) in tensors.clone() {
        same_device(step.kernel, &[("self", device), ("arguments", region.device)])?;
        region.require_dense(step.kernel)?;
    }
    if step.groups.contains(&0) || device.is_warming() {
        return Ok(());
    }
    let limit = device.info().limits.dispatch_groups;
    if step.groups.iter().zip(limit).any(|(&groups, limit)| groups > limit) {
        let reason = format!("its grid is {:?} groups, and the limits of the axes are {limit:?}", step.groups);
        return Err(Error::unsupported(step.kernel, device.info(), reason));
    }
    let uses = tensors.map(|(region, writable)| (region.span, if writable { Use::Update } else { Use::Read }));
    device.queue.run(step, uses, |timed| {
        launch(timed)?;
        device.queue.counters.count(Counter::MemoryHits);
        Ok(Outcome::Clean)
    })
}
