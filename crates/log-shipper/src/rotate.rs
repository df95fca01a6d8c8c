//! `rotate`: a new file for an audit log, append-only or not. It deletes nothing.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leash_audit::Log;
use leash_cli::{Context, Error, Result};
use leash_host::set_append_only;
use tempfile::NamedTempFile;

use crate::generations::{self, folder_of};
use crate::host::create::is_flagged;
use crate::host::store::JOURNAL;
use crate::lines::opening;

/// Returns the old file's new name, unless the log has no more than `over` bytes.
pub fn rotate(path: &Path, over: u64) -> Result<Option<PathBuf>> {
    let path = &path.canonicalize().context(format_args!("cannot read {}", path.display()))?;
    if path.metadata()?.len() <= over {
        return Ok(None);
    }
    check_rotatable(path).context(path.display())?;
    let mut log = Log::open(path, crate::TOOL)?;
    let locked = log.lock()?;
    let stamp = Timestamp::now().strftime("%Y%m%dT%H%M%S%6fZ");
    let name = format!("{}-{stamp}", path.file_name().unwrap_or_default().display());
    let kept = path.with_file_name(&name);

    let (old, folder) = (File::open(path)?, File::open(folder_of(path))?);
    unflagged(&folder, || {
        let draft = like(&old, folder_of(path))?;
        let next = draft.as_file().try_clone()?;
        let flagged = is_flagged(&old);
        locked.hand_over(&next, &name, || {
            // A link and a rename, so that the log's path is never empty for a writer to start anew.
            unflagged(&old, || {
                fs::hard_link(path, &kept)?;
                Ok(draft.persist(path).map(drop)?)
            })?;
            if flagged {
                set_append_only(&next, true)?;
            }
            Ok(folder.sync_all()?)
        })
    })
    .context(format_args!("cannot rotate {}", path.display()))
    .hint("run this with sudo, and check the free space")?;
    Ok(Some(kept))
}

fn check_rotatable(path: &Path) -> Result<()> {
    if folder_of(path).join(JOURNAL).exists() {
        return Err(Error::new("it is a received copy")
            .hint("rotate the log on its sender; log-shipper(8) says how to archive a copy"));
    }
    match opening(generations::open(path).hint("run this with sudo")?)? {
        Some(_) => Ok(()),
        None => Err(Error::new("it is not an audit log").hint("use logrotate for plain logs")),
    }
}

/// An empty file with the owner and mode of `model`.
fn like(model: &File, folder: &Path) -> Result<NamedTempFile> {
    let (model, draft) = (model.metadata()?, NamedTempFile::new_in(folder)?);
    fchown(&draft, Some(model.uid()), Some(model.gid()))?;
    draft.as_file().set_permissions(model.permissions())?;
    Ok(draft)
}

/// Lifts the append-only flag for `action`, and puts it back whatever comes of that.
fn unflagged(file: &File, action: impl FnOnce() -> Result<()>) -> Result<()> {
    if !is_flagged(file) {
        return action();
    }
    set_append_only(file, false)?;
    let outcome = action();
    set_append_only(file, true)?;
    outcome
}
