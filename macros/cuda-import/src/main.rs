//! Prints the kernels of a CUDA file as Rust.

use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let [path] = &Vec::from_iter(std::env::args_os().skip(1))[..] else {
        eprintln!("usage: kernova-port FILE.cu");
        return ExitCode::from(2);
    };
    let translation = kernova_cuda_import::translate("".as_ref(), path.as_ref());
    translation.errors.iter().for_each(|error| eprintln!("{error}"));
    let is_written =
        !translation.exports.is_empty() && std::io::stdout().write_all(translation.rust.as_bytes()).is_ok();
    if is_written && translation.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
