//! Prints a kernel that has fragments: with the device's matrix instructions where its factors suit them, and without.

use super::template::{self, Template};
use super::{Language, lower};
use crate::back::fragments::{Form, expand};
use crate::ir::{Format, FragmentOp, Kernel};

const GUARD: &str = "\
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800 && !defined(KERNOVA_NO_TENSOR_CORES)
#error This text multiplies fragments on tensor cores, which need compute capability 8.0.
#endif
#ifndef KERNOVA_NO_TENSOR_CORES
";

pub(super) fn templates(kernel: &Kernel) -> Vec<(Language, Template)> {
    let print = |language: Language, form| {
        let kernel = &expand(kernel, form);
        let variants = lower::variants(&kernel.body);
        language.print(kernel, &if language == Language::Wgsl { variants.with_grouped_exits() } else { variants })
    };
    if kernel.body.needs_matrices {
        return vec![(Language::CooperativeWgsl, print(Language::Wgsl, Form::Cooperative))];
    }
    let each = Language::like_c().chain([Language::Wgsl]).map(|language| {
        let plain = print(language, Form::Plain { has_warps: matches!(language, Language::Cuda | Language::OpenCl) });
        let Some((form, condition)) = native_form(kernel, language) else { return (language, plain) };
        let native = print(language, form).text;
        let native = if language == Language::Cuda { format!("{GUARD}{native}#endif\n") } else { native };
        (language, Template { text: template::choice(&condition, &native, &plain.text), ..plain })
    });
    each.collect()
}

/// The form with matrix instructions, and the condition of the instances that have it.
fn native_form(kernel: &Kernel, language: Language) -> Option<(Form, String)> {
    let (mut factors, mut others) = (Vec::new(), Vec::new());
    for op in kernel.body.fragment_ops() {
        match op {
            FragmentOp::Multiply(format) => factors.push(format),
            FragmentOp::Store { format, .. } | FragmentOp::Split(format) => others.push(format),
            FragmentOp::Load { .. } | FragmentOp::Join(_) => others.extend(op.result()),
        }
    }
    let may_be = |format: &Format, half| *format == half || matches!(format, Format::Param(_));
    let (form, halves) = match language {
        Language::Cuda if factors.iter().any(|format| may_be(format, Format::F16) || *format == Format::BF16) => {
            (Form::TensorCores, &["f16", "bf16"][..])
        }
        Language::Wgsl
            if !factors.is_empty()
                && factors.iter().all(|format| may_be(format, Format::F16))
                && !others.contains(&Format::F64) =>
        {
            factors.append(&mut others);
            (Form::Cooperative, &["f16"][..])
        }
        _ => return None,
    };
    let mut alternatives = vec!["matrices".to_owned()];
    for param in (0..kernel.body.type_params.len() as u8).filter(|&param| factors.contains(&Format::Param(param))) {
        alternatives = alternatives
            .iter()
            .flat_map(|facts| halves.iter().map(move |half| format!("{facts}&{half}:{param}")))
            .collect();
    }
    Some((form, alternatives.join(" ")))
}
