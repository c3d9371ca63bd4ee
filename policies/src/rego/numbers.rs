//! Keeps huge numbers from regorus. It writes each one out in full, so that `1e999999999` would never end, whether
//! it stands in a module or a built-in reads it out of text.

use std::io;

use proto::PolicyFile;
use regex::Regex;
use regorus::{Engine, Value};

use crate::number::{self, MAX_DIGITS};
use crate::{Diagnostic, json};

type IsModest = fn(&str) -> bool;

const READERS: [(&str, IsModest); 4] = [
    ("to_number", is_modest_json),
    ("json.unmarshal", is_modest_json),
    ("units.parse", is_modest_amount),
    ("units.parse_bytes", is_modest_amount),
];

/// The first such number in a module. Even regorus's lexer would write it out.
pub fn too_large(module: &PolicyFile) -> Option<Diagnostic> {
    // Strings and comments match too, so that what is in them does not.
    let tokens = Regex::new(r#""(?:[^"\\]|\\.)*"|`[^`]*`|#.*|(?-u:\b([0-9][0-9.]*[eE][+-]?[0-9]+))"#).ok()?;
    let mut numbers = tokens.captures_iter(&module.text).filter_map(|token| token.get(1));
    let before = module.text.get(..numbers.find(|found| !number::is_in_range(found.as_str()))?.start())?;
    let (line, column) = (before.split('\n').count(), before.chars().rev().take_while(|c| *c != '\n').count() + 1);
    let error = Diagnostic::new("a module has a number of more than 4,096 digits");
    Some(Diagnostic { file: module.name.clone(), line, column, ..error })
}

/// Puts a guard before each reader of numbers that `modules` names. An extension cannot reach the built-in that it hides,
/// and so has an engine of its own to ask.
pub fn guard(engine: &mut Engine, modules: &str) -> Result<(), String> {
    // A name's parts may be written apart, as in `json["unmarshal"]`.
    let is_named = |name: &str| name.split('.').all(|part| modules.contains(part));
    for (name, is_modest) in READERS.into_iter().filter(|(name, _)| is_named(name)) {
        let mut inner = Engine::new();
        inner.set_strict_builtin_errors(true);
        let module = format!("package guarded\nvalue := {name}(input)");
        inner.add_policy(name.to_owned(), module).map_err(|error| error.to_string())?;
        let guarded = move |args: Vec<Value>| {
            let arg = args.into_iter().next().unwrap_or(Value::Undefined);
            if arg.as_string().is_ok_and(|text| !is_modest(text)) {
                return Err(io::Error::other("the text is malformed, or has a number that is too large").into());
            }
            inner.set_input(arg);
            inner.eval_rule("data.guarded.value".to_owned())
        };
        engine.add_extension(name.to_owned(), 1, Box::new(guarded)).map_err(|error| error.to_string())?;
    }
    if is_named("json.is_valid") {
        let is_valid = |args: Vec<Value>| {
            let text = args.first().unwrap_or(&Value::Undefined).as_string()?;
            Ok(serde_json::from_str::<json::Json>(text).is_ok().into())
        };
        engine.add_extension("json.is_valid".to_owned(), 1, Box::new(is_valid)).map_err(|error| error.to_string())?;
    }
    Ok(())
}

fn is_modest_json(text: &str) -> bool {
    json::read(text.as_bytes()).is_ok_and(|value| {
        // Under such a key, serde_json takes a string for a number.
        let mut is_plain = true;
        json::keys(&value, &mut |key| is_plain &= !key.starts_with("$serde_json"));
        is_plain && json::exponents(&value) <= MAX_DIGITS
    })
}

fn is_modest_amount(text: &str) -> bool {
    let exponent = text.split_once(['e', 'E']).map_or("", |(_, exponent)| exponent);
    text.len() <= MAX_DIGITS && exponent.bytes().filter(u8::is_ascii_digit).count() <= 3
}
