//! Quantized matrices, against the weights that the `gguf` package reads from the same bytes.

use kernova::prelude::*;
use kernova::{Error, Result};
use kernova_kernels::quant::{self, Format, Matrix};

use crate::devices::{devices, with_baseline};

/// In the order of the file's lines.
const FORMATS: [Format; 11] = {
    use Format::*;
    [F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4K, Q5K, Q6K]
};

/// The bytes and the weights of a matrix that has the recorded blocks in a scrambled order.
fn recorded(format: Format, [rows, cols]: [usize; 2]) -> (Vec<u8>, Vec<f32>) {
    let line = include_str!("../fixtures/quant.txt").lines().zip(FORMATS).find(|line| line.1 == format).unwrap().0;
    let words = Vec::from_iter(line.split(' '));
    let byte = |at: usize| u8::from_str_radix(&words[1][2 * at..][..2], 16).unwrap();
    let bytes = Vec::from_iter((0..words[1].len() / 2).map(byte));
    let weights = Vec::from_iter(words[2..].iter().map(|word| word.parse::<f32>().unwrap()));
    let blocks = Vec::from_iter(bytes.chunks(format.block_bytes()).zip(weights.chunks(format.block_len())));
    let chosen = (0..rows * cols / format.block_len()).map(|at| blocks[scrambled(at) % blocks.len()]);
    let (bytes, weights): (Vec<_>, Vec<_>) = chosen.unzip();
    (bytes.concat(), weights.concat())
}

fn scrambled(at: usize) -> usize {
    let once = (at as u32 + 1).wrapping_mul(0x9e37_79b9);
    ((once ^ once >> 15).wrapping_mul(0x85eb_ca6b) >> 16) as usize
}

/// Rounding changes none of them: each 32 are integers up to 127, times a number of their own.
fn exact_inputs(len: usize) -> Vec<f32> {
    let integer = |at: usize| if at % 32 == 5 { -127.0 } else { (scrambled(at) % 255) as f32 - 127.0 };
    (0..len).map(|at| integer(at) * (1 + at / 32 % 7) as f32 / 512.0).collect()
}

/// Each input may be off by `slack` times the greatest among its 32, and a sum by some roundings of its terms.
fn assert_products(found: &[f32], x: &[f32], weights: &[f32], cols: usize, slack: f64, case: &str) {
    let pairs = Vec::from_iter(x.chunks(cols).flat_map(|x| weights.chunks(cols).map(move |row| (x, row))));
    assert_eq!(found.len(), pairs.len());
    for (at, (&found, (x, row))) in found.iter().zip(pairs).enumerate() {
        let (mut exact, mut bound) = (0.0, 0.0);
        for (x, row) in x.chunks(32).zip(row.chunks(32)) {
            let greatest = f64::from(x.iter().fold(0.0, |most, x| x.abs().max(most)));
            exact += x.iter().zip(row).map(|(&x, &weight)| f64::from(x) * f64::from(weight)).sum::<f64>();
            bound += (slack + 1e-6) * greatest * row.iter().map(|weight| f64::from(weight.abs())).sum::<f64>();
        }
        assert!((f64::from(found) - exact).abs() <= bound, "{case}, at {at}: {found}, not {exact} within {bound}");
    }
}

#[test]
fn weights_are_those_that_the_gguf_package_reads() -> Result<()> {
    for device in with_baseline() {
        for format in FORMATS {
            let (bytes, weights) = recorded(format, [35, 512]);
            let matrix = Matrix::from_ggml(&device, format, &bytes, [35, 512])?;
            let found = matrix.dequantize()?;
            assert_eq!(found.shape(), [35, 512]);
            assert!(found.to_vec()? == weights, "{format:?}");

            let rows = matrix.embedding(&Tensor::from_slice(&device, &[34, 0, 34], [1, 3])?)?;
            assert_eq!(rows.shape(), [1, 3, 512]);
            assert!(rows.to_vec()? == [34, 0, 34].map(|row| &weights[row * 512..][..512]).concat(), "{format:?}");
        }
    }
    Ok(())
}

#[test]
fn products_are_exact_for_inputs_that_need_no_rounding() -> Result<()> {
    for device in with_baseline() {
        for format in FORMATS {
            let cols = format.block_len().max(15) * 3;
            for (rows, batch) in [(35, &[][..]), (1, &[2]), (35, &[1, 7])] {
                let ((bytes, weights), x) =
                    (recorded(format, [rows, cols]), exact_inputs(batch.iter().product::<usize>() * cols));
                let matrix = Matrix::from_ggml(&device, format, &bytes, [rows, cols])?;
                let y = quant::linear(&Tensor::from_slice(&device, &x, [batch, &[cols]].concat())?, &matrix)?;
                assert_eq!(y.shape(), [batch, &[rows]].concat());
                assert_products(&y.to_vec()?, &x, &weights, cols, 0.0, &format!("{format:?} with {batch:?}"));
            }
        }
    }
    Ok(())
}

#[test]
fn a_stack_of_formats_rounds_inputs_of_any_size_to_a_byte() -> Result<()> {
    let formats = [(Format::Q4K, 3), (Format::Q4K, 18), (Format::Q8_0, 0), (Format::Q6K, 17), (Format::F16, 2)];
    let parts = formats.map(|(format, rows)| (format, recorded(format, [rows, 256]), rows));
    let weights = parts.each_ref().map(|part| &part.1.1[..]).concat();
    let sizes = [1.0, 0.0, 1e-25, 1e25, 3.0];
    let x = Vec::from_iter((0..5 * 256).map(|at| (at as f32).sin() * sizes[at / 256]));
    for device in devices() {
        let matrix = Matrix::stack(&device, &parts.each_ref().map(|part| (part.0, &part.1.0[..], part.2)), 256)?;
        assert_eq!(matrix.shape(), [40, 256]);
        assert!(matrix.dequantize()?.to_vec()? == weights);
        for count in [1, 5] {
            let y = quant::linear(&Tensor::from_slice(&device, &x, [5, 256])?.view(..count)?, &matrix)?;
            assert_products(&y.to_vec()?, &x[..count * 256], &weights, 256, 1.0 / 254.0, "a stack");
        }
    }
    Ok(())
}

#[test]
fn a_matrix_too_large_for_one_part_keeps_its_rows_in_order() -> Result<()> {
    let (rows, cols) = (4100, 1024);
    let bytes = Vec::from_iter((0..rows).flat_map(|row| vec![(row as f32).to_le_bytes(); cols])).into_flattened();
    let matrix = Matrix::from_ggml(&Device::cpu(), Format::F32, &bytes, [rows, cols])?;
    assert!(
        quant::linear(&vec![1.0; cols], &matrix)?.to_vec()? == Vec::from_iter((0..rows).map(|row| (row * cols) as f32))
    );
    assert!(matrix.embedding(&[4099u32])?.to_vec()? == vec![4099.0; cols]);
    Ok(())
}

#[test]
fn an_input_that_is_not_finite_spoils_only_its_own_results() -> Result<()> {
    // On wgpu, a driver may mishandle arithmetic on such numbers.
    for device in devices().filter(|device| device.info().backend != kernova::BackendKind::Wgpu) {
        let matrix = Matrix::from_ggml(&device, Format::Q8_0, &recorded(Format::Q8_0, [1, 32]).0, [1, 32])?;
        let mut x = exact_inputs(3 * 32);
        (x[3], x[70]) = (f32::NAN, f32::INFINITY);
        let y = quant::linear(&Tensor::from_vec(&device, x, [3, 32])?, &matrix)?.to_vec()?;
        assert_eq!(Vec::from_iter(y.iter().map(|y| y.is_finite())), [false, true, false]);
    }
    Ok(())
}

#[test]
fn empty_shapes_give_empty_results_or_zeros() -> Result<()> {
    for device in devices() {
        for [count, rows, cols] in [[0, 2, 32], [2, 0, 32], [2, 3, 0]] {
            let matrix =
                Matrix::from_ggml(&device, Format::Q4_0, &recorded(Format::Q4_0, [rows, cols]).0, [rows, cols])?;
            let y = quant::linear(&Tensor::full(&device, [count, cols], 1.0)?, &matrix)?;
            assert_eq!((y.shape(), y.to_vec()?), (&[count, rows][..], vec![0.0; count * rows]));
            assert_eq!(matrix.dequantize()?.shape(), [rows, cols]);
        }
    }
    Ok(())
}

#[test]
fn bad_sizes_and_indices_are_errors_that_name_the_cause() -> Result<()> {
    let device = Device::cpu();
    let refusal =
        |format, len, shape| Matrix::from_ggml(&device, format, &vec![0; len], shape).unwrap_err().to_string();
    assert_eq!(refusal(Format::Q4_0, 35, [2, 32]), "from_ggml: Q4_0 in shape [2, 32] takes 36 bytes, but there are 35");
    assert_eq!(refusal(Format::Q6K, 210, [8, 32]), "from_ggml: Q6K has blocks of 256 weights, but a row has 32");
    assert_eq!(
        refusal(Format::F32, 0, [usize::MAX, 2]),
        format!("from_ggml: the shape [{}, 2] is too large", usize::MAX)
    );

    let matrix = Matrix::from_ggml(&device, Format::Q4_0, &[0; 36], [2, 32])?;
    let error = quant::linear(&[0.0; 64], &matrix).unwrap_err();
    assert_eq!(error.to_string(), "linear: the last axes differ: `x` is [64], `matrix` is [2, 32]");
    let error = matrix.embedding(&[2u32]).unwrap_err();
    assert!(matches!(error, Error::Fault { .. }) && error.to_string().contains("there is no row 2"), "{error}");
    for other in devices().filter(|other| !other.mixes_with(&device)) {
        let error = quant::linear(&Tensor::zeros(&other, [32])?, &matrix).unwrap_err();
        assert!(matches!(error, Error::MixedDevices { operation: "linear", .. }), "{error}");
    }
    Ok(())
}
