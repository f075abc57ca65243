//! The tuner. Which candidate wins is tested only against the emulator's made-up times.

use std::cell::Cell;

use kernova::prelude::*;
use kernova::{DiskCache, Error, Options};

use crate::child;
use crate::devices::devices;
use crate::emulator::Emulator;
use crate::kernels::{add, add_picked};

fn reopen(device: &Device, cache: Option<&DiskCache>) -> Device {
    let mut options = Options::default();
    options.disk_cache = cache.cloned();
    Device::open_with(&device.info().id, &options).unwrap()
}

#[test]
fn the_candidate_with_the_least_device_time_wins() {
    let Some((emulator, device)) = Emulator::open() else { return };
    let device = reopen(&device, None);
    emulator.set_group_time(1000);
    let values = Tensor::zeros(&device, [128]).unwrap();
    // Each is a number of launches, and of groups in each.
    let winner = device.tune("add", &[(1, 4), (1, 2), (3, 1)], &values, |&(launches, groups), values| {
        (0..launches).try_for_each(|_| add(1, &mut values.view_mut(..32 * groups)?))
    });
    assert_eq!(winner, Ok(&(1, 2)));
}

#[test]
fn each_run_gets_fresh_copies_and_the_originals_stay() {
    for device in devices().map(|device| reopen(&device, None)) {
        let [first, second] = [[1, 2], [3, 4]].map(|data| Tensor::from_slice(&device, &data, [2]).unwrap());
        let tuned = device.tune("both", &[10, 20], (&first, &second.view(1..).unwrap()), |&amount, (first, second)| {
            assert_eq!((first.to_vec()?, second.to_vec()?), (vec![1, 2], vec![4]));
            add(amount, first).and(add(amount, second))
        });
        assert!(tuned.is_ok() && device.stats().launches > 4);
        assert_eq!([first, second].map(|tensor| tensor.to_vec().unwrap()), [[1, 2], [3, 4]]);
    }
}

#[test]
fn a_winner_is_remembered_in_memory_and_on_disk_by_key_and_candidates() {
    let cache = DiskCache::new(child::folder("winners"));
    for listed in devices() {
        // Gives the winner, and whether anything ran.
        let tune = |device: &Device, key: u32, candidates: &[u32]| {
            let ran = Cell::new(false);
            let winner = device.tune(key, candidates, &Tensor::zeros(device, [1]).unwrap(), |&candidate, values| {
                ran.set(true);
                if candidate == 7 { add(1, values) } else { Err(Error::invalid_argument("candidate", "unfit")) }
            });
            (*winner.unwrap(), ran.get())
        };
        let device = reopen(&listed, Some(&cache));
        assert_eq!(device.warm(|| tune(&device, 1, &[6, 7])), (7, true));
        assert_eq!(tune(&device, 1, &[6, 7]), (7, true));
        assert_eq!(tune(&reopen(&listed, Some(&cache)), 1, &[6, 7]), (7, false));
        assert_eq!(tune(&device, 2, &[6, 7]), (7, true));
        assert_eq!(tune(&device, 1, &[7, 6]), (7, true));
        let forgetful = reopen(&listed, None);
        assert_eq!([(); 2].map(|()| tune(&forgetful, 1, &[6, 7])), [(7, true), (7, false)]);
    }
}

#[cfg(unix)]
#[test]
fn a_winner_serves_later_runs_of_its_build_and_no_other_build() {
    use std::process::Command;
    if let Some(role) = child::role() {
        for device in devices().map(|device| reopen(&device, DiskCache::from_env().as_ref())) {
            let values = Tensor::zeros(&device, [1]).unwrap();
            device.tune("add", &[1, 2], &values, |&amount, values| add(amount, values)).unwrap();
            assert_eq!(device.stats().launches > 0, role == "tunes");
        }
        return;
    }
    let folder = child::folder("builds");
    let (program, cache) = (folder.join("program"), folder.join("cache"));
    let run = |role| child::passed(role, child::start(role, &[("KERNOVA_CACHE", &cache)], Command::new(&program)));
    // Another process copies it: a child that is starting would inherit this one's open file, and keep it busy.
    assert!(Command::new("cp").arg(std::env::current_exe().unwrap()).arg(&program).status().unwrap().success());
    run("tunes");
    run("recalls");
    // An edit that keeps the length of the program still changes its time.
    std::fs::File::open(&program).and_then(|file| file.set_modified(std::time::SystemTime::UNIX_EPOCH)).unwrap();
    run("tunes");
}

#[test]
fn a_candidate_that_faults_is_passed_over_and_the_users_own_fault_is_kept() {
    for device in devices().map(|device| reopen(&device, None)) {
        let table = |index: u32| Tensor::from_slice(&device, &[index, 5], [2]);
        let (mut mine, values) = (Tensor::zeros(&device, [1]).unwrap(), Tensor::zeros(&device, [1]).unwrap());
        let launched = add_picked(&table(77).unwrap(), &mut mine);
        let tune = |indices| device.tune("pick", indices, &values, |&index, values| add_picked(&table(index)?, values));
        assert_eq!(tune(&[8, 1, 9]), Ok(&1));
        assert!(tune(&[8, 9]).unwrap_err().to_string().ends_with("the index is 8"));
        assert!(tune(&[]).unwrap_err().to_string().contains("no candidates"));
        assert!(launched.and_then(|()| device.synchronize()).unwrap_err().to_string().ends_with("the index is 77"));
        device.synchronize().unwrap();
    }
}

#[test]
fn work_that_cannot_be_timed_is_refused_and_never_remembered() {
    let cache = DiskCache::new(child::folder("untimed"));
    let (device, other) = (reopen(&Device::cpu(), Some(&cache)), Device::cpu());
    let [empty, here] = [0, 1].map(|len| Tensor::zeros(&device, [len]).unwrap());
    for gpu in crate::devices::devices().filter(|gpu| !gpu.mixes_with(&device)) {
        let elsewhere = Tensor::<u32>::zeros(&gpu, [1]).unwrap();
        let mixed = device.tune("mixed", &[1, 2], (&here, &elsewhere), |&amount, (here, _)| add(amount, here));
        assert!(matches!(mixed, Err(Error::MixedDevices { .. })), "{mixed:?}");
    }
    let astray = device.tune("astray", &[1, 2], (), |&amount, ()| add(amount, &mut Tensor::zeros(&other, [1])?));
    assert!(astray.unwrap_err().to_string().contains("launched no kernel on this queue"));
    assert_eq!(device.tune("empty", &[1, 2], &empty, |&amount, values| add(amount, values)), Ok(&1));
    assert_eq!(cache.stats().entries, 0);
}
