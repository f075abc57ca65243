//! The counts of sectors and bank conflicts, against the programming guide's worked cases.

use crate::harness::{Emulator, groups, hook, open};

const LOAD_SECTORS: usize = 2;
const STORE_SECTORS: usize = 4;
const BANK_CONFLICTS: usize = 7;

fn count(emulator: &Emulator, body: &str) -> [u64; 8] {
    count_during(|| drop(emulator.run::<f32, f32>(body, groups(1, 32), &[0.0; 1024], 1024)))
}

pub fn count_during(work: impl FnOnce()) -> [u64; 8] {
    // SAFETY: docs/internals/emulators.md gives this type.
    let start = unsafe { hook::<extern "C" fn() -> u32>("kernova_emulator_start_counting") };
    // SAFETY: docs/internals/emulators.md gives this type.
    let stop = unsafe { hook::<extern "C" fn(&mut [u64; 8]) -> u32>("kernova_emulator_stop_counting") };
    let mut counts = [0; 8];
    assert_eq!(start(), 0);
    work();
    assert_eq!(stop(&mut counts), 0);
    counts
}

#[test]
fn sectors_follow_the_access_pattern() {
    let Some(emulator) = open() else { return };
    assert_eq!(count(&emulator, "y[i] = x[i];"), [1, 1, 4, 1, 4, 0, 0, 0]);
    for (body, loaded, stored) in
        [("y[i * 8] = x[i + 1];", 5, 32), ("y[i * 2] = x[0];", 1, 8), ("((float4*)y)[i] = ((float4*)x)[i];", 16, 16)]
    {
        let counts = count(&emulator, body);
        assert_eq!((counts[LOAD_SECTORS], counts[STORE_SECTORS]), (loaded, stored), "{body}");
    }
}

#[test]
fn bank_conflicts_follow_the_stride() {
    let Some(emulator) = open() else { return };
    for (ty, stride, conflicts) in
        [("float", 0, 0), ("float", 2, 1), ("float", 32, 31), ("float", 33, 0), ("double", 1, 0), ("double", 2, 2)]
    {
        let body = format!("__shared__ volatile {ty} s[1056]; s[i * {stride}] = 1;");
        assert_eq!(count(&emulator, &body)[BANK_CONFLICTS], conflicts, "{ty} at stride {stride}");
    }
}
