//! Times the expansion of long graphs. Cargo builds macros unoptimised, so run it with
//! `cargo bench --profile dev --bench expansion`.

use std::time::Instant;

use kernova_compiler::graph;

/// Statements that each do five operations, and keep the names of `h`.
const KINDS: [(&str, &[&str]); 3] = [
    ("element-wise", &["let h = (h * 0.5 + bias).tanh() - x * 0.25;"]),
    (
        "with row reductions",
        &["let h = (h * 0.5 + bias).tanh() - x * 0.25;", "let h = (h - h.mean(D)) * bias + x.abs();"],
    ),
    (
        "with matmuls",
        &[
            "let h = ((h * w).sum(D).rename(E, D) + bias).tanh();",
            "let h = (h * 0.5 + bias).tanh() - x * 0.25;",
            "let h = (h - h.mean(D)) * bias + x.abs();",
            "let h = (h * 0.5 + bias).tanh() - x * 0.25;",
        ],
    ),
];

fn main() {
    println!("{:<22}{:>12}{:>12}", "operations", 200, 2000);
    for (kind, statements) in KINDS {
        let [short, long] = [200, 2000].map(|operations| seconds(statements, operations));
        println!("{kind:<22}{short:>10.2} s{long:>10.2} s");
    }
}

fn seconds(statements: &[&str], operations: usize) -> f64 {
    let body: String = statements.iter().copied().cycle().take(operations / 5).collect();
    let source = format!("fn long(x: f32[R, D], w: f32[D, E], bias: f32[D]) -> f32[R, D] {{ let h = x; {body} h }}");
    let (krate, source) = ("::kernova".parse().unwrap(), source.parse().unwrap());
    let start = Instant::now();
    graph::finish(&graph::link_alone(krate, source).unwrap()).unwrap();
    start.elapsed().as_secs_f64()
}
