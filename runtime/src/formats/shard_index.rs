//! Reads the index of a sharded checkpoint, whose `weight_map` gives the file of each tensor.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde_json::Value;

/// The names of the tensors in each file. Every file lies in the index's folder, or below it.
pub(super) fn read(path: &Path) -> Result<BTreeMap<String, Vec<String>>, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    // Editors on Windows add a byte order mark.
    let index: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not valid JSON: {error}"))?;
    let map = (index.get("weight_map").and_then(Value::as_object))
        .ok_or("it is not an index of shards: it has no `weight_map` object")?;
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (name, file) in map {
        let file = file.as_str().filter(|file| stays_inside(Path::new(file))).ok_or_else(|| {
            format!("it puts `{name}` in {file}, which is not the name of a file within the index's folder")
        })?;
        files.entry(file.to_owned()).or_default().push(name.clone());
    }
    Ok(files)
}

fn stays_inside(file: &Path) -> bool {
    file.file_name().is_some() && file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
