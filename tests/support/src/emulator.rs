//! The hooks of the CUDA emulator.

use kernova::Device;

use crate::devices::device;

/// The loaded `libcuda.so`.
pub struct Emulator(libloading::Library);

impl Emulator {
    /// The hooks and a new queue, if the emulator is under test.
    pub fn open() -> Option<(Emulator, Device)> {
        std::env::var_os("KERNOVA_CUDA_EMULATED")?;
        let device = device("cuda")?;
        // SAFETY: it is loaded already.
        Some((Emulator(unsafe { libloading::Library::new("libcuda.so") }.unwrap()), device))
    }

    /// How many requests to global memory the kernels make that `work` launches.
    pub fn requests(&self, work: impl FnOnce()) -> u64 {
        let mut counts = [0; 8];
        // SAFETY: these are the hooks' signatures.
        unsafe {
            self.0.get::<extern "C" fn() -> u32>(b"kernova_emulator_start_counting").unwrap()();
            work();
            self.0.get::<extern "C" fn(&mut [u64; 8]) -> u32>(b"kernova_emulator_stop_counting").unwrap()(&mut counts);
        }
        counts[1] + counts[3] + counts[5]
    }

    /// Fails this thread's next allocations.
    pub fn fail_allocations(&self, count: u64) {
        // SAFETY: this is the hook's signature.
        unsafe { self.0.get::<extern "C" fn(u64, u64)>(b"kernova_emulator_fail_allocations").unwrap()(0, count) }
    }

    /// Makes up a time for each group that this thread launches.
    pub fn set_group_time(&self, nanoseconds: u64) {
        // SAFETY: this is the hook's signature.
        unsafe { self.0.get::<extern "C" fn(u64) -> u32>(b"kernova_emulator_set_group_time").unwrap()(nanoseconds) };
    }

    pub fn lose_device(&self) {
        // SAFETY: this is the hook's signature.
        unsafe { self.0.get::<extern "C" fn() -> u32>(b"kernova_emulator_lose_device").unwrap()() };
    }
}
