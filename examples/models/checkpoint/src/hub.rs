//! Files from the Hugging Face Hub.
//!
//! `hf-hub` finds what other programs have fetched already. It does not download here: its light
//! client ignores the system's certificates, and the other brings in a whole asynchronous runtime.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};

use ureq::tls::{RootCerts, TlsConfig};

use crate::Result;

/// The path of one file, with the `others` in the same folder.
pub(crate) fn fetch(repository: &str, name: &str, others: &[&str]) -> Result<PathBuf> {
    let is_word = |part: &str| part.starts_with(|first: char| first.is_ascii_alphanumeric());
    if repository.split('/').count() > 2 || !repository.split('/').all(is_word) {
        return Err("a repository's name looks like `owner/model`".into());
    }
    let cache = hf_hub::Cache::from_env();
    let cached = |name: &&str| cache.model(repository.to_owned()).get(name);
    if let Some(path) = cached(&name).filter(|_| others.iter().all(|other| cached(other).is_some())) {
        return Ok(path);
    }
    let folder = cache.path().with_file_name("kernova").join(repository);
    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    for name in [name].iter().chain(others) {
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(format!("`{name}` lies outside the repository").into());
        } else if !folder.join(name).is_file() {
            download(&format!("{endpoint}/{repository}/resolve/main/{name}"), &folder, name)?;
        }
    }
    Ok(folder.join(name))
}

fn download(url: &str, folder: &Path, name: &str) -> Result<()> {
    // The default provider takes minutes to compile. Installing fails only if one is installed already.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, which public weights can do without")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let body = ureq::get(url).config().tls_config(tls).build().call()?.into_body();
    let total = body.content_length().map(|bytes| format!(" of {}", bytes.div_ceil(1 << 20))).unwrap_or_default();
    fs::create_dir_all(folder.join(name).parent().unwrap_or(folder))?;
    // A file gets its name only when it is whole.
    let partial = folder.join(format!("{name}.{}.partial", std::process::id()));
    let (mut reader, mut file) = (body.into_reader(), File::create(&partial)?);
    for mebibytes in 1.. {
        if std::io::copy(&mut (&mut reader).take(1 << 20), &mut file)? == 0 {
            break;
        }
        eprint!("\rdownloading {name}: {mebibytes}{total} MiB");
    }
    eprintln!();
    file.flush()?;
    Ok(fs::rename(partial, folder.join(name))?)
}
