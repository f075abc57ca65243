//! Tensors of `bool`, `i8`, `i16` and `u16`.

use kernova::prelude::*;

const BIAS: i8 = -100;

const SHARE_LINE: u32 = line!() + 8;
#[kernel]
fn share(total: i16, parts: i16) -> i16 {
    total / parts
}

graph! {
    fn shares(x: i16[N]) -> i16[N] {
        share(100, x)
    }

    fn mixed(mask: bool[N], x: i8[N], y: u16[N]) -> (bool[N], i8[N], i16[N], u16[N]) {
        let wrapped = x * x + BIAS;
        (mask ^ (wrapped < 0), if mask { wrapped } else { -x }, (y as i16) >> 2, y + x as u16)
    }

    fn rows(mask: bool[M, N], x: i8[M, N]) -> (bool[M], i8[M], u32[N]) {
        (mask.all(N), x.amax(N), (mask as u32).sum(M))
    }

    fn flipped<T: Element>(x: T[M, N]) -> T[N, M] {
        x
    }

    fn flipped_mask(mask: bool[M, N]) -> bool[N, M] {
        flipped(!mask)
    }

    fn picked(table: bool[V], ids: u32[N], seen: &mut bool[N]) {
        *seen ^= table.gather(V, ids);
    }

    fn marked(seen: &mut bool[V], ids: u32[N], marks: bool[N]) {
        seen.scatter(V, ids, !marks);
    }

    fn attend(q: f32[I, D], k: f32[J, D], v: f32[J, E], mask: bool[I, J]) -> f32[I, E] {
        let scores = if mask { (q * k).sum(D) } else { f32::NEG_INFINITY };
        (scores.softmax(J) * v).sum(J)
    }
}

fn tensor<T: Element>(device: &Device, shape: &[usize], element: impl Fn(usize) -> T) -> Tensor<T> {
    Tensor::from_slice(device, &Vec::from_iter((0..shape.iter().product()).map(element)), shape).unwrap()
}

#[track_caller]
fn assert_holds<T: Element + PartialEq + std::fmt::Debug>(tensor: &Tensor<T>, element: impl Fn(usize) -> T) {
    assert_eq!(tensor.to_vec().unwrap(), Vec::from_iter((0..tensor.len()).map(element)));
}

fn mask(i: usize) -> bool {
    i % 50 != 7
}

fn signed(i: usize) -> i8 {
    (i * 37) as i8
}

fn unsigned(i: usize) -> u16 {
    (i * 1777) as u16
}

#[test]
fn small_elements_wrap_and_convert_as_in_rust() {
    let wrapped = |i| signed(i).wrapping_mul(signed(i)).wrapping_add(BIAS);
    for device in &crate::devices().collect::<Vec<_>>() {
        for shape in &[[67], [256]] {
            let inputs = (tensor(device, shape, mask), tensor(device, shape, signed), tensor(device, shape, unsigned));
            let (a, b, c, d) = mixed(&inputs.0, &inputs.1, &inputs.2).unwrap();
            assert_holds(&a, |i| mask(i) ^ (wrapped(i) < 0));
            assert_holds(&b, |i| if mask(i) { wrapped(i) } else { signed(i).wrapping_neg() });
            assert_holds(&c, |i| (unsigned(i) as i16) >> 2);
            assert_holds(&d, |i| unsigned(i).wrapping_add(signed(i) as u16));
        }
    }
}

#[test]
fn small_elements_are_reduced_and_transposed() {
    let (shape, row, from) = (&[9, 35], |m: usize| 35 * m..35 * (m + 1), |i: usize| i % 9 * 35 + i / 9);
    for device in &crate::devices().collect::<Vec<_>>() {
        let (masks, x) = (tensor(device, shape, mask), tensor(device, shape, signed));
        let (all, most, counts) = rows(&masks, &x).unwrap();
        assert_holds(&all, |m| row(m).all(mask));
        assert_holds(&most, |m| row(m).map(signed).max().unwrap());
        assert_holds(&counts, |n| (0..9).filter(|m| mask(35 * m + n)).count() as u32);
        assert_holds(&flipped(&x).unwrap(), |i| signed(from(i)));
        assert_holds(&flipped(&masks).unwrap(), |i| mask(from(i)));
        assert_holds(&flipped_mask(&masks).unwrap(), |i| !mask(from(i)));
    }
}

#[test]
fn bools_are_gathered_updated_and_mask_attention() {
    for device in &crate::devices().collect::<Vec<_>>() {
        let mut seen = tensor(device, &[70], |i| i % 2 == 0);
        picked(&tensor(device, &[10], mask), &tensor(device, &[70], |i| i as u32 % 10), &mut seen).unwrap();
        assert_holds(&seen, |i| (i % 2 == 0) ^ mask(i % 10));
        marked(&mut seen, &tensor(device, &[70], |i| 69 - i as u32), &tensor(device, &[70], mask)).unwrap();
        assert_holds(&seen, |i| !mask(69 - i));

        // Row `i` sees only row `2 * i` of the values.
        let (q, k) = (tensor(device, &[20, 16], |_| 0.0), tensor(device, &[45, 16], |_| 0.0));
        let (v, visible) =
            (tensor(device, &[45, 16], |i| i as f32), tensor(device, &[20, 45], |i| i % 45 == i / 45 * 2));
        assert_holds(&attend(&q, &k, &v, &visible).unwrap(), |i| (i / 16 * 32 + i % 16) as f32);
    }
}

#[test]
fn a_fault_in_a_function_names_the_graphs_call() {
    for device in crate::devices() {
        let error = shares(&tensor(&device, &[3], |i| i as i16)).and_then(|y| y.to_vec()).unwrap_err();
        assert!(error.to_string().contains(&format!("in `share` (called at {}:{SHARE_LINE})", file!())), "{error}");
    }
}
