//! Tests of the runtime that run inside a browser. A failure is a panic, which goes to the console.

mod anywhere;
mod kernels;
mod webgpu;

use kernova::{Device, DiskCache, Options, Result};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console, js_name = error)]
    fn log_error(text: &str);
}

macro_rules! checks {
    ($($module:ident::$name:ident,)*) => {
        /// The checks, each as `module::name`.
        #[wasm_bindgen]
        pub fn names() -> Vec<String> {
            vec![$(concat!(stringify!($module), "::", stringify!($name)).to_owned()),*]
        }

        async fn check(name: &str, device: Device) -> Result<()> {
            match name {
                $(concat!(stringify!($module), "::", stringify!($name)) => $module::$name(device).await,)*
                _ => panic!("there is no check `{name}`"),
            }
        }
    };
}

checks! {
    anywhere::bytes_make_the_round_trip_at_any_offset,
    anywhere::a_fault_poisons_what_depends_on_it_and_no_more,
    anywhere::group_and_subgroup_sums_are_right,
    anywhere::lines_go_to_the_console,
    anywhere::launches_are_timed_and_tuned,
    anywhere::an_optimizer_saves_and_loads_its_state,
    anywhere::sizes_beyond_32_bits_and_drivers_are_refused,
    webgpu::a_blocking_call_names_its_async_variant_and_changes_nothing,
    webgpu::a_dropped_future_loses_no_fault,
    webgpu::thousands_of_launches_need_no_await,
    webgpu::a_page_that_never_yields_is_stopped_before_memory_runs_out,
    webgpu::a_shader_that_the_browser_refuses_gives_an_error_and_never_old_data,
    webgpu::a_lost_device_gives_errors,
}

/// Runs a check on a new queue of `cpu`, `wgpu` or `baseline`.
#[wasm_bindgen]
pub async fn run(name: String, device: String) -> Result<(), JsError> {
    std::panic::set_hook(Box::new(|panic| log_error(&panic.to_string())));
    let mut options = Options::default();
    options.webgpu_baseline = device == "baseline";
    // A page has no files, which must cost nothing but the cache.
    options.disk_cache = Some(DiskCache::new("cache"));
    let device = Device::open_with_async(if options.webgpu_baseline { "wgpu" } else { &device }, &options).await?;
    // SwiftShader has them, so between them the runs cover both forms of the subgroup operations.
    assert_eq!(device.info().features.subgroups, !options.webgpu_baseline);
    Ok(check(&name, device).await?)
}

/// The ids of the listed devices.
#[wasm_bindgen]
pub async fn list() -> Vec<String> {
    Device::list_async().await.into_iter().map(|info| info.id).collect()
}
