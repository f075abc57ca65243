//! Vector accesses of each width and element size, which only the schedules of graphs emit.

use std::fmt::Debug;

use kernova::__private::{format_of, input, launch, output};
use kernova::{Element, Tensor, f16};
use kernova_compiler::analysis::Checked;
use kernova_compiler::compile;
use kernova_compiler::ir::*;
use proc_macro2::Span;

use crate::descriptor::{gpu_descriptor, gpu_devices};

const THREADS: u32 = 8;

/// Reverses a buffer by way of shared memory. With `mixed`, single accesses then copy one number.
fn reversal(count: u32, mixed: bool) -> Checked {
    let span = Span::call_site();
    let mut builder = Builder::new(vec![TypeParam { name: syn::parse_quote!(T), float: false }], span);
    let spaces = [
        ("x", Space::Buffer { writable: false, aligned: true }),
        ("y", Space::Buffer { writable: true, aligned: true }),
        ("tile", Space::Shared { len: Size::Literal(THREADS * count) }),
    ];
    let [x, y, tile] = spaces.map(|(name, space)| {
        builder.memory(MemoryInfo { name: name.to_owned(), space, format: Some(Format::Param(0)), atomic: false })
    });
    let (id, width, last) = (builder.builtin(Builtin::LocalId(Axis::X)), builder.u32(count), builder.u32(THREADS - 1));
    let opposite = builder.sub(last, id);
    let (own, opposite) = (builder.mul(id, width), builder.mul(opposite, width));
    for (from, at, to) in [(x, own, tile), (tile, opposite, y)] {
        let mut values: Vec<_> = (0..count).map(|_| builder.value(Ty::Param(0), Op::Bound)).collect();
        builder.push(Stmt::LoadVector { access: builder.at(from, at), values: values.clone(), span });
        if to == y {
            values.reverse();
        }
        builder.push(Stmt::StoreVector { access: builder.at(to, own), values, span });
        builder.barrier();
    }
    if mixed {
        let number = builder.load(builder.at(x, id));
        builder.store(builder.at(y, id), number);
    }
    let group_size = GroupSize::Fixed([THREADS, 1, 1].map(Size::Literal));
    compile(Kernel { name: "reverse".to_owned(), span, grid: GridKind::Groups, group_size, body: builder.finish() })
        .unwrap()
}

fn check<T: Element + From<u8> + PartialEq + Debug>(kernel: &Checked, count: u32, mixed: bool) {
    // The views start at a multiple of 16 bytes, but not at the start of a binding.
    let (start, len) = (16, (THREADS * count) as usize);
    let numbers: Vec<T> = (1..=(start + len) as u8).map(T::from).collect();
    let mut expected = numbers.clone();
    expected[start..].reverse();
    if mixed {
        expected[start..][..THREADS as usize].copy_from_slice(&numbers[start..][..THREADS as usize]);
    }
    let kernel = gpu_descriptor(kernel, &[format_of::<T>()]);
    for device in gpu_devices().filter(|device| size_of::<T>() < 8 || device.info().features.f64) {
        let [x, mut y] = [(); 2].map(|()| Tensor::from_slice(&device, &numbers, [numbers.len()]).unwrap());
        let range = start..start + len;
        launch(kernel, [1; 3], &[input(&x.view(range.clone()).unwrap()), output(&mut y.view_mut(range).unwrap())], &[])
            .unwrap();
        assert_eq!(y.to_vec().unwrap(), expected, "vectors of {count}, mixed: {mixed}");
    }
}

#[test]
fn vectors_move_every_size_of_element() {
    for (count, mixed) in [(2, false), (4, false), (8, false), (4, true)] {
        let kernel = reversal(count, mixed);
        check::<u8>(&kernel, count, mixed);
        check::<f16>(&kernel, count, mixed);
        check::<f32>(&kernel, count, mixed);
        check::<f64>(&kernel, count, mixed);
    }
}
