//! Compiled kernels that outlive the process.

mod entries;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const DEFAULT_MAX_BYTES: u64 = 256 << 20;

/// Ends the name of each file of ours, so that a folder may hold others.
const EXTENSION: &str = "kernova";

/// Starts the name of a file that a writer has not finished.
const PARTIAL: &str = "partial";

/// A folder in which compiled kernels, and the tuner's winners, are kept between runs.
///
/// Any number of processes may share one. A damaged entry, or a folder that cannot be read or
/// written, costs a recompile and gives no error. Entries are machine code that is run, so use only
/// a folder that you trust.
///
/// ```no_run
/// use kernova::{Device, DiskCache, Options};
///
/// let mut options = Options::default();
/// options.disk_cache = Some(DiskCache::new("target/kernels").with_max_bytes(64 << 20));
/// let device = Device::best_with(&options)?;
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskCache {
    folder: PathBuf,
    max_bytes: u64,
}

/// What a [`DiskCache`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiskCacheStats {
    /// The number of compiled kernels and winners.
    pub entries: u64,
    /// Their size on disk.
    pub bytes: u64,
}

struct File {
    path: PathBuf,
    bytes: u64,
    last_used: SystemTime,
}

impl DiskCache {
    /// A cache of up to 256 MiB in a folder, which is made when the first entry is written.
    pub fn new(folder: impl Into<PathBuf>) -> DiskCache {
        DiskCache { folder: folder.into(), max_bytes: DEFAULT_MAX_BYTES }
    }

    /// The cache in `KERNOVA_CACHE`, or else in `kernova` under the platform's cache folder. There
    /// is none if the variable is set but empty.
    pub fn from_env() -> Option<DiskCache> {
        match std::env::var_os("KERNOVA_CACHE") {
            Some(folder) => (!folder.is_empty()).then(|| DiskCache::new(folder)),
            None => platform_folder().map(DiskCache::new),
        }
    }

    /// Sets the size past which the entries that were used longest ago are removed.
    #[must_use]
    pub fn with_max_bytes(self, max_bytes: u64) -> DiskCache {
        DiskCache { max_bytes, ..self }
    }

    /// Where the entries are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Counts the entries. [`Stats::disk_hits`](crate::Stats::disk_hits) says how often they served.
    pub fn stats(&self) -> DiskCacheStats {
        let files = self.files();
        let is_whole =
            |file: &&File| !file.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PARTIAL));
        DiskCacheStats {
            entries: files.iter().filter(is_whole).count() as u64,
            bytes: files.iter().map(|file| file.bytes).sum(),
        }
    }

    /// Removes every entry, and no other file of the folder.
    pub fn clear(&self) -> std::io::Result<()> {
        self.files().iter().try_for_each(|file| match fs::remove_file(&file.path) {
            // Another process got there first.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            result => result,
        })
    }

    /// The entries, and any that a writer has not finished.
    fn files(&self) -> Vec<File> {
        let describe = |entry: fs::DirEntry| {
            let path = Some(entry.path()).filter(|path| path.extension().is_some_and(|found| found == EXTENSION))?;
            let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            Some(File { path, bytes: metadata.len(), last_used: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH) })
        };
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(describe).collect()
    }
}

fn platform_folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = if cfg!(windows) {
        variable("LOCALAPPDATA")
    } else if cfg!(target_vendor = "apple") {
        variable("HOME").map(|home| home.join("Library/Caches"))
    } else {
        variable("XDG_CACHE_HOME").or_else(|| variable("HOME").map(|home| home.join(".cache")))
    };
    base.map(|base| base.join("kernova"))
}
