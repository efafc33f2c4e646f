//! What a viewer shows for one slice.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::ops::Range;

use simpler_abi::Nanos;

/// A slice's name and arguments. One label is reused for all slices, to spare allocations.
#[derive(Default)]
pub(crate) struct Label {
    pub(super) category: &'static str,
    pub(super) colour: Option<&'static str>,
    pub(super) args: Vec<(Cow<'static, str>, Value)>,
    name: Range<usize>,
    /// The name and every textual value.
    text: String,
}

pub(super) enum Value {
    Flag(bool),
    Number(u64),
    Signed(i64),
    /// Shown in microseconds.
    Time(Nanos),
    Text(Range<usize>),
}

impl Label {
    pub(crate) fn title(&mut self, category: &'static str, name: impl Display) {
        self.category = category;
        self.name = self.store(name);
    }

    /// Sets one of Chrome's named colours. Perfetto colours by name instead.
    pub(crate) fn colour(&mut self, colour: &'static str) {
        self.colour = Some(colour);
    }

    pub(crate) fn flag(&mut self, key: &'static str, value: bool) {
        self.args.push((key.into(), Value::Flag(value)));
    }

    pub(crate) fn number(&mut self, key: impl Into<Cow<'static, str>>, value: impl Into<u64>) {
        self.args.push((key.into(), Value::Number(value.into())));
    }

    pub(crate) fn signed(&mut self, key: impl Into<Cow<'static, str>>, value: i64) {
        self.args.push((key.into(), Value::Signed(value)));
    }

    pub(crate) fn time(&mut self, key: &'static str, value: Nanos) {
        self.args.push((key.into(), Value::Time(value)));
    }

    pub(crate) fn text(&mut self, key: impl Into<Cow<'static, str>>, value: impl Display) {
        let stored = self.store(value);
        self.args.push((key.into(), Value::Text(stored)));
    }

    pub(super) fn name(&self) -> &str {
        self.stored(&self.name)
    }

    pub(super) fn stored(&self, range: &Range<usize>) -> &str {
        &self.text[range.clone()]
    }

    pub(super) fn clear(&mut self) {
        self.category = "";
        self.colour = None;
        self.name = 0..0;
        self.args.clear();
        self.text.clear();
    }

    fn store(&mut self, value: impl Display) -> Range<usize> {
        let start = self.text.len();
        write!(self.text, "{value}").expect("writing to a String cannot fail");
        start..self.text.len()
    }
}
