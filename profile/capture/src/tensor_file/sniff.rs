//! Tells a file's format from its first bytes, and names the files that get mistaken for tensors.

use super::error::Cause;
use super::{Format, npy};
use crate::magic::{self, Family};

const SAVE: &str = "save the tensor with numpy.save or safetensors.torch.save_file";
const PICKLE: &str = "load it in Python, then use numpy.save or safetensors.torch.save_file";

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
    let family = magic::identify(head)?.family;
    matches!(family, Family::Archive | Family::Tensors | Family::Pickle).then(|| identify(head).0)
}

/// What a file is, and what to do with it.
fn identify(head: &[u8]) -> (&'static str, &'static str) {
    let Some(found) = magic::identify(head) else {
        let is_textual = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
        return match head.iter().all(is_textual) || head.starts_with(b"\xff\xfe") {
            true => ("text", SAVE),
            false => ("neither an .npy nor a .safetensors file", SAVE),
        };
    };
    let advice = match found.family {
        Family::Archive if memchr::memmem::find(head, b"data.pkl").is_some() => {
            return ("a torch.save file", PICKLE);
        }
        Family::Archive => "unzip it and name one of the .npy files inside",
        Family::Compressed => "decompress it first",
        Family::Pickle => PICKLE,
        Family::Tensors | Family::Utf32 => SAVE,
        Family::LfsPointer => "run `git lfs pull`",
        Family::DamagedNpy => "copy it again as binary",
    };
    (found.what, advice)
}
