//! TOML values that know their line, so that each mistake in a scene is reported with it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use toml::de::{DeTable, DeValue};

/// A scene file's text.
#[derive(Debug)]
pub(super) struct Document<'a> {
    pub(super) path: &'a Path,
    pub(super) text: &'a str,
}

/// A place in a [`Document`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Place<'a>(&'a Document<'a>, usize);

impl Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let before = self.0.text.bytes().take(self.1);
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        write!(f, "{}:{line}", self.0.path.display())
    }
}

impl<'a> Document<'a> {
    pub(super) fn parse(&'a self) -> Result<DeValue<'a>> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let place = Place(self, error.span().map_or(0, |span| span.start));
            anyhow!("{place}: this is not TOML: {}", error.message())
        })?;
        Ok(DeValue::Table(table.into_inner()))
    }

    /// The folder that its paths are relative to.
    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }
}

/// A value, with the key that it is under.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value<'a> {
    pub(super) key: &'a str,
    pub(super) place: Place<'a>,
    value: &'a DeValue<'a>,
}

impl<'a> Value<'a> {
    /// What [`Document::parse`] gave.
    pub(super) fn root(document: &'a Document<'a>, value: &'a DeValue<'a>) -> Self {
        Self {
            key: "the scene",
            place: Place(document, 0),
            value,
        }
    }

    pub(super) fn error(&self, problem: impl Display) -> Error {
        anyhow!("{}: {} {problem}", self.place, self.key)
    }

    /// Says that it is not what is `wanted`.
    pub(super) fn must_be(&self, wanted: impl Display) -> Error {
        let found = match (self.value, self.number()) {
            (DeValue::String(text), _) => format!("{text:?}"),
            (_, Some(number)) => number,
            (DeValue::Array(items), _) => format!("a list of {}", items.len()),
            (other, _) => format!("a {}", other.type_str()),
        };
        self.error(format_args!("is {found}, but must be {wanted}"))
    }

    pub(super) fn as_text(&self) -> Option<&'a str> {
        self.value.as_str()
    }

    pub(super) fn text(&self) -> Result<&'a str> {
        let text = self
            .as_text()
            .filter(|it| !it.is_empty() && !it.contains('\0'));
        text.ok_or_else(|| self.must_be("some text in quotes"))
    }

    /// A path, from the scene's folder.
    pub(super) fn path(&self) -> Result<PathBuf> {
        Ok(self.place.0.folder().join(self.text()?))
    }

    /// The decimal text of a number, or `true` or `false`.
    pub(super) fn number(&self) -> Option<String> {
        match self.value {
            DeValue::Integer(it) => Some(match i128::from_str_radix(it.as_str(), it.radix()) {
                Ok(number) => number.to_string(),
                Err(_) => it.to_string(),
            }),
            DeValue::Float(it) => Some(it.as_str().to_owned()),
            DeValue::Boolean(it) => Some(it.to_string()),
            _ => None,
        }
    }

    pub(super) fn whole(&self, most: u64) -> Result<u64> {
        let number = self.number().and_then(|text| text.parse().ok());
        let number = number.filter(|&it| it <= most);
        number.ok_or_else(|| self.must_be(format_args!("a whole number from 0 to {most}")))
    }

    /// What it names among `choices`, in any case.
    pub(super) fn choice<T: Copy>(&self, choices: &[(impl AsRef<str>, T)]) -> Result<T> {
        let is_named = |name: &str| {
            self.as_text()
                .is_some_and(|it| it.eq_ignore_ascii_case(name))
        };
        let found = choices.iter().find(|(name, _)| is_named(name.as_ref()));
        found.map(|choice| choice.1).ok_or_else(|| {
            let names: Vec<_> = choices
                .iter()
                .map(|it| format!("{:?}", it.0.as_ref()))
                .collect();
            self.must_be(format_args!("one of {}", names.join(", ")))
        })
    }

    pub(super) fn as_list(&self) -> Option<Vec<Self>> {
        let item = |it: &'a toml::Spanned<DeValue<'a>>| Self {
            key: self.key,
            place: Place(self.place.0, it.span().start),
            value: it.get_ref(),
        };
        Some(self.value.as_array()?.iter().map(item).collect())
    }

    pub(super) fn list(&self) -> Result<Vec<Self>> {
        self.as_list()
            .ok_or_else(|| self.must_be("a list in brackets"))
    }

    /// A table whose keys have not been checked.
    pub(super) fn any_table(&self) -> Result<Table<'a>> {
        let table = self
            .value
            .as_table()
            .ok_or_else(|| self.must_be("a table"))?;
        let entries = table.iter().map(|(key, value)| Self {
            key: key.get_ref(),
            place: Place(self.place.0, key.span().start),
            value: value.get_ref(),
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.place.1);
        Ok(Table {
            whole: *self,
            entries,
        })
    }

    /// A table with no key but those that are `known`.
    pub(super) fn table(&self, known: &[&str]) -> Result<Table<'a>> {
        let table = self.any_table()?;
        table.check_keys(known)?;
        Ok(table)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Table<'a> {
    pub(super) whole: Value<'a>,
    /// In the order of the file.
    pub(super) entries: Vec<Value<'a>>,
}

impl<'a> Table<'a> {
    pub(super) fn check_keys(&self, known: &[&str]) -> Result<()> {
        let Some(stray) = self.entries.iter().find(|it| !known.contains(&it.key)) else {
            return Ok(());
        };
        let lower = stray.key.to_lowercase();
        let distances = known
            .iter()
            .map(|key| (strsim::osa_distance(&key.to_lowercase(), &lower), key));
        let advice = match distances.min() {
            Some((edits, key)) if edits <= key.len().div_ceil(3) => format!("did you mean {key}?"),
            Some(_) => format!("it takes {}", known.join(", ")),
            None => "it takes none".to_owned(),
        };
        let place = stray.place;
        let owner = self.whole.key;
        Err(anyhow!(
            "{place}: {owner} has no key {:?}; {advice}",
            stray.key
        ))
    }

    pub(super) fn get(&self, key: &str) -> Option<Value<'a>> {
        self.entries.iter().find(|it| it.key == key).copied()
    }

    pub(super) fn need(&self, key: &str) -> Result<Value<'a>> {
        self.get(key)
            .ok_or_else(|| self.whole.error(format_args!("needs the key {key}")))
    }

    /// What `read` makes of the value of `key`, if there is one.
    pub(super) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Value<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).as_ref().map(read).transpose()
    }

    /// Each `[[key]]` table.
    pub(super) fn tables(&self, key: &str, known: &[&str]) -> Result<Vec<Self>> {
        let wanted = format!("a list of tables, each headed [[{key}]]");
        let list = self.read(key, |it| it.as_list().ok_or_else(|| it.must_be(wanted)))?;
        list.iter()
            .flatten()
            .map(|item| item.table(known))
            .collect()
    }
}
