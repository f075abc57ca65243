//! Loads kernels, launches them and times them.

use std::ffi::{CString, c_void};
use std::ptr;

use super::Hip;
use super::api::{Api, Failure, Object, check, get};
use super::stream::address;
use crate::backend::driver::{Driver, Events, Launcher, Timer};
use crate::backend::{Dispatch, Outcome, Span};
use crate::source::{Language, Source};
use crate::{DeviceInfo, Error, Result};

pub(super) struct Kernels {
    pub launcher: Launcher<Module>,
    pub timer: Timer<Hip>,
    /// The arguments of the current launch, kept for their memory.
    pointers: Vec<*mut c_void>,
}

// SAFETY: `pointers` is used only during a launch.
unsafe impl Send for Kernels {}

pub(super) struct Module {
    module: Object,
    function: Object,
    /// HIP does not promise to copy the code, and may load it as late as the first launch.
    _code: Vec<u8>,
}

impl Kernels {
    pub fn new() -> Kernels {
        Kernels { launcher: Launcher::new(), timer: Timer::new(), pointers: Vec::new() }
    }

    /// # Safety
    ///
    /// The buffers lie in live allocations of this device.
    pub unsafe fn launch(&mut self, dispatch: &Dispatch<'_>, hip: &Hip) -> Result<Outcome> {
        let _entered = hip.report(hip.stream.enter())?;
        let (stream, [width, height, depth]) = (hip.stream.object, dispatch.launch.group_size);
        let launch = hip.stream.api.hipModuleLaunchKernel;
        self.launcher.launch(dispatch, hip, |&Module { function, .. }, parts| {
            // SAFETY: the arguments follow the convention of the text, and HIP copies them.
            let queue = |[x, y, z]: [u32; 3], arguments: &mut [*mut c_void]| unsafe {
                check(launch(
                    function,
                    x,
                    y,
                    z,
                    width,
                    height,
                    depth,
                    0,
                    stream,
                    arguments.as_mut_ptr(),
                    ptr::null_mut(),
                ))
            };
            self.timer.around(dispatch.timed, hip, || hip.report(parts.each_as_arguments(&mut self.pointers, queue)))
        })
    }

    /// Waits, and gives everything back to HIP.
    pub fn unload(&mut self, hip: &Hip) {
        // SAFETY: the launcher has waited for all work, and forgets the module.
        self.launcher.unload(hip, |loaded| _ = unsafe { (hip.stream.api.hipModuleUnload)(loaded.module) });
        self.timer.destroy_events(hip);
    }
}

impl Module {
    fn load(api: &Api, code: Vec<u8>, entry: &str) -> Result<Module, Failure> {
        let name = CString::new(entry).unwrap_or_default();
        // SAFETY: the code is hiprtc's: whole, or its checksum fails. The module is unloaded only if
        // nobody gets it.
        unsafe {
            let module = get(|module| (api.hipModuleLoadData)(module, code.as_ptr()))?;
            let function = get(|function| (api.hipModuleGetFunction)(function, module, name.as_ptr()))
                .inspect_err(|_| _ = (api.hipModuleUnload)(module))?;
            Ok(Module { module, function, _code: code })
        }
    }
}

impl Driver for Hip {
    type Code = Module;
    const LANGUAGE: Language = Language::Hip;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn address(span: Span) -> u64 {
        address(span) as u64
    }

    /// The device must be current.
    fn load(&self, source: &Source, dispatch: &Dispatch<'_>) -> Result<Module> {
        let api = self.stream.api;
        let load = |code: &[u8]| match code {
            [] => Err("hiprtc produced no code".to_owned()),
            _ => (Module::load(api, code.to_vec(), source.entry))
                .map_err(|failure| format!("HIP refused the code ({})", api.explain(failure))),
        };
        self.compiler.build(source, dispatch.counters, load).or_else(|log| {
            // A lost device refuses kernels too.
            self.synchronize()?;
            Err(Error::Compile { kernel: dispatch.kernel.name, device: self.info.id.clone(), log })
        })
    }

    fn synchronize(&self) -> Result<()> {
        self.report(self.stream.synchronize())
    }
}

impl Events for Hip {
    type Event = Object;

    fn create_event(&self) -> Result<Object> {
        // SAFETY: the pointer is to a local.
        self.report(get(|event| unsafe { (self.stream.api.hipEventCreate)(event) }))
    }

    unsafe fn record(&self, event: Object) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        self.report(check(unsafe { (self.stream.api.hipEventRecord)(event, self.stream.object) }))
    }

    unsafe fn milliseconds(&self, from: Object, to: Object) -> Result<f32> {
        // SAFETY: the events are alive.
        self.report(get(|time| unsafe { (self.stream.api.hipEventElapsedTime)(time, from, to) }))
    }

    unsafe fn destroy_event(&self, event: Object) {
        // SAFETY: the event is alive.
        unsafe { (self.stream.api.hipEventDestroy)(event) };
    }
}
