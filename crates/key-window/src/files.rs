//! Small files that another process may read at any moment.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use leash_cli::{Context, Result};
use leash_config::check_trusted;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

/// Makes a folder with `mode` unless it exists, and checks that nobody else can change it.
pub fn trusted_folder(path: &Path, mode: u32) -> Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    for folder in missing.into_iter().rev().filter(|folder| !folder.as_os_str().is_empty()) {
        let mode = if folder == path { mode } else { 0o755 };
        // The second step is for a strict umask.
        DirBuilder::new()
            .recursive(true)
            .mode(mode)
            .create(folder)
            .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode)))
            .context(format_args!("cannot create {}", folder.display()))?;
    }
    check_trusted(path)
}

/// Replaces a file all at once.
pub fn replace(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let write = || -> Result<()> {
        let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(content)?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.persist(path)?;
        Ok(())
    };
    write().context(format_args!("cannot write {}", path.display()))
}

/// Removes a file, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.context(format_args!("cannot remove {}", path.display())),
    }
}

/// Reads a trusted JSON file, if it is there.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match leash_config::read_trusted(path) {
        Ok(text) => serde_json::from_str(&text).map(Some).context(path.display()),
        Err(_) if matches!(path.try_exists(), Ok(false)) => Ok(None),
        Err(error) => Err(error),
    }
}
