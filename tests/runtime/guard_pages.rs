//! Launches on slices that begin or end at a page which cannot be touched.

use std::fmt::Debug;

use kernova::prelude::*;
use kernova::{View, ViewMut};

const PAGES: usize = 1 << 18;
/// At least a page on every system.
const GUARD: usize = 1 << 16;
const FILLER: u8 = 0xA5;

/// Where a slice lies: this many elements after the first guard, or before the second.
#[derive(Clone, Copy, Debug)]
enum Place {
    After(usize),
    Before(usize),
}

const PLACES: [Place; 4] = [Place::After(0), Place::Before(0), Place::After(1), Place::Before(3)];

struct Guarded<T: 'static> {
    pages: *mut u8,
    elements: &'static mut [T],
}

impl<T: Copy> Guarded<T> {
    fn new(place: Place, values: &[T]) -> Self {
        let start = match place {
            Place::After(gap) => gap * size_of::<T>(),
            Place::Before(gap) => PAGES - (gap + values.len()) * size_of::<T>(),
        };
        // SAFETY: the mapping is new, and the elements lie in its open part.
        unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let whole = libc::mmap(std::ptr::null_mut(), PAGES + 2 * GUARD, libc::PROT_NONE, flags, -1, 0);
            let pages = whole.byte_add(GUARD).cast::<u8>();
            assert_eq!(libc::mprotect(pages.cast(), PAGES, libc::PROT_READ | libc::PROT_WRITE), 0);
            let around = start.saturating_sub(256)..PAGES.min(start + size_of_val(values) + 256);
            pages.add(around.start).write_bytes(FILLER, around.len());
            let first = pages.add(start).cast::<T>();
            first.copy_from(values.as_ptr(), values.len());
            Guarded { pages, elements: std::slice::from_raw_parts_mut(first, values.len()) }
        }
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        let start = self.elements.as_ptr().addr() - self.pages.addr();
        let end = start + size_of_val(self.elements);
        let mut beside = (start.saturating_sub(256)..start).chain(end..PAGES.min(end + 256));
        // SAFETY: those bytes are in the open part, and nothing uses the mapping afterwards.
        unsafe {
            assert!(beside.all(|at| *self.pages.add(at) == FILLER), "a neighbour of the slice was written");
            libc::munmap(self.pages.sub(GUARD).cast(), PAGES + 2 * GUARD);
        }
    }
}

#[kernel]
fn shuffle<T: Element>(pattern: u32, ids: &[u32], from: &[T], to: &mut [T]) {
    let (i, len) = (global_id(), from.len());
    match pattern {
        0 => to[i] = from[i],
        1 => to[i] = from[len - 1 - i],
        2 => to[i] = from[ids[i] as usize],
        3 => to[ids[i] as usize] = from[i],
        4 if 2 * i < len => to[i] = from[2 * i],
        5 if i + 1 < len => to[i] = from[i + 1],
        6 if i > 0 => to[i] = from[i - 1],
        _ => {}
    }
}

fn moves<T: Element + PartialEq + Debug>(make: fn(usize) -> T) {
    for (len, place) in (0..=35).chain([63, 64, 65, 257, 1024, 1039]).flat_map(|len| PLACES.map(|place| (len, place))) {
        let (values, ids) =
            (Vec::from_iter((1..=len).map(make)), Vec::from_iter((0..len).map(|i| ((i + 5) % len) as u32)));
        let (from, ids) = (Guarded::new(place, &values), Guarded::new(place, &ids));
        for pattern in 0..7 {
            let to = Guarded::new(place, &vec![make(0); len]);
            shuffle(pattern, ids.elements, from.elements, to.elements).unwrap();
            let source = |i: usize| {
                [i, len - 1 - i, (i + 5) % len, (i + 5 * len - 5) % len, 2 * i, i + 1, i.wrapping_sub(1)]
                    [pattern as usize]
            };
            let expected = Vec::from_iter((0..len).map(|i| values.get(source(i)).copied().unwrap_or(make(0))));
            assert_eq!(to.elements, expected, "pattern {pattern} at {place:?}");
        }
    }
}

#[test]
fn kernels_stay_inside_slices_of_every_length_and_alignment() {
    moves(|i| i as u8);
    moves(|i| i % 3 == 1);
    moves(|i| f16::from_f32(i as f32));
    moves(|i| i as f32);
    moves(|i| i as f64);
}

#[test]
fn and_inside_slices_of_arrays() {
    #[kernel]
    fn rotate<T: Element>(from: &[[T; 3]], to: &mut [[T; 3]]) {
        let [a, b, c] = from[global_id()];
        to[global_id()] = [b, c, a];
    }

    fn check<T: Element + PartialEq + Debug>(make: fn(usize) -> T) {
        for (len, place) in (0..=35).flat_map(|len| PLACES.map(|place| (len, place))) {
            let values = Vec::from_iter((0..len).map(|i| [i, i + 50, i + 100].map(make)));
            let (from, to) = (Guarded::new(place, &values), Guarded::new(place, &values));
            rotate(from.elements, to.elements).unwrap();
            assert_eq!(to.elements, Vec::from_iter(values.iter().map(|&[a, b, c]| [b, c, a])));
        }
    }
    check(|i| i as u8);
    check(|i| i as f32);
}

graph! {
    fn product(a: f32[M, K], b: f32[K, N], out: &mut f32[M, N]) {
        *out = (a * b).sum(K);
    }

    fn centred_and_turned(x: bf16[M, N], out: &mut bf16[N, M]) {
        *out = x - x.amax(N);
    }
}

#[test]
fn graphs_stay_inside_them_too() {
    let sizes = [[1, 1, 1], [1, 37, 5], [7, 3, 1], [5, 9, 17], [33, 19, 47], [64, 65, 129]];
    for ([m, k, n], place) in sizes.into_iter().flat_map(|sizes| PLACES.map(|place| (sizes, place))) {
        let numbers = |len: usize| Vec::from_iter((0..len).map(|i| (i * 7 % 11) as f32));
        let (a, b, out) = (
            Guarded::new(place, &numbers(m * k)),
            Guarded::new(place, &numbers(k * n)),
            Guarded::new(place, &numbers(m * n)),
        );
        let (a, b) = (&*a.elements, &*b.elements);
        let (left, right) = (View::from_slice(a, [m, k]).unwrap(), View::from_slice(b, [k, n]).unwrap());
        product(&left, &right, &mut ViewMut::from_slice(out.elements, [m, n]).unwrap()).unwrap();
        let expected =
            (0..m * n).map(|at| (0..k).map(|depth| a[at / n * k + depth] * b[depth * n + at % n]).sum::<f32>());
        assert_eq!(out.elements, Vec::from_iter(expected));

        let halves = Vec::from_iter(a.iter().map(|&x| bf16::from_f32(x)));
        let (x, out) = (Guarded::new(place, &halves), Guarded::new(place, &halves));
        centred_and_turned(
            &View::from_slice(x.elements, [m, k]).unwrap(),
            &mut ViewMut::from_slice(out.elements, [k, m]).unwrap(),
        )
        .unwrap();
        let greatest = |row: usize| a[row * k..][..k].iter().copied().fold(0.0, f32::max);
        assert_eq!(
            out.elements,
            Vec::from_iter((0..m * k).map(|at| bf16::from_f32(a[at % m * k + at / m] - greatest(at % m))))
        );
    }
}
