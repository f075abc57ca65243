//! Opens the emulator, compiles CUDA C and runs it.

use std::io::Write;
use std::process::Command;
use std::sync::{Arc, Once};

use cudarc::driver::{
    CudaContext, CudaFunction, CudaStream, DeviceRepr, DriverError, LaunchConfig, PushKernelArg, ValidAsZeroBits, sys,
};
use cudarc::nvrtc::{CompileOptions, Ptx, compile_ptx_with_opts};

/// A context of its own, so that one test's misuse of the API reaches no other.
pub struct Emulator {
    pub context: Arc<CudaContext>,
    pub stream: Arc<CudaStream>,
}

/// Gives nothing, and says so, where the emulator or NVRTC is missing.
pub fn open() -> Option<Emulator> {
    // SAFETY: these only try to load the libraries.
    let present = unsafe { sys::is_culib_present() && cudarc::nvrtc::sys::is_culib_present() };
    let required = std::env::var("KERNOVA_REQUIRE_DEVICES").is_ok_and(|value| value == "1");
    assert!(present || !required, "KERNOVA_REQUIRE_DEVICES is set, but libcuda or libnvrtc is missing");
    if !present || std::env::var_os("KERNOVA_CUDA_EMULATED").is_none() {
        // The test harness would hide `eprintln!`.
        let note = b"SKIPPING the emulator's tests: run them under `KERNOVA_TEST_CUDA=emulator tests/with-devices`\n";
        static SAID: Once = Once::new();
        SAID.call_once(|| std::io::stderr().write_all(note).unwrap());
        return None;
    }
    let context = CudaContext::new_non_primary(0, 0).unwrap();
    Some(Emulator { stream: context.default_stream(), context })
}

/// The compute capability of this process's device.
pub fn capability() -> String {
    std::env::var("KERNOVA_EMULATOR_SM").map_or("80".into(), |sm| sm.trim_start_matches("sm_").into())
}

/// Runs the calling test again in a child process, whose device has this capability and which alone runs `body`.
/// The parent gets what the emulator printed.
pub fn in_child(sm: &str, body: impl FnOnce(&Emulator)) -> Option<String> {
    const CHILD: &str = "CUDA_EMULATOR_TEST_CHILD";
    let emulator = open()?;
    if std::env::var_os(CHILD).is_some() {
        // A test may start a child for each of several capabilities.
        if capability() == sm {
            body(&emulator);
        }
        return None;
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([std::thread::current().name().unwrap(), "--exact"]).env(CHILD, "1").env("KERNOVA_EMULATOR_SM", sm);
    let output = child.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}{printed}", String::from_utf8_lossy(&output.stdout));
    Some(printed.into())
}

/// Compiles `items`, then a kernel with this body. It sees `const In* x`, `Out* y`, and its index `i` in the grid.
pub fn compile(input: &str, output: &str, items: &str, body: &str) -> Ptx {
    compile_for(&capability(), input, output, items, body)
}

pub fn compile_for(target: &str, input: &str, output: &str, items: &str, body: &str) -> Ptx {
    let source = format!(
        "typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64; typedef long long i64;
        {items}
        extern \"C\" __global__ void test(const {input}* x, {output}* y) {{
            u32 i = blockIdx.x * blockDim.x + threadIdx.x;
            {body}
        }}"
    );
    let target = format!("--gpu-architecture=compute_{target}");
    let options = CompileOptions { options: vec![target], ..CompileOptions::default() };
    compile_ptx_with_opts(source, options).unwrap_or_else(|error| panic!("{error}"))
}

pub fn groups(count: u32, threads: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (count, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 }
}

pub trait Scalar: DeviceRepr + ValidAsZeroBits + Copy + Default {
    const C: &str;
}

macro_rules! scalars {
    ($($ty:ty = $name:literal),*) => {$(impl Scalar for $ty { const C: &str = $name; })*};
}
scalars!(u16 = "u16", u32 = "u32", i32 = "int", u64 = "u64", f32 = "float", f64 = "double");

impl Emulator {
    pub fn load(&self, ptx: Ptx) -> Result<CudaFunction, DriverError> {
        self.context.load_module(ptx)?.load_function("test")
    }

    pub fn launch<In: Scalar, Out: Scalar>(
        &self,
        function: &CudaFunction,
        config: LaunchConfig,
        x: &[In],
        outputs: usize,
    ) -> Result<Vec<Out>, DriverError> {
        let (x, mut y) = (self.stream.clone_htod(x)?, self.stream.alloc_zeros::<Out>(outputs)?);
        // SAFETY: every test kernel takes these two pointers, and the emulator checks its accesses.
        unsafe { self.stream.launch_builder(function).arg(&x).arg(&mut y).launch(config) }?;
        self.stream.clone_dtoh(&y)
    }

    pub fn run<In: Scalar, Out: Scalar>(&self, body: &str, config: LaunchConfig, x: &[In], outputs: usize) -> Vec<Out> {
        let function = self.load(compile(In::C, Out::C, "", body)).unwrap();
        self.launch(&function, config, x, outputs).unwrap()
    }

    /// Runs each snippet on each row of operands, which it sees as `a`, `b` and `c`. It leaves its result in `r`.
    pub fn table<In: Scalar, Out: Scalar>(&self, snippets: &[String], rows: &[[In; 3]]) -> Vec<Vec<Out>> {
        let (input, output, count) = (In::C, Out::C, rows.len());
        let mut body = format!("if (i >= {count}) return; {input} a = x[3*i], b = x[3*i+1], c = x[3*i+2];");
        for (index, snippet) in snippets.iter().enumerate() {
            body += &format!("{{ {output} r; {snippet}; y[{index} * {count} + i] = r; }}\n");
        }
        let config = groups(count.div_ceil(64) as u32, 64);
        let results = self.run(&body, config, rows.as_flattened(), snippets.len() * count);
        results.chunks(count).map(<[Out]>::to_vec).collect()
    }
}

/// One of the functions that only the emulator exports.
///
/// # Safety
/// `F` is the function's type.
pub unsafe fn hook<F: Copy>(name: &str) -> F {
    // SAFETY: the caller's promise.
    *unsafe { sys::culib().get::<F>(name.as_bytes()) }.unwrap()
}

/// A fixed sequence of well-mixed numbers.
pub fn noise() -> impl FnMut() -> u64 {
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state
    }
}
