//! SSH's strings: a length in four bytes, then that many bytes.

pub fn framed(content: &[u8]) -> Vec<u8> {
    [&(content.len() as u32).to_be_bytes(), content].concat()
}
