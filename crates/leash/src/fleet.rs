//! What every command works with: the inventory, the packages, and the way to each machine.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leash_cli::{Context, Error, Result, print_error};
use leash_config::files::create_folder;
use leash_protocol::Name;

use crate::cli::TOOL;
use crate::inventory::{Entry, Inventory, name_of};
use crate::laptop::Laptop;
use crate::log_host::LogHost;
use crate::machine::Logins;
use crate::packages::Packages;
use crate::switch::Switch;

const DEFAULT_PACKAGES: &str = "target/debian";
const INVENTORY: &str = "leash.toml";

pub struct Fleet {
    pub inventory: Inventory,
    pub packages: Packages,
    pub logins: Arc<Logins>,
    pub switch: Switch,
    /// Holds the inventory and the token.
    pub folder: PathBuf,
    pub dry_run: bool,
    _lock: Option<File>,
}

impl Fleet {
    /// Only `init` names a `laptop`, and may start without an inventory.
    pub fn open(laptop: Option<&str>, packages: Option<&Path>, dry_run: bool) -> Result<Self> {
        let folder = leash_config::owner_folder()?;
        let path = folder.join(INVENTORY);
        if laptop.is_none() && !path.exists() {
            return Err(Error::new(format!("there is no {}", path.display()))
                .hint("start with `leash init LAPTOP`"));
        }
        let _lock = (!dry_run).then(|| lock(&folder)).transpose()?;
        let mut inventory =
            if path.exists() { Inventory::load(&path)? } else { Inventory::default() };
        if let Some(laptop) = laptop.filter(|laptop| *laptop != inventory.laptop) {
            name_of(laptop)?;
            if !inventory.servers.is_empty() {
                return Err(Error::new(format!("the operator's keys are on {}", inventory.laptop))
                    .hint(format_args!(
                        "if that is the same machine, correct `laptop` in {}; otherwise `leash remove` its servers first",
                        path.display()
                    )));
            }
            inventory.laptop = laptop.into();
        }
        let default = Some(Path::new(DEFAULT_PACKAGES));
        let default = default.filter(|it| inventory.packages.is_none() && it.is_dir());
        if let Some(given) = packages.or(default) {
            std::fs::read_dir(given)
                .context(given.display())
                .hint("`make deb` builds the packages")?;
            inventory.packages = Some(std::path::absolute(given)?);
        }
        let logins = Arc::new(Logins::new(dry_run));
        Ok(Self {
            packages: Packages::in_folder(inventory.packages.clone()),
            switch: Switch::new(&folder, logins.clone(), dry_run),
            logins,
            inventory,
            folder,
            dry_run,
            _lock,
        })
    }

    pub fn save(&self) -> Result<()> {
        if self.dry_run { Ok(()) } else { self.inventory.save(&self.folder.join(INVENTORY)) }
    }

    pub fn record<'a>(
        &mut self,
        all: impl IntoIterator<Item = (&'a Name, &'a Entry)>,
    ) -> Result<()> {
        all.into_iter().for_each(|(name, entry)| self.inventory.set(name, entry));
        self.save()
    }

    pub fn laptop(&self) -> Result<Laptop> {
        let ssh = &self.inventory.laptop;
        self.logins.open_laptop(ssh).and_then(Laptop::new).context(ssh)
    }

    pub fn log_host(&self) -> Result<Option<LogHost>> {
        let open = |ssh: &String| LogHost::open(&self.logins, ssh).context(ssh);
        self.inventory.logs.as_ref().map(open).transpose()
    }
}

/// Two runs at once would each write the laptop's files without the other's servers.
fn lock(folder: &Path) -> Result<File> {
    create_folder(folder, 0o700)?;
    let path = folder.join("leash.lock");
    let file = File::create(&path).context(path.display())?;
    if file.try_lock().is_err() {
        print_error(format_args!("{TOOL}: waiting for another {TOOL} to finish"));
        file.lock()?;
    }
    Ok(file)
}
