//! Has naga read one instance of a template, so that a bug of ours fails the build and not a launch.

use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::diagnostics::{Result, fail};
use crate::ir::Kernel;

/// Unoptimised, naga takes time that grows with the square of a function's length. wgpu still reads a longer text,
/// at its first launch.
const MAX_BYTES: usize = 32 << 10;

pub(super) fn validate(kernel: &Kernel, template: &str) -> Result<()> {
    validate_instance(kernel, &instance(template, &["checked", "emulated"]))?;
    if !template.contains("${needs matrices}") {
        return Ok(());
    }
    validate_instance(kernel, &instance(template, &["checked", "subgroups", "matrices"]))
}

fn validate_instance(kernel: &Kernel, text: &str) -> Result<()> {
    if text.len() > MAX_BYTES {
        return Ok(());
    }
    let problem = match naga::front::wgsl::parse_str(text) {
        Err(error) => error.emit_to_string(text),
        Ok(module) => match Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module) {
            Err(error) => error.emit_to_string(text),
            Ok(_) => return Ok(()),
        },
    };
    let name = &kernel.name;
    fail(
        kernel.span,
        format!("naga refuses the WGSL of `{name}`; this is a bug in Kernova, so please report it\n{problem}"),
    )
}

/// The instance with these facts, in which every type parameter is `f32` and every number that only rustc knows is 1.
fn instance(template: &str, facts: &[&str]) -> String {
    let mut pieces = template.split("${");
    let mut text = format!(
        "enable wgpu_f64, f16, wgpu_cooperative_matrix;\ndiagnostic(off, derivative_uniformity);\n{}",
        pieces.next().unwrap_or_default()
    );
    // Whether each open choice is in the branch that holds.
    let mut choices: Vec<bool> = Vec::new();
    for piece in pieces {
        let (directive, after) = piece.split_once('}').expect("a directive is closed");
        let words: Vec<_> = directive.split(' ').collect();
        let holds = |fact: &str| facts.contains(&fact) || fact.starts_with("f32:");
        let number =
            |word: &str| if word.bytes().all(|digit| digit.is_ascii_digit()) { word.to_owned() } else { "1".into() };
        let mut given = String::new();
        match words[..] {
            ["if", ref alternatives @ ..] => choices.push(alternatives.iter().any(|facts| facts.split('&').all(holds))),
            ["else"] => choices.last_mut().into_iter().for_each(|choice| *choice = !*choice),
            ["end"] => _ = choices.pop(),
            ["number", "matrix"] => given = "16".to_owned(),
            ["array" | "local", "0", _] => given = "1".to_owned(),
            ["number" | "hex" | "array" | "local", word, ..] => given = number(word),
            ["table_space", ..] => given = "var<private>".to_owned(),
            ["format" | "wide", _] => given = "f32".to_owned(),
            _ => {}
        }
        if !choices.contains(&false) {
            text.extend([&given, after]);
        }
    }
    text
}
