//! Lines that kernels print reach stdout by the next call that waits.

use kernova::prelude::*;

use crate::child;
use crate::devices::devices;

#[kernel]
fn report(turn: i32, values: &mut [f32]) {
    let i = global_id();
    if values[i] > 0.0 {
        let digits = 2;
        println!("> turn {turn}: values[{}] = {:.digits$}", i, values[i]);
        assert!(turn != 0);
    }
}

#[kernel]
fn chatter(values: &mut [u32]) {
    println!("> {}", global_id());
    values[global_id()] = 1;
}

/// What the calling test prints after `> ` on each device, when `act` is run there by a child.
fn printed(act: impl Fn(Device)) -> Vec<(Vec<String>, String)> {
    if let Some(id) = child::role() {
        // The harness has left a line open.
        println!();
        act(Device::open(&id).unwrap());
        return Vec::new();
    }
    let lines = |stdout: String| stdout.lines().filter_map(|line| line.strip_prefix("> ").map(str::to_owned)).collect();
    let outputs = devices().map(|device| child::run(&device.info().id, &[("KERNOVA_CACHE", &"")]));
    outputs.map(|(stdout, stderr)| (lines(stdout), stderr)).collect()
}

#[test]
fn lines_come_in_launch_order_by_the_next_wait() {
    let act = |device: Device| {
        let mut values = Tensor::from_slice(&device, &[0.0, 1.5, 0.0], [3]).unwrap();
        report(-1, &mut values).unwrap();
        report(2, &mut values).unwrap();
        device.synchronize().unwrap();
        println!("> synchronized");
        report(0, &mut values).and_then(|()| values.to_vec()).unwrap_err();
        println!("> read");
        values.copy_from_slice(&[0.25, 0.0, 0.0]).unwrap();
        report(3, &mut values).unwrap();
        drop((values, device));
        println!("> dropped");
    };
    for (lines, _) in printed(act) {
        let expected = [
            "turn -1: values[1] = 1.50",
            "turn 2: values[1] = 1.50",
            "synchronized",
            "turn 0: values[1] = 1.50",
            "read",
            "turn 3: values[0] = 0.25",
            "dropped",
        ];
        assert_eq!(lines, expected);
    }
}

#[kernel]
mod shown {
    use kernova::glam::{Vec2, vec2};

    #[derive(Clone, Copy, Debug)]
    pub enum Paint {
        Clear,
        Grey(f32),
        Stripes { width: u8, along: Vec2 },
    }

    #[derive(Debug)]
    pub struct Wall<'a>(pub Paint, pub Option<&'a Paint>, pub Result<[i32; 2], ()>);

    pub const PAINTS: [Paint; 3] =
        [Paint::Clear, Paint::Grey(0.25), Paint::Stripes { width: 3, along: vec2(1.0, -0.5) }];

    pub fn wall(paints: &[Paint], at: usize) -> Wall<'_> {
        Wall(paints[at], paints.get(at + 1), if at == 1 { Ok([-1, 2]) } else { Err(()) })
    }
}

#[test]
fn structs_enums_and_vectors_are_shown_as_on_the_host() {
    #[kernel(threads = 1)]
    fn show(at: usize, paints: &[shown::Paint]) {
        println!("> {:.1?} {}", shown::wall(paints, at), kernova::glam::Vec3::Y);
        dbg!(paints[at]);
    }

    let act = |device: Device| {
        let paints = Tensor::from_slice(&device, &shown::PAINTS, [3]).unwrap();
        (0..3).for_each(|at| show(at, &paints).unwrap());
        device.synchronize().unwrap();
    };
    for (lines, stderr) in printed(act) {
        assert_eq!(
            lines,
            [0, 1, 2].map(|at| format!("{:.1?} {}", shown::wall(&shown::PAINTS, at), kernova::glam::Vec3::Y))
        );
        assert!(stderr.contains(&format!(":9] paints[at] = {:#?}\n", shown::PAINTS[2])), "{stderr}");
    }
}

#[test]
fn a_flood_of_lines_is_kept_or_cut_with_a_notice() {
    const THREADS: usize = 60_000;
    let act = |device: Device| {
        let mut values = Tensor::zeros(&device, [THREADS]).unwrap();
        chatter(&mut values).unwrap();
        assert_eq!(values.to_vec().unwrap(), vec![1; THREADS]);
    };
    for (lines, stderr) in printed(act) {
        let threads: std::collections::BTreeSet<usize> = lines.iter().map(|line| line.parse().unwrap()).collect();
        assert!(threads.len() == lines.len() && threads.last() < Some(&THREADS));
        assert!(
            lines.len() == THREADS || stderr.contains(&format!("only {} lines were kept", lines.len())),
            "{stderr}"
        );
    }
}
