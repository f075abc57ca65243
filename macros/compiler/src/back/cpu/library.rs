//! The runtime's float functions, written once from the compiler's table.

use proc_macro2::TokenStream;

use super::shape::Shapes;
use super::writer::{Active, Writer, emit, scalar_type, vector_type};
use super::{parse, regions, shape};
use crate::intrinsics::{Dialect, Implementation, Math};
use crate::ir::{Function, Space, Ty};

const INLINE: &str = "#[cfg_attr(not(debug_assertions), inline(always))]";

/// For each row, a public function of that name that takes vectors of either float type.
pub fn math_functions() -> TokenStream {
    parse(&Math::ALL.iter().map(|&function| generic(function)).collect::<String>())
}

fn generic(function: Math) -> String {
    let name = function.name();
    let (params, arguments) = (list(function, "{}: V"), list(function, "reinterpret({})"));
    let (single, double) = (instance(function, Ty::F32), instance(function, Ty::F64));
    let open = if function.is_native_on_cpu() { "std::convert::identity(" } else { "optimized!(V::Simd, " };
    format!(
        "{INLINE} pub fn {name}<V: Number>({params}) -> V {{
            if const {{ matches!(V::Scalar::KIND, Kind::F32) }} {{
                {open}reinterpret({name}_f32::<V::Simd>({arguments})))
            }} else {{
                {open}reinterpret({name}_f64::<V::Simd>({arguments})))
            }}
        }}
        {single}{double}"
    )
}

fn instance(function: Math, ty: Ty) -> String {
    let (name, vector) = (function.name(), vector_type(ty));
    let body = match function.implementation(Dialect::Cpu, ty) {
        Implementation::Native(method) => format!("Real::{method}({})", list(function, "{}")),
        Implementation::EachLane => format!("from_fn(|at| f64::{name}({}))", list(function, "lane({}, at)")),
        Implementation::Portable(mut portable) => {
            shape::unnest(&mut portable.body.block);
            let [scalar, vectors] = [shape::analyze(&portable.body, true), shape::analyze_function(&portable.body)];
            // Unoptimised, plain scalar code is several times as fast as that for a vector of one lane.
            let (names, numbers) =
                (list(function, "{}"), list(function, &format!("reinterpret::<_, {}>({{}})", scalar_type(ty))));
            let [scalar, vectors] = [scalar, vectors].map(|shapes| portable_body(&portable, &shapes));
            format!(
                "#[cfg(debug_assertions)] if const {{ S::LANES == 1 }} {{ let ({names}) = ({numbers}); return {{ {scalar} }}; }} {vectors}"
            )
        }
    };
    let params = list(function, &format!("{{}}: {vector}"));
    format!("{INLINE} fn {name}_{}<S: Simd>({params}) -> {vector} {{\n{body}\n}}\n", scalar_type(ty))
}

/// The function's arguments, each put into `pattern`.
fn list(function: Math, pattern: &str) -> String {
    (0..function.arity()).map(|position| pattern.replace("{}", &format!("input{position}")) + ", ").collect()
}

/// Every lane is computed, active in the caller or not, which is harmless as no function faults.
fn portable_body(function: &Function, shapes: &Shapes) -> String {
    let body = &function.body;
    let plan = regions::plan(body, shapes);
    let mut writer = Writer::new(body, shapes, &plan);
    writer.active = Active::All;
    writer.block(&body.block);
    emit!(writer, "{}", writer.vector(function.results[0]));
    let tables = body.memories.iter().filter_map(|memory| match &memory.space {
        Space::Table { bits, .. } => Some(format!("{bits}, ")),
        Space::Buffer { .. } | Space::Shared { .. } | Space::Local { .. } => None,
    });
    let tables: String = tables.collect();
    format!(
        "struct C; impl C {{ const TABLES: &[&[u64]] = &[{tables}]; }}\nlet mut mask = S::Mask::ALL;\nunsafe {{\n{}}}",
        writer.finish()
    )
}
