//! Reads `pmu.csv`, also as a spreadsheet saves it: columns go by name, in any order.

use std::path::Path;

use simpler_abi::{CoreKind, TaskId};

use super::{EVENT_TYPE, LEADING, MAX_COUNTERS, Row};
use crate::input::{self, ReadError};

/// What a file's rows have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// The counters' names, in the order of [`Row::counters`].
    pub columns: Vec<String>,
    /// The group that was counted; `None` if there are no rows.
    pub event_type: Option<u8>,
}

/// Hands each row of the file at `path` to `take`.
pub fn read(path: &Path, mut take: impl FnMut(Row)) -> Result<Header, ReadError> {
    let mut places = None::<Places>;
    let mut event_type = None;
    input::each_line(path, |line| {
        let Some(places) = &places else {
            places = Some(Places::of(line)?);
            return Ok(());
        };
        let cells: Vec<_> = cells(line, places.separator).collect();
        if cells.iter().any(|cell| !cell.is_empty()) {
            let (row, group) = places.row(&cells)?;
            let first = *event_type.get_or_insert(group);
            if group != first {
                return Err(format!(
                    "its event type is {group}, and earlier rows have {first}"
                ));
            }
            take(row);
        }
        Ok(())
    })?;
    let places = places.ok_or_else(|| ReadError::invalid(path, "it is empty".to_owned()))?;
    let columns = places.counters.iter().map(|&at| places.names[at].clone());
    Ok(Header {
        columns: columns.collect(),
        event_type,
    })
}

/// Where each column is.
struct Places {
    separator: char,
    names: Vec<String>,
    leading: [usize; LEADING.len()],
    counters: Vec<usize>,
    event_type: usize,
}

impl Places {
    fn of(line: &str) -> Result<Self, String> {
        let separator = line.chars().find(|c| ",;\t|".contains(*c)).unwrap_or(',');
        let names: Vec<_> = cells(line, separator)
            .map(str::to_ascii_lowercase)
            .collect();
        let find = |name: &str| {
            let found = names.iter().position(|other| other == name);
            found.ok_or_else(|| {
                format!("it is not the header of a pmu.csv: it has no column {name}")
            })
        };
        let mut leading = [0; LEADING.len()];
        for (place, name) in leading.iter_mut().zip(LEADING) {
            *place = find(name)?;
        }
        let event_type = find(EVENT_TYPE)?;
        let mut counters = Vec::new();
        for (at, name) in names
            .iter()
            .enumerate()
            .filter(|(_, name)| !name.is_empty())
        {
            if find(name)? != at {
                return Err(format!("it has two columns named {name:?}"));
            } else if at != event_type && !leading.contains(&at) {
                counters.push(at);
            }
            if counters.len() > MAX_COUNTERS {
                return Err(format!("it has more than {MAX_COUNTERS} counters"));
            }
        }
        Ok(Self {
            separator,
            names,
            leading,
            counters,
            event_type,
        })
    }

    fn row(&self, cells: &[&str]) -> Result<(Row, u8), String> {
        if cells.len() != self.names.len() {
            let found = cells.len();
            let expected = self.names.len();
            return Err(format!(
                "it has {found} cells, and the header has {expected}"
            ));
        }
        let [thread, core, task, kernel, kind, total] = self.leading;
        let mut counters = [None; MAX_COUNTERS];
        for (counter, &at) in counters.iter_mut().zip(&self.counters) {
            *counter = (!cells[at].is_empty())
                .then(|| self.number(cells, at))
                .transpose()?;
        }
        let row = Row {
            thread: self.number(cells, thread)?,
            core: self.number(cells, core)?,
            task: TaskId::from_bits(self.number(cells, task)?),
            kernel: self.number(cells, kernel)?,
            kind: match self.number::<u64>(cells, kind)? {
                0 => CoreKind::Aic,
                1 => CoreKind::Aiv,
                other => return Err(format!("core_type is {other}, not 0 (AIC) or 1 (AIV)")),
            },
            total_cycles: self.number(cells, total)?,
            counters,
        };
        Ok((row, self.number(cells, self.event_type)?))
    }

    fn number<T: TryFrom<u64>>(&self, cells: &[&str], at: usize) -> Result<T, String> {
        let cell = cells[at];
        let name = &self.names[at];
        let value = match cell.strip_prefix("0x").or_else(|| cell.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16),
            // A data frame writes whole numbers this way in a column with an empty cell.
            None => cell.strip_suffix(".0").unwrap_or(cell).parse(),
        };
        let value =
            value.map_err(|_| format!("{name} is {cell:?}, not a count in plain digits"))?;
        T::try_from(value).map_err(|_| format!("{name} is {value}, which is too large"))
    }
}

/// No cell holds a separator, so quotes only wrap.
fn cells(line: &str, separator: char) -> impl Iterator<Item = &str> {
    line.split(separator)
        .map(|cell| cell.trim().trim_matches('"').trim())
}
