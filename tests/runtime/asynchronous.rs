//! The async variants of the calls that wait. `examples/browser/test` has their tests in a browser.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use kernova::prelude::*;
use kernova::{BackendKind, Error, Result};

use crate::child;
use crate::devices::{device, devices};
use crate::emulator::Emulator;
use crate::kernels::{add, add_picked};

/// Runs a future on another thread, so it must be `Send`.
fn run<T: Send>(future: impl Future<Output = T> + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| pollster::block_on(future)).join().unwrap())
}

/// Polls a future once, and if it is pending, gives what hears its waker.
fn start<T>(future: Pin<&mut impl Future<Output = T>>) -> Result<mpsc::Receiver<()>, T> {
    struct Bell(Sender<()>);
    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let (bell, woken) = mpsc::channel();
    match future.poll(&mut Context::from_waker(&Waker::from(Arc::new(Bell(bell))))) {
        Poll::Pending => Ok(woken),
        Poll::Ready(value) => Err(value),
    }
}

/// Queues a launch that faults at this index, and gives its output. The CPU returns the fault at once.
fn poison(device: &Device, index: u32) -> (Tensor<u32>, Result<()>) {
    let mut values = Tensor::zeros(device, [2]).unwrap();
    let launched = add_picked(&Tensor::from_slice(device, &[index], [1]).unwrap(), &mut values);
    (values, launched)
}

#[track_caller]
fn assert_fault<T: std::fmt::Debug>(result: Result<T>, index: u32) {
    let ending = format!("the index is {index}");
    assert!(matches!(&result, Err(Error::Fault { message, .. }) if message.ends_with(&ending)), "{result:?}");
}

#[test]
fn devices_are_listed_and_opened() {
    assert_eq!(run(Device::list_async()), Device::list());
    assert_eq!(run(Device::best_async()).unwrap().info(), Device::best().unwrap().info());
    for device in devices() {
        assert_eq!(run(Device::open_async(&device.info().id)).unwrap().info(), device.info());
    }
    assert_eq!(run(Device::open_async("gpu")), Device::open("gpu"));
}

#[test]
fn reads_give_what_was_queued_before_them() {
    for device in devices() {
        let mut values = Tensor::from_slice(&device, &[1, 2, 3, 4, 5, 6], [3, 2]).unwrap();
        add(10, &mut values).unwrap();
        assert_eq!(run(values.to_vec_async()).unwrap(), [11, 12, 13, 14, 15, 16]);
        assert_eq!(run(values.view(1..1).unwrap().to_vec_async()).unwrap().len(), 0);
        let mut row = [0; 2];
        run(values.view_mut(2..).unwrap().copy_to_slice_async(&mut row)).unwrap();
        assert_eq!(row, [15, 16]);
        assert!(matches!(run(values.copy_to_slice_async(&mut row)), Err(Error::LengthMismatch { .. })));

        let bytes = Tensor::from_slice(&device, &[1u8, 2, 3, 4, 5, 6, 7], [7]).unwrap();
        assert_eq!(run(bytes.view(3..6).unwrap().to_vec_async()).unwrap(), [4, 5, 6]);
        assert_eq!(run(Tensor::<[f32; 0]>::zeros(&device, [3]).unwrap().to_vec_async()).unwrap().len(), 3);

        for other in devices().chain([device.clone()]) {
            let moved = run(values.view(1..).unwrap().to_device_async(&other)).unwrap();
            assert_eq!((moved.device(), moved.shape()), (&other, &[2, 2][..]));
            assert_eq!(moved.to_vec().unwrap(), [13, 14, 15, 16]);
        }
    }
}

#[test]
fn a_fault_comes_once_from_synchronize_and_always_from_a_read() {
    for device in devices() {
        let ((first, launched), (second, _)) = (poison(&device, 5), poison(&device, 6));
        assert_fault(run(second.to_vec_async()), 6);
        assert_fault(launched.and(run(device.synchronize_async())), 5);
        assert_eq!(run(device.synchronize_async()), Ok(()));
        let mut untouched = [9; 2];
        assert_fault(run(first.copy_to_slice_async(&mut untouched)), 5);
        assert_fault(run(first.to_device_async(&Device::cpu())), 5);
        assert_eq!(untouched, [9; 2]);
    }
}

#[test]
fn a_future_that_is_dropped_with_its_answer_in_loses_no_fault() {
    fn abandon<T>(future: impl Future<Output = Result<T>>) -> Result<()> {
        match start(pin!(future)) {
            Ok(woken) => woken.recv_timeout(Duration::from_secs(120)).map(Ok).unwrap(),
            // The other thread can be that quick, and then the fault is the caller's.
            Err(result) => result.map(drop),
        }
    }
    for device in devices().filter(|device| device.info().backend != BackendKind::Cpu) {
        let (values, _) = poison(&device, 5);
        assert_fault(abandon(values.to_vec_async()).and_then(|()| device.synchronize()), 5);
        drop(poison(&device, 6));
        assert_fault(abandon(device.synchronize_async()).and_then(|()| device.synchronize()), 6);
        assert_eq!(device.synchronize(), Ok(()));
    }
}

/// The emulator fails the whole context at a read of freed memory, and wgpu's back end would panic.
#[test]
fn a_tensor_may_be_freed_under_a_forgotten_read() {
    for device in devices() {
        let mut reads = Vec::new();
        for turn in 0..50 {
            let mut values = Tensor::zeros(&device, [1000]).unwrap();
            add(turn, &mut values).unwrap();
            let mut read = Box::pin(values.to_vec_async());
            reads.extend(start(read.as_mut()).ok());
            std::mem::forget(read);
            drop(values);
            device.trim_memory();
        }
        reads.iter().for_each(|woken| woken.recv_timeout(Duration::from_secs(120)).unwrap());
        assert_eq!((run(device.synchronize_async()), device.stats().bytes_reserved), (Ok(()), 0));
    }
}

#[kernel]
fn churn(turns: u32, values: &mut [u32]) {
    let mut value = values[global_id()];
    for _ in 0..turns {
        value = (value ^ (value >> 7)).wrapping_mul(31).wrapping_add(1);
    }
    values[global_id()] = value;
}

#[test]
fn the_polling_thread_goes_on_launching_while_the_device_works() {
    const TURNS: u32 = 50_000;
    let Some(device) = device("wgpu") else { return };
    let (mut slow, mut quick) = (Tensor::zeros(&device, [256]).unwrap(), Tensor::zeros(&device, [1]).unwrap());
    let mut queue = |rounds: u32| churn(rounds * TURNS, &mut slow).unwrap();
    add(0, &mut quick).unwrap();
    queue(1);
    device.synchronize().unwrap();
    // A second or so of work, however fast the device is.
    let began = Instant::now();
    queue(4);
    device.synchronize().unwrap();
    let rounds = (4.0 / began.elapsed().as_secs_f64()).clamp(4.0, 1000.0) as u32;
    queue(rounds);
    // The read has to submit this.
    add(0, &mut quick).unwrap();

    let began = Instant::now();
    let mut read = pin!(slow.to_vec_async());
    let woken = start(read.as_mut()).unwrap();
    std::thread::sleep(Duration::from_millis(20));
    add(1, &mut quick).unwrap();
    let busy = began.elapsed();
    woken.recv().unwrap();
    assert!(busy < began.elapsed() / 2, "{busy:?} of {:?}", began.elapsed());
    let step = |value: u32, _| (value ^ (value >> 7)).wrapping_mul(31).wrapping_add(1);
    assert_eq!(pollster::block_on(read).unwrap(), [(0..(5 + rounds) * TURNS).fold(0, step); 256]);
}

#[test]
fn many_threads_await_one_queue() {
    for device in devices() {
        let count = async |thread: u32| {
            let mut values = Tensor::from_slice(&device, &[thread * 1000], [1]).unwrap();
            let table = Tensor::from_slice(&device, &[1, 1], [2]).unwrap();
            for turn in 1..=50 {
                add_picked(&table, &mut values).unwrap();
                assert_eq!(values.to_vec_async().await.unwrap(), [thread * 1000 + turn]);
            }
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|thread| drop(scope.spawn(move || pollster::block_on(count(thread)))))
        });
    }
}

#[test]
fn a_profile_holds_the_launches_before_it() {
    for device in devices() {
        let (profiler, mut values) = (device.start_profiler().unwrap(), Tensor::zeros(&device, [64]).unwrap());
        (0..3).for_each(|_| add(1, &mut values).unwrap());
        let profile = run(profiler.finish_async()).unwrap();
        assert_eq!(Vec::from_iter(profile.launches().iter().map(|launch| launch.kernel)), ["add"; 3]);
    }
}

#[test]
fn the_tuner_passes_over_a_fault_and_keeps_it_from_the_user_even_if_dropped() {
    let mut options = kernova::Options::default();
    options.disk_cache = None;
    for device in devices().map(|device| Device::open_with(&device.info().id, &options).unwrap()) {
        let values = Tensor::zeros(&device, [1]).unwrap();
        let launch =
            |&index: &u32, values: &mut Tensor<u32>| add_picked(&Tensor::from_slice(&device, &[index], [1])?, values);
        drop(start(pin!(device.tune_async("dropped", &[7, 0], &values, launch))));
        assert_eq!(run(device.tune_async("index", &[7, 0, 8], &values, launch)), Ok(&0));
        assert_fault(run(device.tune_async("index", &[7, 8], &values, launch)), 7);
        assert_eq!(device.synchronize(), Ok(()));
    }
}

#[test]
fn a_lost_device_gives_errors() {
    if child::role().is_none() {
        return Emulator::open().into_iter().for_each(|_| drop(child::run("loser", &[])));
    }
    let (emulator, device) = Emulator::open().unwrap();
    let values = Tensor::<u32>::zeros(&device, [1]).unwrap();
    emulator.lose_device();
    for result in [run(values.to_vec_async()).map(drop), run(device.synchronize_async())] {
        assert!(matches!(result, Err(Error::DeviceLost { .. })), "{result:?}");
    }
}
