//! Protobuf's wire format, as far as a trace needs it.

/// A message under construction. Fields are appended by number.
#[derive(Default)]
pub(super) struct Message(pub(super) Vec<u8>);

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const DELIMITED: u32 = 2;

impl Message {
    #[inline]
    pub(super) fn int(&mut self, field: u32, value: impl Into<u64>) -> &mut Self {
        self.tag(field, VARINT).varint(value.into())
    }

    #[inline]
    pub(super) fn fixed(&mut self, field: u32, value: u64) -> &mut Self {
        self.tag(field, FIXED64).0.extend(value.to_le_bytes());
        self
    }

    pub(super) fn bytes(&mut self, field: u32, value: impl AsRef<[u8]>) -> &mut Self {
        let value = value.as_ref();
        self.tag(field, DELIMITED).varint(value.len() as u64);
        self.0.extend_from_slice(value);
        self
    }

    /// Appends the message that `fill` builds.
    pub(super) fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self)) -> &mut Self {
        // Most lengths take one byte. A longer one is appended and rotated into place.
        self.tag(field, DELIMITED).0.push(0);
        let start = self.0.len();
        fill(self);
        let end = self.0.len();
        let length = (end - start) as u64;
        if length < 0x80 {
            self.0[start - 1] = length as u8;
        } else {
            self.0[start - 1] = length as u8 | 0x80;
            let added = self.varint(length >> 7).0.len() - end;
            self.0[start..].rotate_right(added);
        }
        self
    }

    #[inline]
    fn tag(&mut self, field: u32, kind: u32) -> &mut Self {
        self.varint(u64::from(field << 3 | kind))
    }

    #[inline]
    fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }
}
