//! Hand-written WGSL.

use kernova::prelude::*;
use kernova::{KernelArgument, WgslKernel};

use crate::devices::{device, with_baseline};
use crate::{assert_refused, poisoned, saxpy};

const SOURCE: &str = "
@group(0) @binding(0) var<uniform> scale: f32;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> shift: vec3<f32>;

@compute @workgroup_size(2)
fn reverse(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&y) {
        y[id.x] = scale * x[arrayLength(&x) - 1u - id.x] + shift.z;
    }
}

@compute @workgroup_size(1)
fn count() {
    y[0] = f32(arrayLength(&y));
}
";

fn reverse(kernel: &WgslKernel, scale: f32, x: &impl kernova::AsView<f32>, y: &mut Tensor<f32>) -> kernova::Result<()> {
    let shift = KernelArgument::value(&[0.0f32, 0.0, 100.0]);
    kernel
        .launch([2, 1, 1], &[KernelArgument::value(&scale), KernelArgument::input(x), KernelArgument::output(y), shift])
}

#[test]
fn wgsl_runs_in_order_with_generated_kernels_and_is_profiled() {
    for device in with_baseline().filter(|device| device.wgpu_handles().is_some()) {
        let kernel = WgslKernel::compile(&device, SOURCE, "reverse").unwrap();
        let [x, mut y, mut z] = [(); 3].map(|()| Tensor::from_slice(&device, &[1.0, 2.0, 3.0], [3]).unwrap());
        // Each launch of a batch has its own values.
        reverse(&kernel, 2.0, &x, &mut y).and(reverse(&kernel, 3.0, &x, &mut z)).unwrap();
        assert_eq!([&y, &z].map(|out| out.to_vec().unwrap()), [[106.0, 104.0, 102.0], [109.0, 106.0, 103.0]]);
        let profiler = device.start_profiler().unwrap();
        reverse(&kernel, -1.0, &y, &mut z).and(saxpy(1.0, &x, &mut z)).unwrap();
        let launch = profiler.finish().unwrap().launches()[0];
        assert_eq!((launch.kernel, launch.groups, launch.group_size), ("reverse", [2, 1, 1], [2, 1, 1]));
        assert_eq!(z.to_vec().unwrap(), [-1.0, -2.0, -3.0]);

        reverse(&kernel, 1.0, &poisoned(&device), &mut y).unwrap();
        assert_refused(y.to_vec(), "the index is 5");
    }
}

#[test]
fn an_entry_point_binds_only_what_it_uses_and_is_compiled_once() {
    let Some(device) = device("wgpu") else { return };
    let [_, kernel] = [(); 2].map(|()| WgslKernel::compile(&device, SOURCE, "count").unwrap());
    assert_eq!(device.stats().compiles + device.stats().disk_hits, 1);
    let mut y = Tensor::<f32>::zeros(&device, [69]).unwrap();
    let unused = || KernelArgument::value(&0u8);
    kernel.launch([1; 3], &[unused(), unused(), KernelArgument::output(&mut y.view_mut(64..).unwrap())]).unwrap();
    assert_eq!(y.view(63..66).unwrap().to_vec().unwrap(), [0.0, 5.0, 0.0]);
}

#[test]
fn wrong_sources_and_launches_are_refused_with_the_reason() {
    let Some(device) = device("wgpu") else { return };
    let compile = |source: &str| WgslKernel::compile(&device, source, "reverse");
    assert_refused(compile(&SOURCE.replace("scale * ", "scales * ")), "wgsl:10:19");
    assert_refused(compile(&SOURCE.replace("read_write", "read")), "wgsl:");
    assert_refused(compile(&SOURCE.replace("fn reverse", "fn other")), "no `@compute` function `reverse`");
    assert_refused(compile(&SOURCE.replace("@group(0) @binding(1)", "@group(1) @binding(1)")), "`x` is in group 1");
    assert_refused(compile(&SOURCE.replace("workgroup_size(2)", "workgroup_size(8192)")), "failed to compile");
    assert_refused(WgslKernel::compile(&Device::cpu(), SOURCE, "reverse"), "needs a wgpu device");

    let kernel = compile(SOURCE).unwrap();
    let [x, mut y] = [(); 2].map(|()| Tensor::<f32>::zeros(&device, [3]).unwrap());
    let (scale, input) = (|| KernelArgument::value(&1.0f32), || KernelArgument::input(&x));
    let launch = |arguments: &[KernelArgument<'_>]| kernel.launch([1; 3], arguments);
    assert_refused(
        launch(&[scale(), input(), KernelArgument::output(&mut y)]),
        "`shift`, at binding 3, has no argument",
    );
    assert_refused(launch(&[scale(), input(), input()]), "`y`, at binding 2, is `read_write`");
    assert_refused(launch(&[KernelArgument::value(&1.0f64)]), "has 4 bytes, but the value has 8");
    assert_refused(launch(&[input()]), "needs a value");
    assert_refused(launch(&[scale(), scale()]), "needs a tensor");
    assert_refused(kernel.launch([1, u32::MAX, 1], &[]), "its grid is");
    assert_refused(reverse(&kernel, 1.0, &x.view(..0).unwrap(), &mut y), "needs at least 4 bytes");
    assert_refused(reverse(&kernel, 1.0, &x.view(1..).unwrap(), &mut y), "a view at byte 4");
    assert_eq!(y.to_vec().unwrap(), [0.0; 3]);
}

#[test]
fn a_written_view_cannot_end_inside_a_word_that_its_tensor_shares() {
    let Some(device) = device("wgpu") else { return };
    let kernel = WgslKernel::compile(&device, SOURCE, &String::from("count")).unwrap();
    let mut bytes = Tensor::from_slice(&device, &[9u8; 3], [3]).unwrap();
    let mut count = |end: usize| {
        let unused = || KernelArgument::value(&0u8);
        kernel.launch([1; 3], &[unused(), unused(), KernelArgument::output(&mut bytes.view_mut(..end)?)])?;
        bytes.to_vec()
    };
    assert_refused(count(2), "ends inside a 4-byte word");
    assert_eq!(count(3).unwrap(), 1.0f32.to_le_bytes()[..3]);
}
