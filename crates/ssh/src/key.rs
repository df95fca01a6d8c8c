use std::fmt;
use std::path::Path;

use base64ct::{Base64, Base64Unpadded, Encoding};
use leash_cli::{Error, Result};
use sha2::{Digest, Sha256};

use crate::authorized_keys::Entry;

/// A public key in SSH's wire format. Equal keys are equal whatever their comments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PublicKey {
    algorithm: String,
    blob: Vec<u8>,
}

impl PublicKey {
    /// From the base64 field of a key's line.
    pub fn from_base64(text: &[u8]) -> Option<Self> {
        let blob = Base64::decode_vec(str::from_utf8(text).ok()?).ok()?;
        let (length, rest) = blob.split_first_chunk()?;
        let (algorithm, material) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        let algorithm = str::from_utf8(algorithm).ok()?.to_owned();
        let plausible =
            algorithm.contains('-') && algorithm.bytes().all(|byte| byte.is_ascii_graphic());
        (plausible && !material.is_empty()).then_some(Self { algorithm, blob })
    }

    /// Reads a `.pub` file, and returns the key and its comment.
    pub fn read(path: &Path) -> Result<(Self, String)> {
        let text = leash_config::read_text(path)?;
        let refuse = |what, hint| Err(Error::new(format!("{} {what}", path.display())).hint(hint));
        if text.contains("PRIVATE KEY") {
            return refuse("is a private key", "give the .pub file beside it");
        }
        let mut entries = text.lines().filter_map(|line| Entry::parse(line.as_bytes()));
        match (entries.next(), entries.next()) {
            (Some(entry), None) => {
                Ok((entry.key, String::from_utf8_lossy(entry.comment).into_owned()))
            }
            (Some(_), Some(_)) => {
                refuse("holds more than one key", "put each key in a file of its own")
            }
            (None, _) => refuse(
                "holds no OpenSSH public key",
                "it needs one line like `ssh-ed25519 AAAA…`; `ssh-keygen -i -f FILE` converts PuTTY's format",
            ),
        }
    }

    pub fn algorithm(&self) -> &str {
        &self.algorithm
    }

    pub fn blob(&self) -> &[u8] {
        &self.blob
    }

    /// As `ssh-keygen -l` and sshd's log print it.
    pub fn fingerprint(&self) -> String {
        format!("SHA256:{}", Base64Unpadded::encode_string(&Sha256::digest(&self.blob)))
    }
}

/// `ALGORITHM BASE64`, as in a `.pub` file.
impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.algorithm, Base64::encode_string(&self.blob))
    }
}
