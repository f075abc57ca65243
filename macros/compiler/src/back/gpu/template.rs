//! Writes the directives of a template. The runtime's `source::template` lists and reads them.

use crate::ir::{Body, Format, Size, Ty};

/// The module of one kernel in one language.
pub(super) struct Template {
    pub entry: String,
    pub text: String,
}

/// What a type parameter can be. Floats come first.
const INSTANCES: [Format; 13] = [
    Format::F16,
    Format::BF16,
    Format::F32,
    Format::F64,
    Format::B8,
    Format::U8,
    Format::I8,
    Format::U16,
    Format::I16,
    Format::I32,
    Format::U32,
    Format::I64,
    Format::U64,
];
const FLOAT_INSTANCES: usize = 4;

/// The instances of a kernel that hold some text: those for which all the stated facts are true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct When {
    /// Hoisted checks are kept.
    pub checked: bool,
    /// Whether the device has subgroups.
    pub subgroups: Option<bool>,
    /// A type parameter, and its instance.
    pub instance: Option<(u8, Format)>,
}

impl When {
    pub const ALWAYS: When = When { checked: false, subgroups: None, instance: None };
    pub const CHECKED: When = When { checked: true, ..When::ALWAYS };

    /// Gives `None` if the two contradict each other. At most one names an instance.
    pub fn and(self, other: When) -> Option<When> {
        let contradicts = matches!((self.subgroups, other.subgroups), (Some(a), Some(b)) if a != b);
        (!contradicts).then_some(When {
            checked: self.checked || other.checked,
            subgroups: self.subgroups.or(other.subgroups),
            instance: self.instance.or(other.instance),
        })
    }

    pub fn implies(self, other: When) -> bool {
        (self.checked || !other.checked)
            && (other.subgroups.is_none() || other.subgroups == self.subgroups)
            && (other.instance.is_none() || other.instance == self.instance)
    }

    fn facts(self) -> String {
        let facts = [
            self.checked.then(|| "checked".to_owned()),
            self.subgroups.map(|native| if native { "subgroups" } else { "emulated" }.to_owned()),
            self.instance.map(|(param, format)| format!("{}:{param}", format_name(format))),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join("&")
    }
}

/// `text`, in the instances for which any of the alternatives holds.
pub(super) fn only(alternatives: &[When], text: &str) -> String {
    if alternatives.contains(&When::ALWAYS) {
        return text.to_owned();
    }
    let condition: Vec<_> = alternatives.iter().map(|when| when.facts()).collect();
    format!("${{if {}}}{text}${{end}}", condition.join(" "))
}

pub(super) fn choice(fact: &str, then: &str, otherwise: &str) -> String {
    if then == otherwise { then.to_owned() } else { format!("${{if {fact}}}{then}${{else}}{otherwise}${{end}}") }
}

/// Each format that `format` can turn out to be, and when it does.
pub(super) fn instances(body: &Body, format: Format) -> Vec<(When, Format)> {
    let (Format::Param(param) | Format::Wide(param)) = format else { return vec![(When::ALWAYS, format)] };
    let count = if body.type_params[usize::from(param)].float { FLOAT_INSTANCES } else { INSTANCES.len() };
    let resolve = |instance: Format| if format == Format::Param(param) { instance } else { instance.ty().format() };
    let when = |instance| When { instance: Some((param, instance)), ..When::ALWAYS };
    INSTANCES[..count].iter().map(|&instance| (when(instance), resolve(instance))).collect()
}

/// The text that `print` gives for whichever format `format` turns out to be.
pub(super) fn by_instance(body: &Body, format: Format, mut print: impl FnMut(When, Format) -> String) -> String {
    let mut texts: Vec<(String, Vec<When>)> = Vec::new();
    for (when, format) in instances(body, format) {
        let text = print(when, format);
        match texts.iter_mut().find(|known| known.0 == text) {
            Some(known) => known.1.push(when),
            None => texts.push((text, vec![when])),
        }
    }
    match texts.as_slice() {
        [(text, _)] => text.clone(),
        _ => texts.iter().filter(|(text, _)| !text.is_empty()).map(|(text, whens)| only(whens, text)).collect(),
    }
}

pub(super) fn format_name(format: Format) -> String {
    match format {
        Format::Bool => "bool".to_owned(),
        Format::B8 => "b8".to_owned(),
        Format::U8 => "u8".to_owned(),
        Format::I8 => "i8".to_owned(),
        Format::U16 => "u16".to_owned(),
        Format::I16 => "i16".to_owned(),
        Format::I32 => "i32".to_owned(),
        Format::U32 => "u32".to_owned(),
        Format::I64 => "i64".to_owned(),
        Format::U64 => "u64".to_owned(),
        Format::F16 => "f16".to_owned(),
        Format::BF16 => "bf16".to_owned(),
        Format::F32 => "f32".to_owned(),
        Format::F64 => "f64".to_owned(),
        Format::Param(param) => format!("${{format {param}}}"),
        Format::Wide(param) => format!("${{wide {param}}}"),
    }
}

pub(super) fn type_name(ty: Ty) -> String {
    format_name(ty.format())
}

/// The size of a format, as the argument of a directive.
pub(super) fn bytes(format: Format) -> String {
    match format {
        Format::Param(param) => format!("bytes:{param}"),
        Format::Wide(param) => format!("wide:{param}"),
        Format::Bool | Format::B8 | Format::U8 | Format::I8 => "1".to_owned(),
        Format::U16 | Format::I16 | Format::F16 | Format::BF16 => "2".to_owned(),
        Format::I32 | Format::U32 | Format::F32 => "4".to_owned(),
        Format::I64 | Format::U64 | Format::F64 => "8".to_owned(),
    }
}

/// The length of an array, each entry of which takes `shared_bytes` of shared memory.
pub(super) fn array_len(len: Size, shared_bytes: &str) -> String {
    format!("${{array {} {shared_bytes}}}", number(len))
}

/// The length of a shared array. One that `is_scratch` has a fragment for each subgroup.
pub(super) fn shared_len(len: Size, is_scratch: bool, format: Format) -> String {
    if is_scratch { format!("${{array shares {}}}", bytes(format)) } else { array_len(len, &bytes(format)) }
}

/// The length of a thread's own array.
pub(super) fn local_len(len: Size, ty: Ty) -> String {
    format!("${{local {} {}}}", number(len), if ty == Ty::Bool { "4".to_owned() } else { bytes(ty.format()) })
}

pub(super) fn number(size: Size) -> String {
    match size {
        Size::Literal(number) => number.to_string(),
        Size::SpecConstant(spec_constant) => format!("spec_constant:{}", spec_constant.0),
    }
}

/// Adds an array to the dynamic shared memory, and gives the bytes of that so far.
pub(super) fn dynamic_end(len: u32, format: Format) -> String {
    format!("${{dynamic {len} {}}}", bytes(format))
}

/// Notes what a device needs in order to compute in `ty`.
pub(super) fn needs(body: &Body, ty: Ty) -> String {
    by_instance(body, ty.format(), |_, format| match format.ty() {
        Ty::F64 => "${needs f64}".to_owned(),
        Ty::I64 | Ty::U64 => "${needs i64}".to_owned(),
        Ty::Bool | Ty::I32 | Ty::U32 | Ty::F32 | Ty::Param(_) => String::new(),
    })
}
