//! Reads a scene's tensors and scalars, with the changes that a case makes to them.

use anyhow::{Result, ensure};
use simpler_abi::MAX_RANK;

use super::contents::{Contents, Range, bits, is_float};
use super::read::{check_distinct, name};
use super::table::{Table, Value};
use super::{Direction, Scalar, Tensor};
use crate::DataType;

/// A case may change all but the first.
const TENSOR: [&str; 11] = [
    "name",
    "dtype",
    "shape",
    "direction",
    "value",
    "file",
    "seed",
    "range",
    "expect",
    "rtol",
    "atol",
];
/// The keys that give a tensor's contents, of which it has at most one.
const ORIGINS: [&str; 3] = ["value", "file", "seed"];

pub(super) fn tensors<'a>(scene: &Table<'a>, case: Option<&Table<'a>>) -> Result<Vec<Tensor>> {
    let mut tables = scene.tables("tensor", &TENSOR)?;
    for (at, change) in changes(&tables, case, "tensor")? {
        let change = change.table(&TENSOR[1..])?;
        let has_origin = ORIGINS.iter().any(|key| change.get(key).is_some());
        let is_replaced = |key: &str| {
            change.get(key).is_some()
                || has_origin && ORIGINS.contains(&key)
                || has_origin && key == "range" && change.get("seed").is_none()
        };
        tables[at].entries.retain(|it| !is_replaced(it.key));
        tables[at].entries.extend(change.entries);
    }
    tables.iter().map(tensor).collect()
}

pub(super) fn scalars<'a>(scene: &Table<'a>, case: Option<&Table<'a>>) -> Result<Vec<Scalar>> {
    let tables = scene.tables("scalar", &["name", "dtype", "value"])?;
    let changes = changes(&tables, case, "scalar")?;
    let scalar = |(at, table): (usize, &Table<'a>)| {
        // A guess from the value would make 2 and 2.0 different bits to the same kernel.
        let data_type = data_type(&table.need("dtype")?)?;
        let changed = changes.iter().find(|change| change.0 == at);
        let value = changed.map_or_else(|| table.need("value"), |change| Ok(change.1))?;
        Ok(Scalar {
            name: name(&table.need("name")?)?.to_owned(),
            data_type,
            bits: element(&value, data_type)?,
        })
    };
    tables.iter().enumerate().map(scalar).collect()
}

/// What `case` has under `key`, each with the place among `tables` of the one that it names.
fn changes<'a>(
    tables: &[Table<'a>],
    case: Option<&Table<'a>>,
    key: &str,
) -> Result<Vec<(usize, Value<'a>)>> {
    check_distinct(tables, "name")?;
    let names = tables.iter().map(|table| name(&table.need("name")?));
    let names = names.collect::<Result<Vec<_>>>()?;
    let Some(changes) = case.and_then(|case| case.get(key)) else {
        return Ok(Vec::new());
    };
    let locate = |change: Value<'a>| Some((names.iter().position(|it| *it == change.key)?, change));
    Ok(changes
        .table(&names)?
        .entries
        .into_iter()
        .filter_map(locate)
        .collect())
}

fn tensor(table: &Table<'_>) -> Result<Tensor> {
    let data_type = table.read("dtype", data_type)?.unwrap_or(DataType::Float32);
    let shape = table.read("shape", shape)?;
    let contents = contents(table, data_type)?;
    let expected = table.read("expect", |value| match value.as_text() {
        Some(_) => value.path().map(Contents::File),
        None => written(value, data_type),
    })?;
    ensure!(
        shape.is_some() || contents.iter().chain(&expected).any(Contents::has_shape),
        table
            .whole
            .error("needs a shape, or a file or a list that has one")
    );
    let (rtol, atol) = match data_type {
        DataType::Float32 => (1e-5, 1e-5),
        DataType::Float16 => (1e-3, 1e-5),
        DataType::Bfloat16 => (1.6e-2, 1e-5),
        _ => (0.0, 0.0),
    };
    Ok(Tensor {
        name: name(&table.need("name")?)?.to_owned(),
        place: table.whole.place.to_string(),
        direction: direction(table, contents.is_some(), expected.is_some())?,
        has_stated_direction: table.get("direction").is_some(),
        tolerance: crate::Tolerance {
            rtol: table.read("rtol", tolerance)?.unwrap_or(rtol),
            atol: table.read("atol", tolerance)?.unwrap_or(atol),
        },
        data_type,
        shape,
        contents,
        expected,
    })
}

fn data_type(value: &Value<'_>) -> Result<DataType> {
    let all = (0..).map_while(DataType::from_code);
    value.choice(&Vec::from_iter(
        all.map(|it| (it.name().to_lowercase(), it)),
    ))
}

fn shape(value: &Value<'_>) -> Result<Vec<usize>> {
    let lengths = value
        .as_list()
        .filter(|it| (1..=MAX_RANK).contains(&it.len()));
    let lengths =
        lengths.ok_or_else(|| value.must_be(format_args!("a list of 1 to {MAX_RANK} lengths")))?;
    let length = |it: &Value<'_>| Ok(it.whole(u32::MAX.into())? as usize);
    lengths.iter().map(length).collect()
}

fn direction(table: &Table<'_>, has_contents: bool, is_checked: bool) -> Result<Direction> {
    use Direction::{In, InOut, Out};
    let Some(value) = table.get("direction") else {
        return Ok(match (has_contents, is_checked) {
            (false, _) => Out,
            (true, false) => In,
            (true, true) => InOut,
        });
    };
    match value.choice(&[("in", In), ("out", Out), ("inout", InOut)])? {
        In if is_checked => {
            Err(value.must_be("\"inout\", for the result to be checked against expect"))
        }
        Out if has_contents => {
            Err(value.must_be("\"inout\", for the contents to reach the device"))
        }
        direction => Ok(direction),
    }
}

fn tolerance(value: &Value<'_>) -> Result<f64> {
    let number = value.number().and_then(|text| text.parse::<f64>().ok());
    let number = number.filter(|it| it.is_finite() && *it >= 0.0);
    number.ok_or_else(|| value.must_be("a finite number from 0"))
}

fn contents(table: &Table<'_>, data_type: DataType) -> Result<Option<Contents>> {
    let mut origins = table.entries.iter().filter(|it| ORIGINS.contains(&it.key));
    let origin = origins.next();
    if let (Some(first), Some(second)) = (origin, origins.next()) {
        return Err(second.error(format_args!("cannot be given beside {}", first.key)));
    }
    if let (Some(range), None) = (table.get("range"), table.get("seed")) {
        return Err(range.error("needs a seed beside it"));
    }
    let read = |origin: &Value<'_>| match origin.key {
        "file" => origin.path().map(Contents::File),
        "seed" => Ok(Contents::Seeded(
            origin.whole(u64::MAX)?,
            range(table, data_type)?,
        )),
        _ => written(origin, data_type),
    };
    origin.map(read).transpose()
}

fn range(table: &Table<'_>, data_type: DataType) -> Result<Range> {
    let Some(value) = table.get("range") else {
        return Ok(match data_type {
            DataType::Bool => Range::Integers(0, 2),
            _ if is_float(data_type) => Range::Floats(-1.0, 1.0),
            _ => Range::Integers(0, 100),
        });
    };
    let fits = |number: &dyn ToString| bits(data_type, &number.to_string()).is_some();
    let range = || {
        let [low, end] = <[_; 2]>::try_from(value.as_list()?).ok()?;
        let (low, end) = (low.number()?, end.number()?);
        if is_float(data_type) {
            let (low, end) = (low.parse::<f64>().ok()?, end.parse::<f64>().ok()?);
            let is_good = low < end && (end - low).is_finite() && fits(&low) && fits(&end);
            return is_good.then_some(Range::Floats(low, end));
        }
        let (low, end) = (low.parse::<i128>().ok()?, end.parse::<i128>().ok()?);
        (low < end && fits(&low) && fits(&(end - 1))).then_some(Range::Integers(low, end))
    };
    range().ok_or_else(|| {
        value.must_be(format_args!(
            "[low, end], with {data_type} values from low and below end"
        ))
    })
}

fn element(value: &Value<'_>, data_type: DataType) -> Result<u64> {
    let bits = value.number().and_then(|text| bits(data_type, &text));
    bits.ok_or_else(|| value.must_be(format_args!("a number that fits {data_type}")))
}

/// One number for all elements, or nested lists with a number for each.
fn written(value: &Value<'_>, data_type: DataType) -> Result<Contents> {
    let mut level = vec![*value];
    let mut shape = Vec::new();
    while let Some(length) = level.first().and_then(Value::as_list).map(|it| it.len()) {
        let row = |it: &Value<'_>| match it.as_list() {
            Some(row) if row.len() == length => Ok(()),
            _ => Err(it.must_be(format_args!("a list of {length}, like the first"))),
        };
        level.iter().try_for_each(row)?;
        level = level.iter().filter_map(Value::as_list).flatten().collect();
        shape.push(length);
    }
    let elements = level.iter().map(|it| element(it, data_type));
    let elements = elements.collect::<Result<Vec<_>>>()?;
    Ok(match shape.is_empty() {
        true => Contents::Constant(elements[0]),
        false => Contents::List(elements, shape),
    })
}
