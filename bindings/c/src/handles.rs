//! The objects that C holds by number. A call shares the one that it uses, so another thread may
//! free it at any time.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use simpler::binding::lock;

use crate::errors::{Failure, Result, SIMPLER_E_HANDLE};

/// What a handle can stand for.
pub(crate) trait Object: Any + Send + Sync {
    /// Its name in errors.
    const NOUN: &str;
}

struct Entry {
    /// The worker that it goes with, or 0.
    owner: u64,
    object: Arc<dyn Any + Send + Sync>,
}

type Table = BTreeMap<u64, Entry>;

static TABLE: Mutex<Table> = Mutex::new(Table::new());

fn refusal(problem: String) -> Failure {
    Failure::new(SIMPLER_E_HANDLE, problem)
}

/// Gives `object` a number. It is freed with the worker `owner`, if that is not 0.
pub(crate) fn add(object: impl Object, owner: u64) -> Result<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let id = NEXT.fetch_add(1, Relaxed);
    let object = Arc::new(object);
    let mut table = lock(&TABLE);
    if owner != 0 && !table.contains_key(&owner) {
        return Err(refusal("the worker was closed during the call".to_owned()));
    }
    table.insert(id, Entry { owner, object });
    Ok(id)
}

fn find<T: Object>(table: &Table, id: u64) -> Result<(Arc<T>, u64)> {
    let found = table.get(&id).and_then(|entry| {
        let object = Arc::clone(&entry.object).downcast().ok()?;
        Some((object, entry.owner))
    });
    found.ok_or_else(|| {
        refusal(match id {
            0 => format!("the {} handle is zero", T::NOUN),
            _ => format!("handle {id} is no {}, or is one no longer", T::NOUN),
        })
    })
}

pub(crate) fn get<T: Object>(id: u64) -> Result<Arc<T>> {
    find(&lock(&TABLE), id).map(|found| found.0)
}

/// [`get`], for an object that must be of `worker`.
pub(crate) fn get_of<T: Object>(worker: u64, id: u64) -> Result<Arc<T>> {
    let (object, owner) = find(&lock(&TABLE), id)?;
    match owner == worker {
        true => Ok(object),
        false => Err(refusal(format!("{} {id} is of another worker", T::NOUN))),
    }
}

/// Frees an object, and all that it owns.
pub(crate) fn remove<T: Object>(id: u64) -> Result {
    let mut table = lock(&TABLE);
    let (object, _) = find::<T>(&table, id)?;
    let goes = |key: &u64, entry: &mut Entry| *key == id || entry.owner == id;
    let removed: Vec<_> = table.extract_if(id.., goes).collect();
    // Closing a device may take long, so others' calls must not wait for it.
    drop(table);
    drop((removed, object));
    Ok(())
}
