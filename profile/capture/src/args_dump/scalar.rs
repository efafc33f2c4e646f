//! How the manifest spells a scalar's `value`, in both directions.

use serde_json::Value;
use simpler_abi::{DataType, Scalar};

/// The `value` of a scalar with these bits.
pub(super) fn spell(dtype: DataType, bits: u64) -> Value {
    match dtype {
        DataType::Float32 => match Scalar::decode::<f32>(bits) {
            f32::INFINITY => "$Inf".into(),
            f32::NEG_INFINITY => "-$Inf".into(),
            // By way of its shortest text, so that 0.1 does not become 0.10000000149. NaN is null.
            value => value.to_string().parse::<f64>().ok().into(),
        },
        DataType::Int32 => Scalar::decode::<i32>(bits).into(),
        DataType::Int64 => bits.cast_signed().into(),
        DataType::Uint32 => Scalar::decode::<u32>(bits).into(),
        DataType::Bool => (bits != 0).into(),
        _ => bits.into(),
    }
}

/// The bits that `value` stands for, if it is a value of this type.
pub(super) fn bits(dtype: DataType, value: &Value) -> Option<u64> {
    Some(match dtype {
        DataType::Float32 => Scalar::of(float(value)?).bits,
        DataType::Int32 => Scalar::of(i32::try_from(value.as_i64()?).ok()?).bits,
        DataType::Int64 => value.as_i64()?.cast_unsigned(),
        DataType::Uint32 => u32::try_from(value.as_u64()?).ok()?.into(),
        DataType::Bool => value.as_bool()?.into(),
        _ => value.as_u64()?,
    })
}

fn float(value: &Value) -> Option<f32> {
    match value {
        Value::Null => Some(f32::NAN),
        Value::Number(number) => number.to_string().parse().ok(),
        _ if value == "$Inf" => Some(f32::INFINITY),
        _ if value == "-$Inf" => Some(f32::NEG_INFINITY),
        _ => None,
    }
}
