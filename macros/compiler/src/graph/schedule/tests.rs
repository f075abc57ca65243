//! Keeps the folders of the scheduler apart.

use std::fs;
use std::path::Path;

#[test]
fn no_folder_imports_the_folder_of_a_schedule() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/graph/schedule");
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = entries(&root).filter(|path| path.is_dir()).collect();
    assert!(folders.len() > 2);
    for file in folders.iter().flat_map(|folder| entries(folder)) {
        let code = fs::read_to_string(&file).unwrap();
        // A file can leave its folder only by one of these paths.
        let up = if file.ends_with("mod.rs") { "super::" } else { "super::super::" };
        for rest in ["graph::schedule::", up].iter().flat_map(|path| code.split(path).skip(1)) {
            assert!(rest.starts_with("emit::"), "{} names `{}`", file.display(), rest.lines().next().unwrap());
        }
    }
}
