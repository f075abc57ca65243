//! Runs a test again in a process of its own, and gives tests folders of their own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

const ROLE: &str = "KERNOVA_TEST_ROLE";

/// What the parent asked for, if this process is a child.
pub fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// Runs the calling test in a child with a [`role`] and some variables, checks that it passes, and
/// gives what it wrote to stdout and to stderr.
pub fn run(role: &str, variables: &[(&str, &dyn AsRef<OsStr>)]) -> (String, String) {
    passed(role, start(role, variables, Command::new(crate::binary())))
}

/// Starts the calling test, through a command that leads to this program.
pub fn start(role: &str, variables: &[(&str, &dyn AsRef<OsStr>)], mut command: Command) -> Child {
    let thread = std::thread::current();
    let test = thread.name().expect("the harness names a test's thread after it");
    command.args([test, "--exact", "--nocapture"]).env(ROLE, role);
    command.envs(variables.iter().map(|(name, value)| (name, value.as_ref())));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Waits for a child, as [`run`] does.
pub fn passed(role: &str, child: Child) -> (String, String) {
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && stdout.contains("1 passed"), "as `{role}`:\n{stdout}{stderr}");
    (stdout, stderr)
}

/// An empty folder.
pub fn folder(name: &str) -> PathBuf {
    let folder = crate::temporary_folder().join("runtime").join(name);
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// The files of a folder.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}
