//! The JSON schema that editors check a config against.

use super::keys::Settings;
use serde_json::Value;

/// The JSON schema of `lit.cfg.toml`.
pub fn schema() -> String {
    let mut schema =
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Settings>().to_value();
    schema["title"] = "lit.cfg.toml".into();
    remove_null(&mut schema);
    format!("{schema:#}\n")
}

/// An optional key is described as possibly null, which TOML cannot write.
fn remove_null(schema: &mut Value) {
    match schema {
        Value::Array(choices) => {
            choices.retain(|choice| choice != "null" && choice["type"] != "null");
            choices.iter_mut().for_each(remove_null);
        }
        Value::Object(keys) => {
            keys.retain(|_, value| !value.is_null());
            keys.values_mut().for_each(remove_null);
        }
        _ => {}
    }
}
