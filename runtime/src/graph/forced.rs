//! Lets Kernova's own tests run a schedule at sizes where another would be faster. Users' builds have none of it.

use kernova_schedules::Variant;

#[cfg(feature = "__testing")]
thread_local! {
    /// The name of the schedule that this thread's stages take wherever it is right for their sizes.
    pub static SCHEDULE: std::cell::Cell<Option<&'static str>> = const { std::cell::Cell::new(None) };
}

/// Those of the forced schedule.
pub(super) fn variants<K>(all: &[(K, Variant)]) -> impl Iterator<Item = &(K, Variant)> {
    #[cfg(feature = "__testing")]
    let forced = SCHEDULE.get();
    #[cfg(not(feature = "__testing"))]
    let forced = None;
    forced.into_iter().flat_map(move |name: &str| all.iter().filter(move |each| each.1.schedule.name() == name))
}
