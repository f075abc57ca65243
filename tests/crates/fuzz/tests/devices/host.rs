//! The built-ins for the copy of a kernel that rustc alone compiles. Each thread of a group is a
//! thread of the host, so nothing here shares any code with Kernova.

use std::any::Any;
use std::cell::{RefCell, UnsafeCell};
use std::ops::{Add, Index, IndexMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex};

thread_local! {
    static THREAD: RefCell<Option<(Arc<Group>, usize)>> = const { RefCell::new(None) };
}

struct Group {
    id: usize,
    tile: Vec<UnsafeCell<u32>>,
    offers: Mutex<Vec<Box<dyn Any + Send>>>,
    meeting: Mutex<Meeting>,
    changed: Condvar,
}

// SAFETY: generated kernels put a barrier between a write to the tile and any other thread's access.
unsafe impl Sync for Group {}

#[derive(Default)]
struct Meeting {
    arrivals: usize,
    faulted: bool,
}

/// Unwinds a thread that waits for one that has faulted.
struct Abandoned;

/// Runs one group. Gives each thread's result: its fault's text, or `None` if another's stopped it.
pub fn run_group<T: Send>(id: usize, size: usize, body: impl Fn() -> T + Sync) -> Vec<Result<T, Option<String>>> {
    let group = Arc::new(Group {
        id,
        tile: (0..size).map(|_| UnsafeCell::new(0)).collect(),
        offers: Mutex::new((0..size).map(|_| Box::new(()) as _).collect()),
        meeting: Mutex::default(),
        changed: Condvar::new(),
    });
    let run = |local_id| {
        THREAD.set(Some((group.clone(), local_id)));
        let result = catch_unwind(AssertUnwindSafe(&body));
        THREAD.set(None);
        result.map_err(|payload| {
            group.meeting.lock().unwrap().faulted = true;
            group.changed.notify_all();
            payload.downcast_ref::<String>().cloned().or(payload.downcast_ref::<&str>().map(|text| text.to_string()))
        })
    };
    if size == 1 {
        return vec![run(0)];
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..size).map(|local_id| scope.spawn(move || run(local_id))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// A panic on this thread is a kernel's fault, not a failed test.
pub fn is_running() -> bool {
    THREAD.with_borrow(Option::is_some)
}

fn thread() -> (Arc<Group>, usize) {
    THREAD.with_borrow(|thread| thread.clone().unwrap())
}

pub fn local_id() -> usize {
    thread().1
}

pub fn group_id() -> usize {
    thread().0.id
}

pub fn global_id() -> usize {
    group_id() * thread().0.tile.len() + local_id()
}

pub fn barrier() {
    let (group, _) = thread();
    let mut meeting = group.meeting.lock().unwrap();
    meeting.arrivals += 1;
    let everyone = meeting.arrivals.next_multiple_of(group.tile.len());
    if meeting.arrivals == everyone {
        group.changed.notify_all();
    }
    let meeting = group.changed.wait_while(meeting, |meeting| meeting.arrivals < everyone && !meeting.faulted).unwrap();
    if meeting.arrivals < everyone {
        drop(meeting);
        resume_unwind(Box::new(Abandoned));
    }
}

pub struct Tile(Arc<Group>);

/// Generated kernels ask only for one `u32` a thread.
pub fn shared<Array: AsRef<[u32]>>() -> Tile {
    let (group, _) = thread();
    assert_eq!(size_of::<Array>(), size_of_val(&group.tile[..]));
    Tile(group)
}

impl Index<usize> for Tile {
    type Output = u32;

    fn index(&self, index: usize) -> &u32 {
        // SAFETY: no thread writes between the barriers around a read.
        unsafe { &*self.0.tile[index].get() }
    }
}

impl IndexMut<usize> for Tile {
    fn index_mut(&mut self, index: usize) -> &mut u32 {
        // SAFETY: a thread writes only its own number, and none reads until the next barrier.
        unsafe { &mut *self.0.tile[index].get() }
    }
}

pub trait Number: Copy + Send + Default + PartialOrd + 'static {}

impl<T: Copy + Send + Default + PartialOrd + 'static> Number for T {}

/// What each thread of the group passed.
fn gather<T: Number>(value: T) -> impl Iterator<Item = T> {
    let (group, local_id) = thread();
    group.offers.lock().unwrap()[local_id] = Box::new(value);
    barrier();
    let all: Vec<T> = group.offers.lock().unwrap().iter().map(|offer| *offer.downcast_ref().unwrap()).collect();
    barrier();
    all.into_iter()
}

pub fn group_sum<T: Number + Add<Output = T>>(value: T) -> T {
    gather(value).fold(T::default(), |sum, value| sum + value)
}

pub fn group_prefix_sum<T: Number + Add<Output = T>>(value: T) -> T {
    gather(value).take(local_id()).fold(T::default(), |sum, value| sum + value)
}

pub fn group_min<T: Number>(value: T) -> T {
    gather(value).fold(value, |a, b| if b < a { b } else { a })
}

pub fn group_max<T: Number>(value: T) -> T {
    gather(value).fold(value, |a, b| if b > a { b } else { a })
}

pub fn group_any(value: bool) -> bool {
    group_max(value)
}

pub fn group_all(value: bool) -> bool {
    group_min(value)
}
