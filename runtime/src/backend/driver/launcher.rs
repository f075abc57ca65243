//! Loads generated kernels, lays out their arguments, and gathers what they report.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::backend::gpu::{Programs, Reports, STATUS_BYTES, StatusBuffer, checked_source};
use crate::backend::{AllocationError, Backend, Dispatch, Handle, Outcome, Span};
use crate::descriptor::Launch;
use crate::source::parameters::{self, Status};
use crate::source::{Language, Source};
use crate::{DeviceInfo, Error, Result};

/// What a [`Launcher`] needs of its back end, besides memory.
pub(crate) trait Driver: Backend {
    /// A loaded kernel.
    type Code;
    const LANGUAGE: Language;

    fn info(&self) -> &DeviceInfo;
    /// What the parameter block holds for the start of a span.
    fn address(span: Span) -> u64;
    fn load(&self, source: &Source, dispatch: &Dispatch<'_>) -> Result<Self::Code>;
    fn synchronize(&self) -> Result<()>;
}

pub(crate) struct Launcher<C> {
    /// Each with whether it needs the status buffer.
    programs: Programs<(C, bool)>,
    reports: Reports,
    /// The status buffer, once a kernel has needed it.
    status: Option<Handle>,
    // The arguments of the current launch, kept for their memory.
    buffers: Vec<parameters::Buffer>,
    block: Vec<u64>,
}

/// The dispatches of one launch.
pub(crate) struct Parts<'a> {
    /// Present if the kernel needs it.
    #[cfg_attr(not(feature = "opencl"), expect(dead_code))]
    pub status_buffer: Option<Handle>,
    launch: &'a Launch<'a>,
    limit: [u32; 3],
    status: Status,
    buffers: &'a [parameters::Buffer],
    block: &'a mut Vec<u64>,
}

impl<C> Launcher<C> {
    pub fn new() -> Self {
        let (buffers, block) = (Vec::new(), Vec::new());
        Launcher { programs: Programs::new(), reports: Reports::new(), status: None, buffers, block }
    }

    /// Gets a launch ready, and has `queue` hand it to the driver.
    #[inline]
    pub fn launch<D: Driver<Code = C>>(
        &mut self,
        dispatch: &Dispatch<'_>,
        driver: &D,
        queue: impl FnOnce(&C, Parts<'_>) -> Result<()>,
    ) -> Result<Outcome> {
        let (code, has_status) = self.programs.get(dispatch, || {
            let source = checked_source(dispatch, D::LANGUAGE, u32::MAX, driver.info().extensions, driver.info())?;
            Ok((driver.load(&source, dispatch)?, source.has_status))
        })?;
        if dispatch.load_only {
            return Ok(Outcome::Clean);
        }
        let (mut status, mut status_buffer) = (Status::default(), None);
        if *has_status {
            let mut buffer = StatusAt::new(driver, &mut self.status)?;
            let address = D::address(buffer.span(0, 0));
            status = Status { address, ..self.reports.next(dispatch.kernel, &mut buffer)? };
            status_buffer = Some(buffer.handle);
        }
        self.buffers.clear();
        self.buffers.extend(
            (dispatch.buffers.iter())
                .map(|buffer| parameters::Buffer { address: D::address(buffer.span), bytes: buffer.span.bytes as u64 }),
        );
        let (launch, limit) = (&dispatch.launch, driver.info().limits.dispatch_groups);
        queue(code, Parts { status_buffer, launch, limit, status, buffers: &self.buffers, block: &mut self.block })?;
        if !*has_status {
            return Ok(Outcome::Clean);
        }
        self.reports.watch(dispatch.kernel, dispatch.launch.threads);
        Ok(Outcome::Watched)
    }

    /// As [`Backend::finish`].
    pub fn finish(&mut self, driver: &impl Driver) -> Result<Vec<(usize, Error)>> {
        if self.reports.is_empty() {
            return driver.synchronize().map(|()| Vec::new());
        }
        self.reports.collect(&mut StatusAt::new(driver, &mut self.status)?)
    }

    /// Waits, and gives everything back to the driver. A failure leaves nothing to be done.
    pub fn unload(&mut self, driver: &impl Driver, mut unload: impl FnMut(&C)) {
        let _ = driver.synchronize();
        std::mem::replace(&mut self.programs, Programs::new()).iter_mut().for_each(|(code, _)| unload(code));
        // SAFETY: it came from this driver, and is forgotten here.
        self.status.take().into_iter().for_each(|handle| unsafe { driver.free(handle, STATUS_BYTES) });
    }
}

impl Parts<'_> {
    /// Gives `queue` the groups and the parameter block of each dispatch.
    #[inline]
    pub fn each<E>(self, mut queue: impl FnMut([u32; 3], &mut [u64]) -> Result<(), E>) -> Result<(), E> {
        parameters::dispatches(self.launch.groups, self.limit).try_for_each(|part| {
            self.block.clear();
            parameters::write(self.block, self.launch, part, self.status, self.buffers);
            queue(part.groups, &mut self.block[..parameters::slots(self.buffers.len(), self.launch.scalars.len())])
        })
    }

    /// Like [`Parts::each`], but gives a pointer to each argument of CUDA C or HIP. They are gathered
    /// in `pointers`, which keeps its memory.
    #[cfg(any(feature = "cuda-backend", feature = "hip"))]
    #[inline]
    pub fn each_as_arguments<E>(
        self,
        pointers: &mut Vec<*mut std::ffi::c_void>,
        mut queue: impl FnMut([u32; 3], &mut [*mut std::ffi::c_void]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (buffers, scalars) = (self.buffers.len(), self.launch.scalars.len());
        self.each(|groups, block| {
            let block = block.as_mut_ptr();
            pointers.clear();
            pointers.extend(parameters::argument_slots(buffers, scalars).map(|slot| block.wrapping_add(slot).cast()));
            queue(groups, pointers)
        })
    }
}

struct StatusAt<'a, D> {
    driver: &'a D,
    handle: Handle,
}

impl<'a, D: Driver> StatusAt<'a, D> {
    fn new(driver: &'a D, slot: &mut Option<Handle>) -> Result<Self> {
        if let Some(handle) = *slot {
            return Ok(StatusAt { driver, handle });
        }
        let handle = driver.allocate(STATUS_BYTES).map_err(|error| match error {
            AllocationError::Exhausted(reason) => Error::Driver { device: driver.info().id.clone(), reason },
            AllocationError::Failed(error) => error,
        })?;
        let mut buffer = StatusAt { driver, handle };
        // SAFETY: nobody else has the handle.
        buffer.zero_status(0..STATUS_BYTES / 4).inspect_err(|_| unsafe { driver.free(handle, STATUS_BYTES) })?;
        *slot = Some(handle);
        Ok(buffer)
    }

    fn span(&self, word: usize, bytes: usize) -> Span {
        Span { handle: self.handle, offset: 4 * word, bytes }
    }
}

impl<D: Driver> StatusBuffer for StatusAt<'_, D> {
    fn read_status(&mut self, start: usize, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the range lies in the buffer.
        unsafe { self.driver.download(self.span(start, bytes.len()), bytes) }
    }

    fn zero_status(&mut self, words: Range<usize>) -> Result<()> {
        // SAFETY: the range lies in the buffer.
        unsafe { self.driver.fill(&[0], self.span(words.start, 4 * words.len())) }
    }
}
