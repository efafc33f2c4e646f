//! Names a file of a format that no reader here takes, from its first bytes.

/// What a user must do with such a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Compressed,
    /// It may hold tensors.
    Archive,
    /// Another program's format for tensors.
    Tensors,
    Pickle,
    Utf32,
    LfsPointer,
    DamagedNpy,
}

/// A format that was recognised.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Foreign {
    /// What follows "it is".
    pub(crate) what: &'static str,
    pub(crate) family: Family,
}

pub(crate) const GZIP: &[u8] = b"\x1f\x8b";
const PICKLE: &str = "a Python pickle or torch.save file";
const ZIP: &str = "an .npz or other zip archive";

#[rustfmt::skip]
const TABLE: [(&[u8], &str, Family); 17] = [
    (GZIP, "a gzip file", Family::Compressed),
    (b"\x28\xb5\x2f\xfd", "a zstd file", Family::Compressed),
    (b"\xfd7zXZ", "an xz file", Family::Compressed),
    (b"BZh", "a bzip2 file", Family::Compressed),
    (b"7z\xbc\xaf", "a 7z archive", Family::Archive),
    (b"PK\x03\x04", ZIP, Family::Archive),
    (b"PK\x05\x06", ZIP, Family::Archive),
    (b"\x89HDF", "an HDF5 file", Family::Tensors),
    (b"GGUF", "a GGUF file", Family::Tensors),
    (b"\x80\x02", PICKLE, Family::Pickle),
    (b"\x80\x03", PICKLE, Family::Pickle),
    (b"\x80\x04", PICKLE, Family::Pickle),
    (b"\x80\x05", PICKLE, Family::Pickle),
    (b"\xff\xfe\0\0", "text in UTF-32", Family::Utf32),
    (b"\0\0\xfe\xff", "text in UTF-32", Family::Utf32),
    (b"version https://git-lfs", "a Git LFS pointer, not the data", Family::LfsPointer),
    (b"\xef\xbf\xbdNUMPY", "an .npy file that was damaged by being treated as text", Family::DamagedNpy),
];

pub(crate) fn identify(head: &[u8]) -> Option<Foreign> {
    let &(_, what, family) = TABLE.iter().find(|row| head.starts_with(row.0))?;
    Some(Foreign { what, family })
}
