//! Ordinary kernels run without their checks in a correct launch, and with them in a wrong one.

use kernova::__private::Launch;
use kernova_compiler::analysis::Checked;
use kernova_compiler::ir::Stmt;
use kernova_compiler::{compile, expand};

/// The value of `TILE`, and the size of each axis of a group.
const TILE: u32 = 4;

/// Compiles `body`, and counts its `(hoisted, kept)` checks.
fn analyze(grid: &str, body: &str) -> (Checked, (usize, usize)) {
    let source = format!(
        "#[kernel({grid})] fn run(a: &[f32], ids: &[u32], w: usize, h: usize, out: &mut [f32]) {{
             let (x, y) = (global_id(), global_id_y()); {body}
         }}"
    );
    let checked = compile(expand::lower_file(source.parse().unwrap()).unwrap()).unwrap();
    let mut counts = (0, 0);
    for stmt in &checked.kernel().body.block {
        stmt.walk(&mut |stmt| match stmt {
            Stmt::Check { hoisted: true, .. } => counts.0 += 1,
            Stmt::Check { hoisted: false, .. } => counts.1 += 1,
            _ => {}
        });
    }
    (checked, counts)
}

/// With `w = 13` and `h = 7`, the launch is proven if `a` has `least` numbers, but not with fewer.
fn proven_from(grid: &str, threads: [u32; 2], least: u64, body: &str) {
    let (checked, (_, kept)) = analyze(grid, body);
    assert_eq!(kept, 0, "{body}");
    for len in [least, least - 1] {
        let inputs = checked.kernel().body.inputs.iter().map(|input| match input.name.split('_').next() {
            Some("a") => len,
            Some("w") => 13,
            Some("h") => 7,
            _ => 13 * 7,
        });
        let (threads, group_size) = ([threads[0], threads[1], 1], [TILE, TILE.min(threads[1]), 1]);
        let groups = std::array::from_fn(|axis| threads[axis].div_ceil(group_size[axis]));
        let launch = Launch { threads, groups, group_size, scalars: &inputs.collect::<Vec<_>>() };
        assert_eq!(crate::is_proven_with(&checked, &launch, TILE.into()), len == least, "{len} numbers for {body}");
    }
    let steps = checked.formula().unwrap().steps.len();
    assert!(steps < 256, "{steps} steps for {body}");
}

#[test]
fn checks_that_cannot_fail_are_removed() {
    for body in [
        "for i in 0..a.len() { s += a[i]; }",
        "for i in (0..a.len()).rev() { s += a[i] + a[i / 2]; }",
        "for i in 1..a.len() { s += a[i] - a[i - 1]; }",
        "if x < a.len() { for i in 0..=x { s += a[i] + a[x - i]; } for i in (0..=x).rev() { s += a[i]; } }",
        "if x < ids.len() { let n = ids[x] as usize; if n < a.len() { for i in y..=n { s += a[i]; } } }",
        "if x * w + y < a.len() { s = a[x * w + y]; }",
        "if !a.is_empty() { s = a[x % a.len()] + a[x.min(a.len() - 1)] + a[0]; }",
        "let mut i = x; while i < a.len() { s += a[i]; i += w; }",
        "if x >= ids.len() { return; } let id = ids[x] as usize + 1; if id < a.len() { s = a[id]; }",
        "if x < a.len() && a[x] > 0.0 { s = a[x]; }",
        "if x >= a.len() || a[x] > 0.0 { return; } s = a[x];",
        "if w != 0 { s = (x / w) as f32 + (x % (y | 1).max(1)) as f32; }",
        "let t = [1.0, 2.0, 3.0, 4.0]; s = t[w & 3] + t[x % 4] + t[h >> 30] + t[local_id()] + t[local_id() ^ 1];",
        "let t = [1.0, 2.0, 3.0]; for d in -1i32..=1 { s += t[(d + 1) as usize]; }",
        "let mut t = shared::<[f32; 4]>(); let i = local_id(); let mut step = 2; \
         while step > 0 { if i < step { t[i] += t[i + step]; } barrier(); step /= 2; }",
        "let mut t = shared::<[f32; 4]>(); let i = local_id(); let mut step = 1; \
         while step < 4 { if i >= step { s += t[i - step]; } barrier(); step *= 2; }",
    ] {
        let body = format!("let mut s = 0.0f32; {body} if x < out.len() {{ out[x] = s; }}");
        assert_eq!(analyze("groups = 3, group_size = 4", &body).1, (0, 0), "{body}");
    }
}

#[test]
fn indices_from_data_keep_their_checks() {
    for index in ["ids[x] as usize", "ids[x] as usize * w + y", "ids[x] as usize / 3", "a[x] as usize"] {
        assert_eq!(analyze("threads = w", &format!("out[x] = a[{index}];")).1, (2, 1), "{index}");
    }
}

#[test]
fn element_wise_launches_are_proven() {
    for (least, body) in [
        (91, "out[x] += 2.0 * a[x];"),
        (91, "out[x] = a[out.len() - 1 - x];"),
        (91, "out[x] = a[x % w * h + x / w];"),
        (91, "let row = x / w; out[x] = a[(x - row * w) * h + row];"),
        (13, "out[x] = a[x % w];"),
        (14, "for k in 0..=w { out[x] += a[k]; }"),
        (104, "for k in 0..=w { out[x] += a[x + k]; }"),
        (91, "for k in 0..=x { out[x] += a[k]; }"),
        (7, "for k in (h / 2..=h - 1).rev() { out[x] += a[k]; }"),
        (14, "for (k, n) in (0..=w).enumerate() { out[x] += a[k] * a[n]; }"),
        (364, "for k in 0..4 { out[x] += a[4 * x + k]; }"),
        (91, "if x + 1 < out.len() && a[x + 1] > 0.0 { out[x + 1] = a[x]; }"),
        (91, "out[x] = a[x]; if w == 0 { out[x] = a[x + 1000]; }"),
    ] {
        proven_from("threads = out.len()", [91, 1], least, body);
    }
}

#[test]
fn stencil_launches_are_proven() {
    for body in [
        "if x > 0 { out[y * w + x] = a[y * w + x - 1]; } if x + 1 < w { out[y * w + x] += a[y * w + x + 1]; }",
        "let i = y * w + x; if x == 0 || y == 0 || x == w - 1 || y == h - 1 { return; } \
         out[i] = a[i - w - 1] + a[i - w] + a[i - 1] + a[i + 1] + a[i + w] + a[i + w + 1];",
        "let (left, below) = (if x > 0 { x - 1 } else { x }, (y + 1).min(h - 1)); \
         out[y * w + x] = a[below * w + left] + a[y * w + x.saturating_sub(1)] + a[below * w + x];",
        "for dy in -1i32..=1 { for dx in -1i32..=1 { \
             let (u, v) = ((x as i32 + dx).clamp(0, w as i32 - 1), (y as i32 + dy).clamp(0, h as i32 - 1)); \
             out[y * w + x] += a[v as usize * w + u as usize]; } }",
        "for dy in -2i32..3 { for dx in -2i32..3 { let (u, v) = (x as i32 + dx, y as i32 + dy); \
             if u < 0 || v < 0 || u >= w as i32 || v >= h as i32 { continue; } \
             out[y * w + x] += a[(v * w as i32 + u) as usize]; } }",
        "for v in y.saturating_sub(1)..(y + 2).min(h) { for u in x.saturating_sub(1)..=(x + 1).min(w - 1) { \
             out[y * w + x] += a[v * w + u]; } }",
        "out[y * w + x] = a[(y + h - 1) % h * w + (x + 1) % w];",
    ] {
        proven_from("threads = [w, h]", [13, 7], 91, body);
    }
}

#[test]
fn row_launches_are_proven() {
    for body in [
        "for col in (local_id()..w).step_by(group_size()) { s += a[group_id() * w + col]; }",
        "let row = &a[group_id() * w..(group_id() + 1) * w]; for col in (local_id()..w).step_by(TILE) { s += row[col]; }",
        "let row = &a[group_id() * w..][..w]; let mut col = local_id(); while col < w { s += row[col]; col += TILE; }",
        "for start in (0..w).step_by(TILE) { if start + local_id() < w { s += a[group_id() * w + start + local_id()]; } }",
    ] {
        let body = format!("let mut s = 0.0f32; {body} out[group_id()] = group_sum(s);");
        proven_from("groups = h, group_size = TILE", [7 * TILE, 1], 91, &body);
    }
}

#[test]
fn tiled_product_launches_are_proven() {
    for (tile, turns) in [("TILE", "w.div_ceil(TILE)"), ("4", "(w + 3) / 4")] {
        let body = format!(
            "let mut tile = shared::<[[f32; {tile}]; {tile}]>();
             let (lx, ly, mut sum) = (local_id(), local_id_y(), 0.0);
             let (col, row) = (group_id() * {tile} + lx, group_id_y() * {tile} + ly);
             for t in 0..{turns} {{
                 tile[ly][lx] = if row < h && t * {tile} + lx < w {{ a[row * w + t * {tile} + lx] }} else {{ 0.0 }};
                 if t * {tile} + ly < w && col < h {{ sum += a[(t * {tile} + ly) * h + col]; }}
                 barrier();
                 for k in 0..{tile} {{ sum += tile[ly][k] * tile[k][lx]; }}
                 barrier();
             }}
             if row < h && col < h {{ out[row * h + col] = sum; }}"
        );
        proven_from(&format!("groups = [2, 2], group_size = [{tile}, {tile}]"), [8, 8], 91, &body);
    }
}

#[test]
fn checks_are_kept_once_the_proof_grows_long() {
    for arm in ["if x == K { out[x] = a[x] + K.0; return; }", "if w != K { out[x] += a[x * h * K + y * w * K]; }"] {
        let body: String = (5..140).map(|k| arm.replace('K', &k.to_string())).collect();
        let (checked, (hoisted, kept)) = analyze("threads = [w, h]", &body);
        let steps = checked.formula().unwrap().steps.len();
        assert!(hoisted > 0 && kept > 0 && steps < 1536, "{hoisted} hoisted, {kept} kept, {steps} steps for {arm}");
    }
}
