//! A plot in text.

const COLUMNS: usize = 72;
const ROWS: usize = 14;

/// The mean loss of each stretch of steps, on a logarithmic scale.
pub fn losses(curve: &[f32]) -> String {
    let stretches = curve.chunks(curve.len().div_ceil(COLUMNS).max(1));
    let heights: Vec<f32> = stretches.map(|losses| (losses.iter().sum::<f32>() / losses.len() as f32).ln()).collect();
    let finite = || heights.iter().copied().filter(|height| height.is_finite());
    let (Some(low), Some(high)) = (finite().reduce(f32::min), finite().reduce(f32::max)) else { return String::new() };
    let step = (high - low).max(1e-3) / (ROWS - 1) as f32;

    let mut plot = "    loss\n".to_owned();
    for row in (0..ROWS).rev() {
        let marks = heights.iter().map(|height| if ((height - low) / step).round() == row as f32 { '*' } else { ' ' });
        plot += &format!("{:8.4} |{}\n", (low + step * row as f32).exp(), String::from_iter(marks).trim_end());
    }
    let (axis, end) = ("-".repeat(heights.len()), format!("step {}", curve.len()));
    format!("{plot}{:9}+{axis}\n{end:>width$}\n", "", width = axis.len() + 10)
}
