//! Safetensors files. Those that are read are put together here, by the format's description.

use std::fmt::Debug;
use std::path::PathBuf;

use kernova::prelude::*;
use kernova::{Error, SafetensorsReader, SafetensorsWriter};

use crate::child;
use crate::devices::devices;

const HEADER: &str = r#"{"__metadata__":{"format":"pt"},
    "model.w":{"dtype":"BF16","shape":[2,1],"data_offsets":[1,5]},
    "flag":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]}} "#;

/// True, and then 1.5 and -2, which are not aligned.
const DATA: &[u8] = &[1, 0xC0, 0x3F, 0x00, 0xC0];

fn contents(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn file(folder: &str, contents: &[u8]) -> PathBuf {
    let path = child::folder(folder).join("model.safetensors");
    std::fs::write(&path, contents).unwrap();
    path
}

#[track_caller]
fn assert_refused<T: Debug>(result: kernova::Result<T>, expected: &str) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::File { .. }) && error.to_string().contains(expected), "{error}");
}

#[test]
fn a_file_is_listed_and_loaded_as_it_is_or_converted() {
    let reader = SafetensorsReader::open(file("listed", &contents(HEADER, DATA))).unwrap();
    assert_eq!(reader.names().collect::<Vec<_>>(), ["flag", "model.w"]);
    assert_eq!((reader.shape("model.w"), reader.shape("w")), (Some(&[2, 1][..]), None));
    assert_eq!((reader.metadata("format"), reader.metadata("other")), (Some("pt"), None));
    for device in devices() {
        assert_eq!(reader.load::<bf16>(&device, "model.w").unwrap().to_string(), "[[1.5],\n [-2]]");
        assert_eq!(reader.load_float::<f32>(&device, "model.w").unwrap().to_vec().unwrap(), [1.5, -2.0]);
        assert_refused(reader.load::<f32>(&device, "model.w"), "holds BF16, not F32; `load_float` converts it");
        assert_refused(reader.load_float::<f32>(&device, "flag"), "`flag` holds BOOL");
        assert_refused(reader.load::<f32>(&device, "w"), "no tensor `w` among its 2, but there is `model.w`");
    }
}

#[test]
fn every_type_of_number_is_saved_under_its_name_and_comes_back() {
    fn check<T: Element + PartialEq + Debug>(device: &Device, dtype: &str, values: &[T]) -> SafetensorsReader {
        let (path, mut writer) = (file("saved", b"older"), SafetensorsWriter::new());
        let tensor = Tensor::from_slice(device, values, [values.len(), 1]).unwrap();
        pollster::block_on(writer.add_async("all", &tensor))
            .and(writer.add("none", &tensor.view(..0).unwrap()))
            .unwrap();
        writer.set_metadata("step", "7");
        writer.save(&path).unwrap();
        let saved = std::fs::read(&path).unwrap();
        let end = 8 + u64::from_le_bytes(saved[..8].try_into().unwrap()) as usize;
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&saved[8..end]).unwrap()["all"]["dtype"], dtype);
        let reader = SafetensorsReader::open(&path).unwrap();
        assert!(reader.load::<T>(device, "all").unwrap().to_vec().unwrap() == values);
        assert_eq!(
            (reader.load::<T>(device, "none").unwrap().shape(), reader.metadata("step")),
            (&[0, 1][..], Some("7"))
        );
        reader
    }
    for device in &devices().collect::<Vec<_>>() {
        // It is read in two pieces.
        check(device, "U8", &[1u8, 2, 3].repeat(1_400_001));
        check(device, "BOOL", &[true, false, true]);
        check(device, "I8", &[i8::MIN, 1]);
        check(device, "I16", &[i16::MIN, 1]);
        check(device, "U16", &[u16::MAX, 1]);
        check(device, "I32", &[i32::MIN, 1]);
        check(device, "U32", &[u32::MAX, 1]);
        check(device, "I64", &[i64::MIN, 1]);
        check(device, "U64", &[u64::MAX, 1]);
        let as_half = |reader: SafetensorsReader| reader.load_float::<f16>(device, "all").unwrap().to_vec().unwrap();
        assert_eq!(as_half(check(device, "F16", &[f16::MAX])), [f16::MAX]);
        assert_eq!(as_half(check(device, "BF16", &[bf16::MAX])), [f16::INFINITY]);
        assert_eq!(as_half(check(device, "F32", &[1.0f32 / 7.0]))[0].to_f64(), 0.142822265625);
        assert_eq!(as_half(check(device, "F64", &[-1.0f64 / 7.0]))[0].to_f64(), -0.142822265625);
    }
}

#[test]
fn a_byte_that_is_no_bool_is_refused() {
    let header = r#"{"mask":{"dtype":"BOOL","shape":[3],"data_offsets":[0,3]}}"#;
    let reader = SafetensorsReader::open(file("no_bool", &contents(header, &[1, 0, 2]))).unwrap();
    assert_refused(reader.load::<bool>(&Device::cpu(), "mask"), "element 2 of `mask` is not a valid `bool`");
}

#[test]
fn a_damaged_or_foreign_file_is_an_error_that_says_how() {
    let open = |contents: &[u8]| SafetensorsReader::open(file("damaged", contents));
    let whole = contents(HEADER, DATA);
    for len in 0..whole.len() {
        assert_refused(open(&whole[..len]), if len < 8 { "too few" } else { "cut short" });
    }
    assert_refused(open(&[&whole[..], b"\r\n"].concat()), "its header accounts for");
    for (right, wrong) in [("[1,5]", "[0,4]"), ("[2,1]", "[3,1]"), ("[2,1]", "[-2,1]"), ("BF16", "Q4"), ("}} ", "}")] {
        assert_refused(open(&contents(&HEADER.replace(right, wrong), DATA)), "its header is damaged");
    }
    assert_refused(open(b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
    assert_refused(open(b"PK\x03\x04\x00\x00\x08\x08"), "PyTorch checkpoint");
    assert_refused(open(b"<!DOCTYPE html>"), "not a safetensors file");
    assert_refused(SafetensorsReader::open("no/such/file"), "no/such/file: ");
    assert_refused(SafetensorsReader::open(child::folder("folder")), "folder: ");

    let path = file("shrunk", &whole);
    let reader = SafetensorsReader::open(&path).unwrap();
    std::fs::write(&path, "").unwrap();
    assert_refused(reader.load::<bf16>(&Device::cpu(), "model.w"), "can no longer be read");
}

/// An index, beside a shard with `HEADER` and one with a tensor `bias` that holds 7.
fn index(folder: &str, text: &str) -> PathBuf {
    let first = file(folder, &contents(HEADER, DATA));
    let second = contents(r#"{"bias":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}"#, &[7]);
    let path = first.with_file_name("model.safetensors.index.json");
    std::fs::write(first.with_file_name("more.safetensors"), second).and(std::fs::write(&path, text)).unwrap();
    path
}

const INDEX: &str = r#"{"metadata": {"total_size": 6},
    "weight_map": {"model.w": "model.safetensors", "bias": "more.safetensors", "flag": "model.safetensors"}}"#;

fn assert_has_both_shards(reader: &SafetensorsReader) {
    assert_eq!(reader.names().collect::<Vec<_>>(), ["bias", "flag", "model.w"]);
    assert_eq!((reader.shape("bias"), reader.metadata("format")), (Some(&[1][..]), Some("pt")));
    for device in devices() {
        assert_eq!(reader.load::<u8>(&device, "bias").unwrap().to_vec().unwrap(), [7]);
        assert_eq!(reader.load_float::<f32>(&device, "model.w").unwrap().to_vec().unwrap(), [1.5, -2.0]);
    }
}

#[test]
fn an_index_opens_all_its_shards() {
    for text in [INDEX.to_owned(), format!("\u{feff}{}", INDEX.replace('\n', "\r\n"))] {
        assert_has_both_shards(&SafetensorsReader::open(index("sharded", &text)).unwrap());
    }
}

#[cfg(unix)]
#[test]
fn shards_open_through_the_links_of_a_hugging_face_cache() {
    let (blobs, snapshot) = (index("blobs", INDEX).with_file_name(""), child::folder("snapshot"));
    for (hash, file) in child::files(&blobs).into_iter().enumerate() {
        std::fs::rename(&file, blobs.join(hash.to_string())).unwrap();
        std::os::unix::fs::symlink(format!("../blobs/{hash}"), snapshot.join(file.file_name().unwrap())).unwrap();
    }
    assert_has_both_shards(&SafetensorsReader::open(snapshot.join("model.safetensors.index.json")).unwrap());
}

#[test]
fn a_wrong_index_is_an_error_that_says_how() {
    let open = |right, wrong: &str| SafetensorsReader::open(index("misindexed", &INDEX.replace(right, wrong)));
    assert_refused(open("more.", "lost."), "its shard `lost.safetensors` cannot be opened");
    assert_refused(open("more.", "model."), "puts `bias` in `model.safetensors`, which has no such tensor");
    assert_refused(open("}}", "}"), "not valid JSON");
    assert_refused(open("weight_map", "layers"), "no `weight_map`");
    for outside in [r#""../misindexed/more.safetensors""#, r#""/more.safetensors""#, r#""""#, "2"] {
        assert_refused(open(r#""more.safetensors""#, outside), "not the name of a file within the index's folder");
    }
}

#[test]
fn what_cannot_be_saved_is_refused() {
    let (device, mut writer) = (Device::cpu(), SafetensorsWriter::new());
    let tensor = Tensor::<f32>::zeros(&device, []).unwrap();
    writer.add("x", &tensor).unwrap();
    for name in ["x", "__metadata__"] {
        assert!(writer.add(name, &tensor).unwrap_err().to_string().contains("is taken"));
    }
    let pairs = Tensor::<[f32; 2]>::zeros(&device, [1]).unwrap();
    assert!(writer.add("pairs", &pairs).unwrap_err().to_string().contains("only numbers"));
    assert_refused(writer.save("no/such/folder/x.safetensors"), "cannot be written");
}

#[cfg(unix)]
#[test]
fn a_saved_file_has_the_usual_permissions_or_those_that_it_had() {
    use std::os::unix::fs::PermissionsExt;
    let older = file("permissions", b"");
    let (new, folder) = (older.with_file_name("new"), older.with_file_name("folder"));
    let mode = |path: &PathBuf| std::fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let usual = mode(&older);
    std::fs::set_permissions(&older, PermissionsExt::from_mode(0o640)).and(std::fs::create_dir(&folder)).unwrap();
    let writer = SafetensorsWriter::new();
    writer.save(&older).and(writer.save(&new)).unwrap();
    assert_eq!([&older, &new].map(mode), [0o640, usual]);
    assert_refused(writer.save(&folder), "cannot be written");
    assert_eq!(child::files(older.parent().unwrap()).len(), 3);
}
