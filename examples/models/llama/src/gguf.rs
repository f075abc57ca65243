//! Reads a GGUF file: its metadata at once, and its tensors one at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use checkpoint::Result;
use kernova_kernels::quant::Format;
use serde_json::{Map, Value};

use crate::files::Stored;

const TRUNCATED: &str = "the file is truncated: it ends inside its header";
/// How deep arrays may be nested.
const DEEPEST: u32 = 8;

pub struct Gguf {
    path: PathBuf,
    file: File,
    /// Always an object.
    pub metadata: Value,
    tensors: HashMap<String, Entry>,
}

struct Entry {
    format: Format,
    /// Outermost first.
    shape: Vec<usize>,
    start: u64,
    bytes: u64,
}

impl Gguf {
    pub fn open(path: PathBuf) -> Result<Gguf> {
        let read = || -> Result<_> {
            let file = File::open(&path)?;
            let header = Header { left: file.metadata()?.len(), reader: BufReader::new(&file) }.read()?;
            Ok((file, header))
        };
        let (file, (metadata, tensors)) = read().map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(Gguf { path, file, metadata, tensors })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn read(&self, name: &str) -> Result<Stored> {
        let path = self.path.display();
        let entry = self.tensors.get(name).ok_or_else(|| format!("{path}: there is no tensor `{name}`"))?;
        let (mut file, mut bytes) = (&self.file, vec![0; usize::try_from(entry.bytes)?]);
        let read = file.seek(SeekFrom::Start(entry.start)).and_then(|_| file.read_exact(&mut bytes));
        read.map_err(|error| format!("{path}: cannot read `{name}`: {error}"))?;
        Ok(Stored { format: entry.format, shape: entry.shape.clone(), bytes })
    }
}

/// It knows how much of the file is left, so that a damaged length allocates nothing.
struct Header<'a> {
    reader: BufReader<&'a File>,
    left: u64,
}

impl Header<'_> {
    fn read(mut self) -> Result<(Value, HashMap<String, Entry>)> {
        let len = self.left;
        if self.bytes().ok() != Some(*b"GGUF") {
            return Err("this is not a GGUF file".into());
        }
        let version = self.u32()?;
        if !matches!(version, 2 | 3) {
            return Err(format!("only versions 2 and 3 of little-endian GGUF are supported, not {version}").into());
        }
        let (tensor_count, key_count) = (self.u64()?, self.u64()?);
        let mut metadata = Map::new();
        for _ in 0..key_count {
            let (key, kind) = (self.string()?, self.u32()?);
            metadata.insert(key, self.value(kind, DEEPEST)?);
        }
        let mut tensors = (0..tensor_count).map(|_| self.entry()).collect::<Result<Vec<_>>>()?;
        let alignment = metadata.get("general.alignment").map_or(Some(32), Value::as_u64);
        let data = alignment.and_then(|alignment| (len - self.left).checked_next_multiple_of(alignment));
        let data = data.ok_or("`general.alignment` is not a positive number")?;
        for (name, entry) in &mut tensors {
            entry.start = entry.start.saturating_add(data);
            let end = entry.start.saturating_add(entry.bytes);
            if end > len {
                return Err(format!("the file is truncated: it has {len} bytes, but `{name}` ends at {end}").into());
            }
        }
        Ok((metadata.into(), tensors.into_iter().collect()))
    }

    fn entry(&mut self) -> Result<(String, Entry)> {
        let (name, rank) = (self.string()?, self.u32()?);
        if !(1..=4).contains(&rank) {
            return Err(format!("`{name}` has {rank} axes").into());
        }
        let mut shape = (0..rank).map(|_| Ok(self.u64()?.try_into()?)).collect::<Result<Vec<usize>>>()?;
        let format = format(self.u32()?).map_err(|error| format!("`{name}` {error}"))?;
        if !shape[0].is_multiple_of(format.block_len()) {
            return Err(format!("`{name}` has rows of {} weights, which {format:?} cannot hold", shape[0]).into());
        }
        let row_bytes = ((shape[0] / format.block_len()) as u64).saturating_mul(format.block_bytes() as u64);
        let bytes = shape[1..].iter().fold(row_bytes, |bytes, &size| bytes.saturating_mul(size as u64));
        shape.reverse();
        Ok((name, Entry { format, shape, start: self.u64()?, bytes }))
    }

    fn value(&mut self, kind: u32, depth: u32) -> Result<Value> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            8 => self.string()?.into(),
            9 => {
                let depth = depth.checked_sub(1).ok_or("the metadata's arrays are nested too deeply")?;
                let (kind, len) = (self.u32()?, self.len()?);
                (0..len).map(|_| self.value(kind, depth)).collect::<Result<_>>()?
            }
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(format!("the metadata has a value of the unknown type {kind}").into()),
        })
    }

    fn string(&mut self) -> Result<String> {
        let mut bytes = vec![0; self.len()?];
        self.fill(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The number of some items, each of which takes a byte or more.
    fn len(&mut self) -> Result<usize> {
        let len = self.u64()?;
        if len <= self.left { Ok(len.try_into()?) } else { Err(TRUNCATED.into()) }
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.left = self.left.checked_sub(bytes.len() as u64).ok_or(TRUNCATED)?;
        Ok(self.reader.read_exact(bytes)?)
    }
}

/// The format with one of ggml's numbers.
fn format(number: u32) -> Result<Format> {
    let name = match number {
        0 => return Ok(Format::F32),
        1 => return Ok(Format::F16),
        2 => return Ok(Format::Q4_0),
        3 => return Ok(Format::Q4_1),
        6 => return Ok(Format::Q5_0),
        7 => return Ok(Format::Q5_1),
        8 => return Ok(Format::Q8_0),
        12 => return Ok(Format::Q4K),
        13 => return Ok(Format::Q5K),
        14 => return Ok(Format::Q6K),
        30 => return Ok(Format::BF16),
        10 => "the format Q2_K".to_owned(),
        11 => "the format Q3_K".to_owned(),
        16..=23 | 29 => "one of the IQ formats".to_owned(),
        _ => format!("the unknown format {number}"),
    };
    Err(format!("has {name}; F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K and Q6_K are supported").into())
}
