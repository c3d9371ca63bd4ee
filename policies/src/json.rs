//! A strict JSON reader, for what agents send.
//!
//! What is judged must be what the tool will read, so anything that two readers could take differently
//! is refused. serde_json alone would keep the last of two equal keys, and gives a meaning of its own to
//! some keys that begin with `$serde_json`. Numbers keep their digits.

use serde_json::{Map, Number};

pub use serde_json::Value as Json;

use crate::number;

/// How deeply arrays and objects may nest.
pub const MAX_DEPTH: usize = 100;
/// More than the largest call can hold. A value in memory may take a hundred times the bytes of its text.
const MAX_VALUES: usize = 600_000;

/// Says where the text went wrong, and never quotes it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at byte {offset}")]
pub struct Error {
    problem: &'static str,
    offset: usize,
}

pub fn read(bytes: &[u8]) -> Result<Json, Error> {
    let text =
        str::from_utf8(bytes).map_err(|error| Error { problem: "invalid UTF-8", offset: error.valid_up_to() })?;
    let mut reader = Reader { size: text.len(), rest: text.trim_start_matches('\u{feff}'), values: 0 };
    let value = reader.value(0)?;
    reader.skip_space();
    if reader.rest.is_empty() { Ok(value) } else { Err(reader.error("more text after the JSON value")) }
}

/// Such as `a list`, for messages.
pub fn kind(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "a boolean",
        Json::Number(_) => "a number",
        Json::String(_) => "a string",
        Json::Array(_) => "a list",
        Json::Object(_) => "an object",
    }
}

/// Visits the text of every string, number and boolean in a value.
pub fn leaves<'a>(value: &'a Json, visit: &mut impl FnMut(&'a str)) {
    match value {
        Json::Null => {}
        Json::Bool(flag) => visit(if *flag { "true" } else { "false" }),
        Json::Number(number) => visit(number.as_str()),
        Json::String(text) => visit(text),
        Json::Array(items) => items.iter().for_each(|item| leaves(item, visit)),
        Json::Object(fields) => fields.values().for_each(|field| leaves(field, visit)),
    }
}

/// Visits every key of every object in a value.
pub fn keys<'a>(value: &'a Json, visit: &mut impl FnMut(&'a str)) {
    value.as_array().into_iter().flatten().for_each(|item| keys(item, visit));
    for (key, field) in value.as_object().into_iter().flatten() {
        visit(key);
        keys(field, visit);
    }
}

/// The sizes of the exponents of all numbers in a value, added up.
pub(crate) fn exponents(value: &Json) -> usize {
    match value {
        Json::Number(digits) => number::exponent(digits.as_str()).unwrap_or(number::MAX_DIGITS),
        Json::Array(items) => items.iter().map(exponents).sum(),
        Json::Object(fields) => fields.values().map(exponents).sum(),
        _ => 0,
    }
}

struct Reader<'a> {
    size: usize,
    rest: &'a str,
    values: usize,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Result<Json, Error> {
        self.skip_space();
        self.values += 1;
        match self.rest.as_bytes().first() {
            _ if self.values > MAX_VALUES => Err(self.error("more than 600,000 values")),
            Some(b'{' | b'[') if depth >= MAX_DEPTH => Err(self.error("more than 100 levels of nesting")),
            Some(b'{') => self.object(depth),
            Some(b'[') => {
                let mut items = Vec::new();
                self.members("[", "]", |reader| reader.value(depth + 1).map(|item| items.push(item)))?;
                Ok(Json::Array(items))
            }
            Some(b'"') => self.string().map(Json::String),
            Some(b'-' | b'0'..=b'9') => self.number().map(Json::Number),
            _ if self.eat("true") => Ok(Json::Bool(true)),
            _ if self.eat("false") => Ok(Json::Bool(false)),
            _ if self.eat("null") => Ok(Json::Null),
            _ => Err(self.error("no JSON value")),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Json, Error> {
        let mut fields = Map::new();
        self.members("{", "}", |reader| {
            reader.skip_space();
            let repeated = reader.error("the same key twice");
            let key = reader.string()?;
            if !reader.eat(":") {
                return Err(reader.error("no colon after a key"));
            }
            fields.insert(key, reader.value(depth + 1)?).map_or(Ok(()), |_| Err(repeated))
        })?;
        Ok(Json::Object(fields))
    }

    fn members(
        &mut self,
        open: &str,
        close: &str,
        mut member: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.eat(open);
        if self.eat(close) {
            return Ok(());
        }
        loop {
            member(self)?;
            if self.eat(close) {
                return Ok(());
            }
            if !self.eat(",") {
                return Err(self.error("no comma or closing bracket"));
            }
            if self.eat(close) {
                return Err(self.error("a comma before a closing bracket"));
            }
        }
    }

    fn string(&mut self) -> Result<String, Error> {
        let malformed = self.error("a string that is missing, unfinished or badly escaped");
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let Some(Ok(string)) = strings.next() else { return Err(malformed) };
        self.rest = self.rest.get(strings.byte_offset()..).unwrap_or_default();
        Ok(string)
    }

    fn number(&mut self) -> Result<Number, Error> {
        let end = self.rest.find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
        let (digits, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let number = digits.parse().map_err(|_| self.error("a malformed number"))?;
        if !number::is_in_range(digits) {
            return Err(self.error("a number of more than 4,096 digits"));
        }
        self.rest = rest;
        Ok(number)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    fn error(&self, problem: &'static str) -> Error {
        Error { problem, offset: self.size - self.rest.len() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_two_readers_could_take_differently_is_refused() {
        for text in
            [r#"{"a":1,"\u0061":2}"#, r#"{"a":NaN}"#, r#"{"a":"#, "[1,]", "01", "1e99999", r#""\ud800""#, "{} {}", ""]
        {
            assert!(read(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn numbers_keep_their_digits_and_no_key_is_special() {
        let text = r#"{"$serde_json::private::Number":"1","$serde_json::private::RawValue":"{}","n":[2.50,100000000000000000001]}"#;
        assert_eq!(read(text.as_bytes()).unwrap().to_string(), text);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_serde_json_but_for_repeated_keys(
            tokens in prop::collection::vec(prop::sample::select(vec!["{", "}", "[", "]", ",", ":", " ", "\"a\"", "\"\\n\"", "\"b\":", "1", "-0.5", "null", "true"]), 0..9)
        ) {
            let text = tokens.concat();
            match read(text.as_bytes()) {
                Err(error) if error.problem == "the same key twice" => {}
                ours => prop_assert_eq!(ours.ok(), serde_json::from_str::<Json>(&text).ok()),
            }
        }
    }
}
