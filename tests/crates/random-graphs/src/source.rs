//! Prints a program as a `graph!` block.

use crate::program::{Dim, FIRST_MUTABLE, Ids, PARAMS, Program, Step, without};

fn list(dims: &[Dim]) -> String {
    dims.iter().map(char::to_string).collect::<Vec<_>>().join(", ")
}

/// A test that holds the graph of a seed, and passes it to `check`.
pub fn test(seed: u64) -> String {
    let program = Program::new(seed);
    let results: String = (0..program.results.len()).map(|at| format!("results.{at}, ")).collect();
    format!(
        "#[test]\nfn seed_{seed}() {{\n    graph! {{\n{}    }}\n    \
         check({seed}, kernova::plan!(random), |[x, y, z, w, k, p, q], ids| random(x, y, z, w, k, p, q, ids).map(|results| vec![{results}]));\n}}\n\n",
        function(&program)
    )
}

pub fn function(program: &Program) -> String {
    let params = PARAMS.iter().enumerate().map(|(at, (name, axes))| {
        let axes = list(&axes.chars().collect::<Vec<_>>()).replace('K', "K = 3");
        format!("{name}: {}f32[{axes}], ", if at >= FIRST_MUTABLE { "&mut " } else { "" })
    });
    let types: String = program.results.iter().map(|result| format!("f32[{}], ", list(&result.1))).collect();
    let mut text = format!("        fn random({}ids: u32[A]) -> ({types}) {{\n", params.collect::<String>());
    for (at, (step, dims)) in program.steps.iter().enumerate() {
        text += &format!("            let v{at} = {};\n", expression(program, step, dims));
    }
    let results: String = program.results.iter().map(|result| format!("v{}, ", result.0)).collect();
    text + &format!("            ({results})\n        }}\n")
}

fn expression(program: &Program, step: &Step, dims: &[Dim]) -> String {
    let widened = |value: usize, dims: &[Dim]| match without(dims, &program.steps[value].1) {
        missing if missing.is_empty() => format!("v{value}"),
        missing => format!("v{value}.broadcast({})", list(&missing)),
    };
    match *step {
        Step::Read(param) => PARAMS[param].0.to_owned(),
        Step::Position(dim) => format!("{dim}.index() as f32 * 0.125"),
        Step::Unary("swish", a) => format!("swish(v{a})"),
        Step::Unary(name, a) => format!("v{a}.{name}()"),
        Step::Binary("max", a, b) => format!("{}.max(v{b} + 0.3)", widened(a, dims)),
        Step::Binary("/", a, b) => format!("{} / (v{b} * v{b} + 1.0)", widened(a, dims)),
        Step::Binary(op, a, b) => format!("{} {op} v{b}", widened(a, dims)),
        Step::Alternate(dim, a, b) => format!("if {dim}.index() % 2 == 0 {{ {} }} else {{ v{b} }}", widened(a, dims)),
        Step::Reduce("sum", a, ref over) => format!("v{a}.sum({}) * 0.25", list(over)),
        Step::Reduce(name, a, ref over) => format!("v{a}.{name}({})", list(over)),
        Step::Along(name, a, dim) => format!("v{a}.{name}({dim})"),
        Step::Product(a, b, ref over) => format!("(v{a} * v{b}).sum({}) * 0.25", list(over)),
        Step::Gather(a, dim, ids) => match ids {
            Ids::Reversed => format!("v{a}.gather({dim}, {dim}.len() - 1 - {dim}.index())"),
            Ids::Rolled => format!("v{a}.gather({dim}, ({dim}.index() + 2) % {dim}.len())"),
            Ids::Halved => format!("v{a}.gather({dim}, {dim}.index() / 2)"),
            Ids::Data => format!("v{a}.gather({dim}, ids)"),
            Ids::Window(other) => format!(
                "{{ let at = 2 * {other}.index() + K.index() - 1; if at < {dim}.len() {{ v{a}.gather({dim}, at) }} else {{ 0.0 }} }}"
            ),
        },
        Step::Rename(a, old, new) => format!("v{a}.rename({old}, {new})"),
        Step::Gradient(a, param) => format!("v{a}.sin().sum().grad({})", PARAMS[param].0),
        Step::Assign(param, a) => format!("{{ *{0} = {1}; {0} }}", PARAMS[param].0, widened(a, dims)),
        Step::Scatter(param, dim, a) => {
            format!(
                "{{ {0}.scatter({dim}, {dim}.len() / 2, {1}); {0} }}",
                PARAMS[param].0,
                widened(a, &without(dims, &[dim]))
            )
        }
    }
}
