//! `name_map.json`: the names of a callable's kernels.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::atomic::{self, WriteError};
use crate::{ReadError, parse};

/// The level of a map whose keys are function ids on one chip.
const CHIP_LEVEL: u64 = 2;

/// The names in one callable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NameMap {
    /// The orchestration function's name.
    pub orchestrator: Option<String>,
    /// Kernel names by function id.
    pub functions: BTreeMap<u32, String>,
}

#[derive(Serialize, Deserialize)]
struct Document {
    level: Option<u64>,
    orchestrator_name: Option<String>,
    /// A name that is null or empty is no name.
    callable_id_to_name: Option<BTreeMap<u32, Option<String>>>,
    /// Without that key, the object itself is the map.
    #[serde(flatten)]
    flat: BTreeMap<String, Value>,
}

impl NameMap {
    /// A map of `(function id, name)` pairs.
    pub fn new(
        orchestrator: Option<&str>,
        functions: impl IntoIterator<Item = (u32, impl Into<String>)>,
    ) -> Self {
        let functions = functions.into_iter().map(|(id, name)| (id, name.into()));
        Self {
            orchestrator: orchestrator.map(str::to_owned),
            functions: functions.collect(),
        }
    }

    /// Reads a chip's name map, or a flat `{"id": "name"}` object.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::from_document(parse::file(path)?).map_err(|problem| ReadError::invalid(path, problem))
    }

    fn from_document(document: Document) -> Result<Self, String> {
        if let Some(level) = document.level.filter(|&level| level != CHIP_LEVEL) {
            return Err(format!(
                "its level is {level}, and only a map of level {CHIP_LEVEL} names kernels"
            ));
        }
        let entry = |(key, name): (String, Value)| {
            let id = key.trim().parse();
            let id = id.map_err(|_| format!("the key {key:?} is not a function id"))?;
            let name = serde_json::from_value(name);
            Ok((
                id,
                name.map_err(|_| format!("the value of {key:?} is not a string"))?,
            ))
        };
        let names = match document.callable_id_to_name {
            Some(names) => names,
            None => (document.flat.into_iter().map(entry)).collect::<Result<_, String>>()?,
        };
        let given = |name: Option<String>| name.filter(|it| !it.is_empty());
        let functions = (names.into_iter()).filter_map(|(id, name)| Some((id, given(name)?)));
        Ok(Self {
            orchestrator: given(document.orchestrator_name),
            functions: functions.collect(),
        })
    }

    /// Writes the map to `path`, atomically.
    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        let names = (self.functions.iter()).map(|(&id, name)| (id, Some(name.clone())));
        let document = Document {
            level: Some(CHIP_LEVEL),
            orchestrator_name: self.orchestrator.clone(),
            callable_id_to_name: Some(names.collect()),
            flat: BTreeMap::new(),
        };
        atomic::write(path, |out| {
            Ok(serde_json::to_writer_pretty(out, &document)?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trials::{read_bytes, written};

    fn read(text: &str) -> Result<NameMap, ReadError> {
        read_bytes(text.as_bytes(), NameMap::read)
    }

    #[test]
    fn a_map_is_written_with_string_keys_and_read_back() {
        let map = NameMap::new(Some("Mlp"), [(0, "gemm"), (3, "\"gélu\"")]);
        let text = written(|path| map.write(path));
        let expected = serde_json::json!({
            "level": 2,
            "orchestrator_name": "Mlp",
            "callable_id_to_name": {"0": "gemm", "3": "\"gélu\""},
        });
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), expected);
        assert_eq!(read(&text).unwrap(), map);
    }

    #[test]
    fn a_flat_map_is_read() {
        let map = read(r#"{"7": "add", "8": null}"#).unwrap();
        assert_eq!(map, NameMap::new(None, [(7, "add")]));
    }

    #[test]
    fn other_objects_are_not_taken_for_names() {
        for (text, expected) in [
            (r#"{"level": 3, "callable_id_to_name": {}}"#, "level is 3"),
            (r#"{"tasks": []}"#, "\"tasks\" is not a function id"),
            (r#"{"1": 2}"#, "\"1\" is not a string"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
