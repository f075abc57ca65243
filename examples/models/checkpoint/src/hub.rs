//! Files from the Hugging Face Hub.
//!
//! `hf-hub` finds what other programs have fetched already. It does not download here: its light
//! client ignores the system's certificates, and the other brings in a whole asynchronous runtime.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use ureq::tls::{RootCerts, TlsConfig};

use crate::Result;

pub(crate) fn fetch(repository: &str, name: &str) -> Result<PathBuf> {
    let is_word = |part: &str| part.starts_with(|first: char| first.is_ascii_alphanumeric());
    if repository.split('/').count() > 2 || !repository.split('/').all(is_word) {
        return Err("a repository's name looks like `owner/model`".into());
    }
    let cache = hf_hub::Cache::from_env();
    if let Some(path) = cache.model(repository.to_owned()).get(name) {
        return Ok(path);
    }
    let folder = cache.path().with_file_name("kernova").join(repository);
    if !folder.join(name).is_file() {
        let endpoint = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
        download(&format!("{endpoint}/{repository}/resolve/main/{name}"), &folder, name)?;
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
    fs::create_dir_all(folder)?;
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
