//! Loads kernels, launches them and times them.

use std::ffi::c_void;
use std::ptr;

use cudarc::driver::sys;

use super::driver::check;
use super::module::Module;
use super::{Cuda, address};
use crate::backend::driver::{Driver, Events, Launcher, Timer};
use crate::backend::{Dispatch, Outcome, Span};
use crate::source::{Language, Source};
use crate::{DeviceInfo, Result};

pub(super) struct Kernels {
    pub launcher: Launcher<Module>,
    pub timer: Timer<Cuda>,
    // The arguments of the current launch, kept for their memory.
    addresses: Vec<u64>,
    pointers: Vec<*mut c_void>,
}

// SAFETY: the driver's handles may be used from any thread, and `pointers` only during a launch.
unsafe impl Send for Kernels {}

impl Kernels {
    pub fn new() -> Kernels {
        Kernels { launcher: Launcher::new(), timer: Timer::new(), addresses: Vec::new(), pointers: Vec::new() }
    }

    /// # Safety
    ///
    /// The buffers lie in live allocations of this device.
    pub unsafe fn launch(&mut self, dispatch: &Dispatch<'_>, cuda: &Cuda) -> Result<Outcome> {
        let _entered = cuda.report(cuda.stream.enter())?;
        let (stream, group_size) = (cuda.stream.shared.cu_stream(), dispatch.launch.group_size);
        self.launcher.launch(dispatch, cuda, |module, parts| {
            self.timer.around(dispatch.timed, cuda, || {
                // SAFETY: the arguments follow the convention of the text, and the driver copies them.
                cuda.report(parts.each_as_arguments(&mut self.pointers, |groups, arguments| unsafe {
                    module.launch(groups, group_size, module.shared_bytes, stream, arguments)
                }))
            })
        })
    }

    /// The timer, and empty lists for the arguments of a hand-written kernel.
    pub fn timer_and_scratch(&mut self) -> (&mut Timer<Cuda>, &mut Vec<u64>, &mut Vec<*mut c_void>) {
        self.addresses.clear();
        self.pointers.clear();
        (&mut self.timer, &mut self.addresses, &mut self.pointers)
    }

    /// Waits, and gives everything back to the driver.
    pub fn unload(&mut self, cuda: &Cuda) {
        // SAFETY: the launcher has waited for all work, and forgets the module.
        self.launcher.unload(cuda, |module| unsafe { module.unload() });
        self.timer.destroy_events(cuda);
    }
}

impl Driver for Cuda {
    type Code = Module;
    const LANGUAGE: Language = Language::Cuda;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn address(span: Span) -> u64 {
        address(span)
    }

    /// The context must be current.
    fn load(&self, source: &Source, dispatch: &Dispatch<'_>) -> Result<Module> {
        let (group_size, shared_bytes) = (Some(dispatch.launch.group_size), source.dynamic_bytes as u32);
        let load = |binaries: &_| {
            let mut module = Module::load(binaries, source.entry)?;
            // SAFETY: nobody else has the module.
            module.allow_shared_memory(shared_bytes).inspect_err(|_| unsafe { module.unload() })?;
            module.shared_bytes = shared_bytes;
            Ok(module)
        };
        (self.compiler.build(&source.text, source.entry, group_size, dispatch.counters, load))
            .map_err(|log| self.refusal(dispatch.kernel.name, log))
    }

    fn synchronize(&self) -> Result<()> {
        self.report(self.stream.synchronize())
    }
}

impl Events for Cuda {
    type Event = sys::CUevent;

    fn create_event(&self) -> Result<sys::CUevent> {
        let mut event = ptr::null_mut();
        // SAFETY: the context is current.
        let created = check(unsafe { sys::cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DEFAULT as u32) });
        self.report(created).map(|()| event)
    }

    unsafe fn record(&self, event: sys::CUevent) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        self.report(check(unsafe { sys::cuEventRecord(event, self.stream.shared.cu_stream()) }))
    }

    unsafe fn milliseconds(&self, from: sys::CUevent, to: sys::CUevent) -> Result<f32> {
        let mut milliseconds = 0.0;
        // SAFETY: the events are alive.
        self.report(check(unsafe { (self.driver.elapsed_time)(&mut milliseconds, from, to) })).map(|()| milliseconds)
    }

    unsafe fn destroy_event(&self, event: sys::CUevent) {
        // SAFETY: the event is alive.
        unsafe { sys::cuEventDestroy_v2(event) };
    }
}
