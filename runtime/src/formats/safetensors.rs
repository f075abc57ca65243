//! Reads and writes safetensors files. The `safetensors` crate checks and writes their headers.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::fs::{self, File};
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::shard_index;
use crate::descriptor::Format;
use crate::device::lock;
use crate::element::{bytes_of, first_invalid};
use crate::tensor::{Sealed, uninit};
use crate::{AsView, Device, Element, Error, Float, NamedTensors, Result, Tensor, TensorSource, TensorVisitor, bf16, f16};

/// A tensor is read in pieces of this many elements, so the host never holds a large one.
const PIECE: usize = 1 << 22;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

const ADD: &str = "SafetensorsWriter::add";

/// An open safetensors file, or the shards of a checkpoint, from which tensors are read one at a time.
#[derive(Debug)]
pub struct SafetensorsReader {
    path: PathBuf,
    shards: Vec<Shard>,
    /// The position of the shard that holds each tensor.
    tensors: BTreeMap<String, usize>,
}

#[derive(Debug)]
struct Shard {
    path: PathBuf,
    file: Mutex<File>,
    header: Metadata,
    data_start: u64,
}

impl SafetensorsReader {
    /// Reads a struct, a list or a map, under the names that [`SafetensorsWriter::add_all`] gives its tensors.
    pub fn load_all<N: NamedTensors>(&self, device: &Device, prefix: &str) -> Result<N> {
        N::build(prefix, &mut Loading(self, device))
    }

    /// Reads the header, and checks it against the file's length.
    ///
    /// A path that ends in `.json` is the index of a sharded checkpoint, such as `model.safetensors.index.json`.
    /// All the shards that it names are then opened, from its folder, and read as one file.
    pub fn open(path: impl AsRef<Path>) -> Result<SafetensorsReader> {
        let path = path.as_ref().to_owned();
        let mut reader = SafetensorsReader { path: path.clone(), shards: Vec::new(), tensors: BTreeMap::new() };
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            let shard = Shard::open(path)?;
            reader.add(shard.header.offset_keys(), shard);
            return Ok(reader);
        }
        for (file, names) in shard_index::read(&path).map_err(|reason| failure(&path, reason))? {
            // Links are not resolved, since in Hugging Face's cache each file leads to another folder.
            let shard = Shard::open(path.with_file_name(&file))
                .map_err(|error| failure(&path, format!("its shard `{file}` cannot be opened: {error}")))?;
            if let Some(name) = names.iter().find(|name| shard.header.info(name).is_none()) {
                return Err(failure(&path, format!("it puts `{name}` in `{file}`, which has no such tensor")));
            }
            reader.add(names, shard);
        }
        Ok(reader)
    }

    fn add(&mut self, names: Vec<String>, shard: Shard) {
        self.tensors.extend(names.into_iter().map(|name| (name, self.shards.len())));
        self.shards.push(shard);
    }

    /// The names of the tensors, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The shape of a tensor, if the file has it.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.find(name).map(|(_, info)| &info.shape[..])
    }

    /// One of the strings in the header's `__metadata__`. Among shards, the first that has the key gives it.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.shards.iter().find_map(|shard| shard.header.metadata().as_ref()?.get(key)).map(String::as_str)
    }

    /// Reads a tensor whose elements in the file are `T`s.
    pub fn load<T: Element>(&self, device: &Device, name: &str) -> Result<Tensor<T>> {
        let ((shard, info), wanted) = (self.info(name)?, dtype::<T>("SafetensorsReader::load")?);
        if info.dtype != wanted {
            let is_float = |dtype| matches!(dtype, Dtype::F16 | Dtype::BF16 | Dtype::F32 | Dtype::F64);
            let advice = if is_float(info.dtype) && is_float(wanted) { "; `load_float` converts it" } else { "" };
            return Err(failure(&self.path, format!("`{name}` holds {}, not {wanted}{advice}", info.dtype)));
        }
        shard.read(device, name, info, |bytes| bytes)
    }

    /// Reads a tensor of `F16`, `BF16`, `F32` or `F64`, and rounds its elements to `T`.
    ///
    /// ```no_run
    /// use kernova::{Device, SafetensorsReader, f16};
    ///
    /// let reader = SafetensorsReader::open("model.safetensors")?;
    /// let weight = reader.load_float::<f16>(&Device::best()?, "linear.weight")?;
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn load_float<T: Float>(&self, device: &Device, name: &str) -> Result<Tensor<T>> {
        fn convert<T: Float, const BYTES: usize>(bytes: &[u8], widen: impl Fn([u8; BYTES]) -> f64) -> Vec<u8> {
            let values: Vec<T> = bytes.as_chunks().0.iter().map(|&bytes| T::from_f64(widen(bytes))).collect();
            bytes_of(&values).into_owned()
        }
        let (shard, info) = self.info(name)?;
        let converted: fn(Vec<u8>) -> Vec<u8> = match info.dtype {
            same if Ok(same) == dtype::<T>("") => |bytes| bytes,
            Dtype::F16 => |bytes| convert::<T, 2>(&bytes, |bytes| f16::from_le_bytes(bytes).into()),
            Dtype::BF16 => |bytes| convert::<T, 2>(&bytes, |bytes| bf16::from_le_bytes(bytes).into()),
            Dtype::F32 => |bytes| convert::<T, 4>(&bytes, |bytes| f32::from_le_bytes(bytes).into()),
            Dtype::F64 => |bytes| convert::<T, 8>(&bytes, f64::from_le_bytes),
            other => return Err(failure(&self.path, format!("`{name}` holds {other}, not F16, BF16, F32 or F64"))),
        };
        shard.read(device, name, info, converted)
    }

    fn find(&self, name: &str) -> Option<(&Shard, &TensorInfo)> {
        let shard = &self.shards[*self.tensors.get(name)?];
        Some((shard, shard.header.info(name)?))
    }

    fn info(&self, name: &str) -> Result<(&Shard, &TensorInfo)> {
        self.find(name).ok_or_else(|| {
            // Checkpoints of one model often differ by a prefix.
            let like = self.names().find(|other| other.ends_with(name) || name.ends_with(other));
            let hint = like.map(|other| format!(", but there is `{other}`")).unwrap_or_default();
            failure(&self.path, format!("there is no tensor `{name}` among its {}{hint}", self.tensors.len()))
        })
    }
}

impl Shard {
    fn open(path: PathBuf) -> Result<Shard> {
        let file = File::open(&path).map_err(|error| failure(&path, error))?;
        let (header, data_start) = read_header(&file).map_err(|reason| failure(&path, reason))?;
        Ok(Shard { path, file: Mutex::new(file), header, data_start })
    }

    /// `convert` turns the bytes of some elements in the file into those of as many `T`s.
    fn read<T: Element>(
        &self,
        device: &Device,
        name: &str,
        info: &TensorInfo,
        convert: fn(Vec<u8>) -> Vec<u8>,
    ) -> Result<Tensor<T>> {
        let tensor = uninit::<T>(device, &info.shape)?;
        let mut file = lock(&self.file);
        let unreadable = |error| failure(&self.path, format!("it can no longer be read: {error}"));
        file.seek(SeekFrom::Start(self.data_start + info.data_offsets.0 as u64)).map_err(unreadable)?;
        for start in (0..tensor.len()).step_by(PIECE) {
            let piece = tensor.kernova_region().slice::<T>(start..start + PIECE.min(tensor.len() - start));
            let mut bytes = vec![0; piece.len * (info.dtype.bitsize() / 8)];
            file.read_exact(&mut bytes).map_err(unreadable)?;
            let bytes = convert(bytes);
            if let Some(index) = first_invalid::<T>(&bytes) {
                let (position, element) = (start + index, std::any::type_name::<T>());
                return Err(failure(&self.path, format!("element {position} of `{name}` is not a valid `{element}`")));
            }
            // SAFETY: nobody else has the tensor yet, and the bytes are those of the piece's elements.
            unsafe { device.queue.upload(&bytes, piece.span)? };
        }
        Ok(tensor)
    }
}

/// The header, and where the data starts.
fn read_header(mut file: &File) -> Result<(Metadata, u64), String> {
    let file_bytes = file.metadata().map_err(|error| error.to_string())?.len();
    let mut prefix = [0; 8];
    file.read_exact(&mut prefix).map_err(|error| match error.kind() {
        std::io::ErrorKind::UnexpectedEof => format!("it has only {file_bytes} bytes, too few for a safetensors file"),
        _ => error.to_string(),
    })?;
    let header_bytes = u64::from_le_bytes(prefix);
    if header_bytes > MAX_HEADER_BYTES {
        let likeness = match &prefix {
            b"version " => ", but looks like a Git LFS pointer; run `git lfs pull`",
            [b'P', b'K', ..] | [0x80, ..] => ", but looks like a PyTorch checkpoint or an archive",
            [b'G', b'G', b'U', b'F', ..] => ", but a GGUF file",
            [b'{', ..] => ", but looks like JSON; the name of an index of shards must end in `.json`",
            _ => ": it does not start with the length of a header",
        };
        return Err(format!("it is not a safetensors file{likeness}"));
    }
    let data_start = 8 + header_bytes;
    if data_start > file_bytes {
        return Err(format!("it is cut short: it has {file_bytes} bytes, and its header alone takes {data_start}"));
    }
    let header: Metadata = serde_json::from_reader(BufReader::new(file.take(header_bytes)))
        .map_err(|error| format!("its header is damaged: {error}"))?;
    match data_start.saturating_add(header.data_len() as u64) {
        whole if whole > file_bytes => Err(format!("it is cut short: it has {file_bytes} of its {whole} bytes")),
        whole if whole < file_bytes => Err(format!("it has {file_bytes} bytes, but its header accounts for {whole}")),
        _ => Ok((header, data_start)),
    }
}

/// Gathers tensors on the host, and saves them as a safetensors file.
///
/// ```no_run
/// use kernova::{Device, SafetensorsWriter, Tensor};
///
/// let mut writer = SafetensorsWriter::new();
/// writer.add("linear.bias", &Tensor::<f32>::zeros(&Device::cpu(), [10])?)?;
/// writer.save("model.safetensors")?;
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Default)]
pub struct SafetensorsWriter {
    tensors: BTreeMap<String, Copied>,
    metadata: HashMap<String, String>,
}

struct Copied {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// A file, and the device that its tensors go to.
struct Loading<'a>(&'a SafetensorsReader, &'a Device);

impl TensorSource for Loading<'_> {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.names()
    }

    fn tensor<T: Element>(&mut self, name: &str) -> Result<Tensor<T>> {
        self.0.load(self.1, name)
    }
}

impl TensorVisitor for SafetensorsWriter {
    fn tensor<T: Element>(&mut self, name: &str, tensor: &Tensor<T>) -> Result<()> {
        self.add(name, tensor)
    }
}

impl SafetensorsWriter {
    /// Copies each tensor of a struct, a list or a map to the host, under a name such as `prefix.0.weight`. The prefix may be empty.
    pub fn add_all(&mut self, prefix: &str, tensors: &impl NamedTensors) -> Result<()> {
        tensors.visit(prefix, self)
    }

    /// A writer with no tensors.
    pub fn new() -> SafetensorsWriter {
        SafetensorsWriter::default()
    }

    /// Waits for a tensor of numbers, and copies it to the host under a new name.
    pub fn add<T: Element>(&mut self, name: impl Into<String>, tensor: &(impl AsView<T> + ?Sized)) -> Result<()> {
        let tensor = &tensor.as_view();
        let (name, dtype) = self.admit::<T>(name.into())?;
        tensor.device().may_block(ADD)?;
        self.keep(name, dtype, tensor.shape(), &tensor.to_vec()?);
        Ok(())
    }

    /// Like [`add`](Self::add), without blocking.
    pub async fn add_async<T: Element>(
        &mut self,
        name: impl Into<String>,
        tensor: &(impl AsView<T> + ?Sized),
    ) -> Result<()> {
        let tensor = &tensor.as_view();
        let (name, dtype) = self.admit::<T>(name.into())?;
        let elements = tensor.to_vec_async().await?;
        self.keep(name, dtype, tensor.shape(), &elements);
        Ok(())
    }

    fn admit<T: Element>(&self, name: String) -> Result<(String, Dtype)> {
        let dtype = dtype::<T>(ADD)?;
        if name == "__metadata__" || self.tensors.contains_key(&name) {
            return Err(Error::invalid_argument(ADD, format!("the name `{name}` is taken")));
        }
        Ok((name, dtype))
    }

    fn keep<T: Element>(&mut self, name: String, dtype: Dtype, shape: &[usize], elements: &[T]) {
        self.tensors.insert(name, Copied { dtype, shape: shape.to_vec(), bytes: bytes_of(elements).into_owned() });
    }

    /// Sets a string in the header's `__metadata__`.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// Writes the file. It appears by a rename once it is on the disk, so a failure or a crash leaves
    /// an older file whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        static SAVES: AtomicU64 = AtomicU64::new(0);
        let path = path.as_ref();
        // Asking for the id of a page's process panics.
        if cfg!(target_family = "wasm") {
            return Err(failure(path, "it cannot be written: a browser has no files"));
        }
        let save = SAVES.fetch_add(1, Ordering::Relaxed);
        let partial = path.with_extension(format!("partial-{}-{save}", std::process::id()));
        self.save_through(&partial, path).map_err(|error| {
            let _ = fs::remove_file(&partial);
            failure(path, format!("it cannot be written: {error}"))
        })
    }

    fn save_through(&self, partial: &Path, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
        // The crate puts a file that only its owner can read in the place of this one, and does not sync it.
        let usual = File::create(partial)?.metadata()?;
        let metadata = Some(self.metadata.clone()).filter(|metadata| !metadata.is_empty());
        safetensors::serialize_to_file(&self.tensors, metadata, partial)?;
        File::options().write(true).open(partial)?.sync_all()?;
        fs::set_permissions(partial, fs::metadata(path).unwrap_or(usual).permissions())?;
        Ok(fs::rename(partial, path)?)
    }
}

impl fmt::Debug for SafetensorsWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SafetensorsWriter").field("tensors", &self.tensors.keys()).finish_non_exhaustive()
    }
}

impl safetensors::View for &Copied {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}

fn dtype<T: Element>(operation: &'static str) -> Result<Dtype> {
    let Some(format) = T::SCALAR_FORMAT else {
        let reason = format!("safetensors holds only numbers, not `{}`", std::any::type_name::<T>());
        return Err(Error::invalid_argument(operation, reason));
    };
    Ok(match format {
        Format::Bool => Dtype::BOOL,
        Format::U8 => Dtype::U8,
        Format::I8 => Dtype::I8,
        Format::U16 => Dtype::U16,
        Format::I16 => Dtype::I16,
        Format::I32 => Dtype::I32,
        Format::U32 => Dtype::U32,
        Format::I64 => Dtype::I64,
        Format::U64 => Dtype::U64,
        Format::F16 => Dtype::F16,
        Format::BF16 => Dtype::BF16,
        Format::F32 => Dtype::F32,
        Format::F64 => Dtype::F64,
    })
}

fn failure(path: &Path, reason: impl fmt::Display) -> Error {
    Error::File { path: path.to_owned(), reason: reason.to_string() }
}
