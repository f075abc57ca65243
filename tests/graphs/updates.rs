//! `&mut` parameters: statements take effect in order, and earlier values keep their meaning.

use kernova::Error;
use kernova::prelude::*;

use crate::data::*;

graph! {
    #[max_stages(1)]
    fn adamw<T: Float>(w: &mut T[..], m: &mut f32[..], v: &mut f32[..], g: T[..], lr: f32, decay: f32, step: i32) {
        let g = g as f32;
        *m = 0.9 * m + 0.1 * g;
        *v = 0.999 * v + 0.001 * g * g;
        let direction = m / (1.0 - 0.9f32.powi(step)) / ((v / (1.0 - 0.999f32.powi(step))).sqrt() + 1e-8);
        *w = (w as f32 * (1.0 - lr * decay) - lr * direction) as T;
    }

    #[max_stages(1)]
    fn swap(a: &mut f32[N], b: &mut f32[N]) -> f32[N] {
        let old = a;
        *a = b;
        *b = old;
        old - a
    }

    fn reverse(x: &mut f32[N]) {
        *x = x.gather(N, N.len() - 1 - N.index());
    }

    fn square(x: &mut f32[I, J]) {
        *x = (x.rename(J, K) * x.rename(I, K)).sum(K);
    }

    #[max_stages(1)]
    fn center(x: &mut f32[R, C], running: &mut f32[R]) {
        let mean = x.mean(C);
        *x -= mean + running;
        *running = 0.5 * (running + mean);
    }

    fn crossed(rows: &mut f32[R], columns: &mut f32[C]) {
        let (down, across) = (rows.sum(), columns.sum());
        *rows += across + columns.gather(C, 0);
        *columns += down + rows.gather(R, 0);
    }

    fn append(cache: &mut f32[H, Pos, D], new: f32[H, T, D], start: u32) -> f32[H] {
        cache.scatter(Pos, start + T.index(), new);
        cache.sum(Pos, D)
    }

    fn increment_some(x: &mut i32[N], ids: u32[K]) -> i32[N] {
        let before = x;
        x.scatter(N, ids, x.gather(N, ids) + 1);
        x - before
    }

    fn rounded_store(x: &mut f16[N]) -> f32[N] {
        *x /= 7.0;
        x as f32
    }
}

#[test]
fn adamws_first_step_matches_pytorch() {
    for device in crate::devices() {
        let filled = |value| tensor(&device, &[value; 12], &[3, 4]);
        let (mut w, mut m, mut v) = (filled(1.0f32), filled(0.0), filled(0.0));
        let launches = device.stats().launches;
        adamw(&mut w, &mut m, &mut v, &filled(1.0), 0.1, 0.01, 1).unwrap();
        assert_eq!(device.stats().launches, launches + 1);
        assert_close(&w, &[0.899; 12]);
        assert_close(&m, &[0.1; 12]);
    }
}

#[test]
fn values_bound_earlier_keep_their_meaning() {
    for device in crate::devices() {
        let (mut a, mut b) = (tensor(&device, &[1.0, 2.0], &[2]), tensor(&device, &[10.0, 30.0], &[2]));
        assert_close(&swap(&mut a, &mut b).unwrap(), &[-9.0, -28.0]);
        assert_eq!((download(&a), download(&b)), (vec![10.0, 30.0], vec![1.0, 2.0]));
        crossed(&mut a, &mut b).unwrap();
        assert_eq!((download(&a), download(&b)), (vec![14.0, 34.0], vec![55.0, 56.0]));
    }
}

#[test]
fn a_stage_may_read_what_it_writes_at_other_positions() {
    for device in crate::devices() {
        let (values, mut x) = random(&device, 1, &[5000]);
        reverse(&mut x).unwrap();
        assert_eq!(download(&x), table([5000], |[at]| values[4999 - at]));
        let (values, mut x) = random(&device, 2, &[70, 70]);
        square(&mut x).unwrap();
        assert_close(&x, &table([70, 70], |[i, j]| sum(70, |k| values[i * 70 + k] * values[k * 70 + j])));
    }
}

#[test]
fn a_row_stage_updates_its_rows_and_their_statistics() {
    for device in crate::devices() {
        for shape @ [rows, len] in [[4, 600], [1, 70_000]] {
            let (mut x, mut running) = (random(&device, 1, &shape), random(&device, 2, &[rows]));
            let means = table([rows], |[row]| sum(len, |c| x.0[row * len + c]) / len as f64);
            center(&mut x.1, &mut running.1).unwrap();
            assert_close(&x.1, &table(shape, |[row, c]| x.0[row * len + c] - means[row] - running.0[row]));
            assert_close(&running.1, &table([rows], |[row]| 0.5 * (running.0[row] + means[row])));
        }
    }
}

#[test]
fn scatter_touches_only_its_elements() {
    assert!(kernova::plan!(append).starts_with("append: 2 stages, no temporaries"));
    for device in crate::devices() {
        let mut cache = tensor(&device, &[1.0; 16], &[2, 4, 2]);
        let new = tensor(&device, &[2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0], &[2, 2, 2]);
        assert_close(&append(&mut cache, &new, 1).unwrap(), &[18.0, 34.0]);
        assert_close(&cache, &[1.0, 1.0, 2.0, 3.0, 4.0, 5.0, 1.0, 1.0, 1.0, 1.0, 6.0, 7.0, 8.0, 9.0, 1.0, 1.0]);
        assert!(matches!(append(&mut cache, &new, 3).and_then(|sums| sums.to_vec()), Err(Error::Fault { .. })));

        let mut counts = tensor(&device, &[10, 20, 30], &[3]);
        assert_eq!(increment_some(&mut counts, &tensor(&device, &[2, 0], &[2])).unwrap().to_vec().unwrap(), [1, 0, 1]);
        assert_eq!(counts.to_vec().unwrap(), [11, 20, 31]);
    }
}

#[test]
fn a_store_rounds_what_is_read_back() {
    for device in crate::devices() {
        assert_eq!(download(&rounded_store(&mut tensor(&device, &[f16::ONE], &[1])).unwrap()), [0.142_822_265_625]);
    }
}

#[test]
fn a_view_is_updated_without_its_neighbours() {
    for device in crate::devices() {
        let mut x = tensor(&device, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], &[6]);
        reverse(&mut x.view_mut(1..5).unwrap()).unwrap();
        assert_close(&x, &[0.0, 4.0, 3.0, 2.0, 1.0, 5.0]);
    }
}

#[test]
fn a_refused_call_names_the_arguments_and_changes_nothing() {
    for device in crate::devices() {
        let ones = |shape: &[usize]| tensor(&device, &vec![1.0f32; shape.iter().product()], shape);
        let (mut w, mut b, launches) = (ones(&[768, 2]), ones(&[2]), device.stats().launches);
        let mut refusal =
            |x: &Tensor<f32>| crate::api::train_step(x, &ones(&[1, 2]), &mut w, &mut b, 1.0).unwrap_err().to_string();
        assert_eq!(
            refusal(&ones(&[1, 784])),
            "train_step: dimension `In` is 784 in `x` but 768 in `w` (shapes [1, 784] and [768, 2])"
        );
        assert_eq!(refusal(&ones(&[768])), "train_step: `x` is declared as [B, In], with 2 axes, but has shape [768]");
        if !device.mixes_with(&Device::cpu()) {
            assert!(refusal(&Tensor::zeros(&Device::cpu(), [1, 768]).unwrap()).contains("`x`"));
        }
        let error = adamw(&mut ones(&[2, 3]), &mut ones(&[3, 2]), &mut b, &ones(&[2, 3]), 0.1, 0.0, 1).unwrap_err();
        assert_eq!(error.to_string(), "adamw: the leading shape `..` is [2, 3] in `w` but [3, 2] in `m`");
        assert_eq!(device.stats().launches, launches);
        assert!(download(&w).into_iter().chain(download(&b)).all(|value| value == 1.0));
    }
}
