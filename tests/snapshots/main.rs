//! The generated CUDA C and WGSL of a few kernels, so that a change to it is seen and read.
//!
//! `INSTA_UPDATE=always cargo test --test snapshots` accepts a change.

mod kernels;

use kernels::*;
use kernova::prelude::*;
use kernova::{cuda_source, wgsl_source};
use naga::valid::{Capabilities, ValidationFlags, Validator};

/// The names of the entry points, if naga accepts the module with only these capabilities.
fn entry_points(wgsl: &str, capabilities: Capabilities) -> Vec<String> {
    let module = naga::front::wgsl::parse_str(wgsl).unwrap_or_else(|error| panic!("{}", error.emit_to_string(wgsl)));
    let result = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    result.unwrap_or_else(|error| panic!("{}", error.emit_to_string(wgsl)));
    module.entry_points.into_iter().map(|entry| entry.name).collect()
}

fn check(name: &str, cuda: &str, wgsl: &str) {
    assert_eq!(entry_points(wgsl, Capabilities::empty()), [name]);
    insta::with_settings!({ snapshot_path => "expected", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(format!("{name}.cu"), cuda);
        insta::assert_snapshot!(format!("{name}.wgsl"), wgsl);
    });
}

#[test]
fn an_element_wise_kernel_has_no_checks() {
    check("saxpy", cuda_source!(saxpy), wgsl_source!(saxpy));
}

#[test]
fn the_checks_of_each_axis_are_hoisted() {
    check("shift_right", cuda_source!(shift_right), wgsl_source!(shift_right));
}

#[test]
fn a_generic_reduction_holds_only_its_instances_helpers() {
    check("row_sums", cuda_source!(row_sums::<f16>), wgsl_source!(row_sums::<f16>));
}

#[test]
fn a_check_between_barriers_clears_a_flag() {
    check("histogram", cuda_source!(histogram), wgsl_source!(histogram));
}

#[test]
fn a_labelled_break_is_a_goto_or_a_flag() {
    check("first_bright", cuda_source!(first_bright), wgsl_source!(first_bright));
}

#[test]
fn only_a_64_bit_instance_needs_optional_features() {
    assert_eq!(entry_points(wgsl_source!(row_sums::<f32>), Capabilities::empty()), ["row_sums"]);
    assert_eq!(entry_points(wgsl_source!(row_sums::<bf16>), Capabilities::empty()), ["row_sums"]);
    assert_eq!(
        entry_points(wgsl_source!(row_sums::<f64>), Capabilities::FLOAT64 | Capabilities::SHADER_INT64),
        ["row_sums"]
    );
}

graph! {
    fn centre_columns(x: f32[Rows, Cols]) -> f32[Rows, Cols] {
        let centred = x - x.mean(Rows);
        centred / centred.amax(Cols)
    }
}

#[test]
fn the_stages_of_a_graph_make_one_module() {
    let entries = entry_points(wgsl_source!(centre_columns), Capabilities::empty());
    let cuda = cuda_source!(centre_columns);
    assert!(entries.len() > 1);
    assert_eq!(cuda.matches("__global__").count(), entries.len());
    for (number, entry) in (1..).zip(entries) {
        assert!(entry.starts_with(&format!("stage{number}_")) && cuda.contains(&format!(" {entry}(")), "{entry}");
    }
}
