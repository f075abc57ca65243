//! Generated kernels give on every device what rustc gives for the same source.

// Which built-ins are used depends on the seeds.
#[allow(dead_code)]
mod host;

#[allow(warnings, overflowing_literals, arithmetic_overflow, unconditional_panic, clippy::all)]
mod batch {
    use crate::Case;
    include!(concat!(env!("OUT_DIR"), "/batch.rs"));
}

use kernova::{Device, Error, Result, Tensor};
use kernova_fuzz::{ROW, Random};
use test_support::devices;

type Launcher = fn(&Tensor<u32>, &Tensor<f32>, &Tensor<u8>, u32, &mut Tensor<u32>) -> Result<()>;
type Plain = fn(&[u32], &[f32], &[u8], u32, &mut [u32]);

pub struct Case {
    seed: u64,
    group_size: Option<usize>,
    plain: Plain,
    kernel: Launcher,
}

const WORDS: [u32; 12] =
    [0, 1, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x7FFF_FFFF, 0x8000_0000, u32::MAX - 1, u32::MAX];
const FLOATS: [f32; 12] =
    [0.0, 0.5, 1.5, 2.5, 0.499_999_97, 127.5, 256.0, 8_388_609.0, 2_147_483_648.0, 4_294_967_296.0, 9.3e18, 1e20];

#[derive(Clone)]
struct Inputs {
    words: Vec<u32>,
    floats: Vec<f32>,
    bytes: Vec<u8>,
    n: u32,
}

/// The output, or each thread that faults with its text. A device may report any one of those.
type Outcome = std::result::Result<Vec<u32>, Vec<(usize, String)>>;

impl Inputs {
    fn new(threads: usize, random: &mut Random) -> Inputs {
        let (len, n) = (threads * ROW, random.below(8) as u32);
        let mut inputs = Inputs { words: vec![0; len], floats: vec![0.0; len], bytes: vec![0; len], n };
        (0..threads).for_each(|thread| inputs.draw_row(thread, random));
        inputs
    }

    fn draw_row(&mut self, thread: usize, random: &mut Random) {
        let word = |random: &mut Random| match random.below(3) {
            0 => random.pick(&WORDS),
            1 => (random.below(16) as u32).wrapping_sub(4),
            _ => random.bits() as u32,
        };
        for index in thread * ROW..(thread + 1) * ROW {
            (self.words[index], self.bytes[index]) = (word(random), word(random) as u8);
            let size = if random.one_in(2) { random.pick(&FLOATS) } else { random.below(4000) as f32 / 7.0 };
            self.floats[index] = if random.one_in(2) { size } else { -size };
        }
        if random.one_in(2) {
            self.floats[thread * ROW] = random.pick(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
        }
    }
}

fn by_rustc(case: &Case, inputs: &Inputs) -> Outcome {
    let (len, size) = (inputs.words.len(), case.group_size.unwrap_or(1));
    let thread = || {
        let mut out = vec![0; len];
        (case.plain)(&inputs.words, &inputs.floats, &inputs.bytes, inputs.n, &mut out);
        out[host::global_id() * ROW..][..ROW].to_vec()
    };
    let (mut out, mut faults) = (Vec::new(), Vec::new());
    for (id, result) in (0..len / ROW / size).flat_map(|group| host::run_group(group, size, thread)).enumerate() {
        match result {
            Ok(row) => out.extend(row),
            Err(text) => faults.extend(text.map(|text| (id, text))),
        }
    }
    if faults.is_empty() { Ok(out) } else { Err(faults) }
}

/// A launch that faults shows nothing else, so it is followed by one in which those threads have new inputs.
fn trials(case: &Case) -> Vec<(Inputs, Outcome)> {
    let random = &mut Random::new(case.seed);
    let mut trials = Vec::new();
    for threads in case.group_size.map_or([3, 70], |size| [size, 3 * size]) {
        let mut inputs = Inputs::new(threads, random);
        for attempt in 0..10 {
            let outcome = by_rustc(case, &inputs);
            if attempt == 0 || outcome.is_ok() {
                trials.push((inputs.clone(), outcome.clone()));
            }
            let Err(faults) = outcome else { break };
            faults.iter().for_each(|fault| inputs.draw_row(fault.0, random));
        }
    }
    trials
}

fn on_device(case: &Case, inputs: &Inputs, device: &Device) -> Result<Vec<u32>> {
    let shape = [inputs.words.len()];
    let words = Tensor::from_slice(device, &inputs.words, shape)?;
    let floats = Tensor::from_slice(device, &inputs.floats, shape)?;
    let bytes = Tensor::from_slice(device, &inputs.bytes, shape)?;
    let mut out = Tensor::zeros(device, shape)?;
    let launched = (case.kernel)(&words, &floats, &bytes, inputs.n, &mut out);
    launched.and(device.synchronize())?;
    out.to_vec()
}

fn disagreement(inputs: &Inputs, expected: &Outcome, found: &Result<Vec<u32>>) -> Option<String> {
    match (expected, found) {
        (Ok(expected), Ok(found)) => {
            let thread = expected.iter().zip(found).position(|(a, b)| a != b)? / ROW;
            let row = thread * ROW..(thread + 1) * ROW;
            Some(format!(
                "thread {thread} gave {:?} instead of {:?}, for words {:?}, floats {:?}, bytes {:?} and n = {}",
                &found[row.clone()],
                &expected[row.clone()],
                &inputs.words[row.clone()],
                &inputs.floats[row.clone()],
                &inputs.bytes[row],
                inputs.n,
            ))
        }
        (Err(faults), Err(Error::Fault { message, .. })) if faults.iter().any(|fault| fault.1 == *message) => None,
        (Err(faults), Ok(_)) => Some(format!("no fault, but rustc has {:?}", faults[0])),
        (Err(faults), Err(error)) => Some(format!("{error}, but rustc has {:?}", faults[0])),
        (Ok(_), Err(error)) => Some(error.to_string()),
    }
}

#[test]
fn generated_kernels_agree_with_rustc() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        if !host::is_running() {
            report(info);
        }
    }));
    let cases: Vec<_> = batch::CASES.iter().map(|case| (case, trials(case))).collect();
    let mut failures = Vec::new();
    for device in devices::devices() {
        let (mut outputs, mut faults, mut unsupported) = (0, 0, 0);
        let started = std::time::Instant::now();
        for (case, trials) in &cases {
            for (inputs, expected) in trials {
                let found = on_device(case, inputs, &device);
                let lacks_wide_types = !(device.info().features.f64 && device.info().features.i64);
                if lacks_wide_types && matches!(found, Err(Error::Unsupported { .. })) {
                    unsupported += 1;
                } else if let Some(problem) = disagreement(inputs, expected, &found) {
                    failures.push(format!("{}/kernel_{}.rs on {device}: {problem}", env!("OUT_DIR"), case.seed));
                    break;
                } else {
                    *(if found.is_ok() { &mut outputs } else { &mut faults }) += 1;
                }
            }
            if device.synchronize().is_err() {
                failures.push(format!("{device} is lost, so the later kernels did not run there"));
                break;
            }
        }
        let seconds = started.elapsed().as_secs();
        println!("{outputs} outputs and {faults} faults agree, {unsupported} launches are unsupported; {seconds} s");
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// The CPU reads its lane count once, so the other form needs a process of its own.
#[test]
fn they_agree_on_one_lane_too() {
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["generated_kernels_agree_with_rustc", "--nocapture"])
        .envs([("KERNOVA_CPU_LANES", "1"), ("KERNOVA_TEST_DEVICES", "cpu")])
        .output()
        .unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
    assert!(String::from_utf8_lossy(&child.stdout).contains("1 passed"));
}
