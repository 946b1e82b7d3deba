//! From untyped documents to types, with the path of whatever does not fit.

use std::fmt::Write;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use kube::CustomResourceExt;
use rampmeter_api::{QuotaPool, ThrottlePolicy};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::warnings::{Reason, Warnings, hint};

/// Templates leave keys without values, which the API server takes as absent.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The part of `object` at a JSON pointer.
pub fn typed<T: DeserializeOwned>(object: &Value, pointer: &str) -> Result<T> {
    let outer = || pointer.trim_start_matches('/').replace('/', ".");
    let Some(value) = object.pointer(pointer) else { bail!("{} is missing", outer()) };
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = format!("{}.{}", outer(), error.path());
        match path.trim_matches('.') {
            "" => anyhow!("{}", error.inner()),
            path => anyhow!("{path}: {}", error.inner()),
        }
    })
}

/// Whether `typed` is probably a slip for `known`.
pub fn is_near(typed: &str, known: &str) -> bool {
    let distance = strsim::osa_distance(&typed.to_ascii_lowercase(), &known.to_ascii_lowercase());
    typed != known && distance <= known.len() / 5
}

pub static POLICY_SCHEMA: LazyLock<Value> = LazyLock::new(schema::<ThrottlePolicy>);
pub static POOL_SCHEMA: LazyLock<Value> = LazyLock::new(schema::<QuotaPool>);

fn schema<T: CustomResourceExt>() -> Value {
    json!(T::crd().spec.versions[0].schema)["openAPIV3Schema"].take()
}

/// One of our own resources, compared with its CRD's schema.
pub fn checked<T: DeserializeOwned>(
    mut object: Value,
    schema: &Value,
    subject: &str,
    warnings: &mut Warnings,
) -> Result<T> {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
        fields.entry("spec").or_insert(json!({}));
    }
    let mut unknown = Vec::new();
    compare(&object, schema, &mut String::new(), &mut unknown)?;
    // A misspelled field is the likely cause of a missing one.
    let resource = typed(&object, "").map_err(|error| match unknown.first() {
        Some(field) => anyhow!("{error}, and {field}"),
        None => error,
    })?;
    for field in unknown {
        warnings.add(Reason::UnknownField, format!("{subject}: {field}."));
    }
    Ok(resource)
}

/// Collects unknown fields, and refuses numbers that the API server would.
fn compare(
    value: &Value,
    schema: &Value,
    path: &mut String,
    unknown: &mut Vec<String>,
) -> Result<()> {
    let length = path.len();
    match value {
        Value::Object(fields) => {
            let known = schema["properties"].as_object();
            for (key, value) in fields {
                write!(path, "{}{key}", if length == 0 { "" } else { "." })?;
                match known.map(|known| (known, known.get(key))) {
                    Some((_, Some(schema))) => compare(value, schema, path, unknown)?,
                    Some(_) if ["apiVersion", "kind", "metadata"].contains(&path.as_str()) => {}
                    Some((known, None)) => {
                        let hint = hint(key, known.keys().map(String::as_str));
                        unknown.push(format!("the field {path} is unknown{hint}"));
                    }
                    None => compare(value, &schema["additionalProperties"], path, unknown)?,
                }
                path.truncate(length);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                write!(path, "[{index}]")?;
                compare(item, &schema["items"], path, unknown)?;
                path.truncate(length);
            }
        }
        Value::Number(number) => {
            if let (Some(min), Some(max)) = (schema["minimum"].as_f64(), schema["maximum"].as_f64())
                && !number.as_u64().is_some_and(|it| (min..=max).contains(&(it as f64)))
            {
                bail!("{path}: {number} is not a whole number from {min} to {max}");
            }
        }
        _ => {}
    }
    Ok(())
}
