//! Tells a file's format from its first bytes, and names the files that get mistaken for tensors.

use super::error::Cause;
use super::{Format, npy};

const SAVE: &str = "save the tensor with numpy.save or safetensors.torch.save_file";
const PICKLE: &str = "load it in Python, then use numpy.save or safetensors.torch.save_file";
const DECOMPRESS: &str = "decompress it first";

/// How a file starts, what that makes it, and what to do with it.
const SIGNATURES: [(&[u8], &str, &str); 8] = [
    (b"\x1f\x8b", "a gzip file", DECOMPRESS),
    (b"\x28\xb5\x2f\xfd", "a zstd file", DECOMPRESS),
    (b"\xfd7zXZ", "an xz file", DECOMPRESS),
    (b"BZh", "a bzip2 file", DECOMPRESS),
    (b"\x89HDF", "an HDF5 file", SAVE),
    (b"GGUF", "a GGUF file", SAVE),
    (
        b"version https://git-lfs",
        "a Git LFS pointer, not the data",
        "run `git lfs pull`",
    ),
    (
        b"\xef\xbf\xbdNUMPY",
        "an .npy file that was damaged by being treated as text",
        "copy it again as binary",
    ),
];

pub(super) fn format(head: &[u8]) -> Result<Format, Cause> {
    match head {
        [] => Err(Cause::Foreign {
            found: "empty",
            advice: SAVE,
        }),
        _ if head.iter().zip(npy::MAGIC).all(|(a, b)| a == b) => Ok(Format::Npy),
        // A little-endian header length below 4 GiB, then JSON.
        [_, _, _, _, 0, 0, 0, 0, json @ ..] if json.trim_ascii_start().starts_with(b"{") => {
            Ok(Format::Safetensors)
        }
        _ => {
            let (found, advice) = identify(head);
            Err(Cause::Foreign { found, advice })
        }
    }
}

/// What a file is, if it is of another format that keeps tensors.
pub(super) fn other_container(head: &[u8]) -> Option<&'static str> {
    let is_container = matches!(head, [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..])
        || head.starts_with(b"\x89HDF")
        || head.starts_with(b"GGUF");
    is_container.then(|| identify(head).0)
}

fn identify(head: &[u8]) -> (&'static str, &'static str) {
    if let Some(&(_, found, advice)) = SIGNATURES.iter().find(|row| head.starts_with(row.0)) {
        return (found, advice);
    }
    let mentions = |word: &[u8]| head.windows(word.len()).any(|window| window == word);
    let is_textual = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    match head {
        [b'P', b'K', 3, 4, ..] if mentions(b"data.pkl") => ("a torch.save file", PICKLE),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => (
            "an .npz or other zip archive",
            "unzip it and name one of the .npy files inside",
        ),
        [0x80, 2..=5, ..] => ("a Python pickle or torch.save file", PICKLE),
        _ if head.iter().all(is_textual) || head.starts_with(b"\xff\xfe") => ("text", SAVE),
        _ => ("neither an .npy nor a .safetensors file", SAVE),
    }
}
