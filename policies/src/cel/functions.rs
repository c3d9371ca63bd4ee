//! The functions that expressions may call. All are pure.

use std::ops::RangeInclusive;

use bigdecimal::{RoundingMode, ToPrimitive};
use jiff::ZonedDateTime as Zoned;
use jiff::tz::TimeZone;
use proto::time;
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use super::{Fault, Value, matching};
use crate::json::Json;
use crate::number::{self, Decimal};

/// The longest string that a function may build.
const MAX_TEXT: usize = 16 << 20;
/// The longest list that `split` may build.
const MAX_PARTS: usize = 1_000_000;

type Result<T = Value<'static>> = std::result::Result<T, Fault>;
type Run = fn(&[Value<'_>]) -> Result;

pub struct Function {
    pub name: &'static str,
    pub usage: &'static str,
    /// Counting the value before the dot.
    pub arity: RangeInclusive<usize>,
    /// Steps, beside those for the size of its arguments; None if their size does not matter.
    pub cost: Option<u64>,
    pub run: Run,
}

const fn function(name: &'static str, usage: &'static str, arity: RangeInclusive<usize>, run: Run) -> Function {
    Function { name, usage, arity, cost: Some(0), run }
}

/// A function that runs a parser, or compares many items with many patterns.
const fn parsing(
    name: &'static str,
    usage: &'static str,
    arity: RangeInclusive<usize>,
    cost: u64,
    run: Run,
) -> Function {
    Function { name, usage, arity, cost: Some(cost), run }
}

static FUNCTIONS: &[Function] = &[
    Function { cost: None, ..function("type", "type(value)", 1..=1, type_of) },
    function("size", "size(value)", 1..=1, size),
    function("contains", "text.contains(part)", 2..=2, |args| two_texts(args, |text, part| text.contains(part))),
    function("startsWith", "text.startsWith(part)", 2..=2, |args| two_texts(args, |text, part| text.starts_with(part))),
    function("endsWith", "text.endsWith(part)", 2..=2, |args| two_texts(args, |text, part| text.ends_with(part))),
    // A pattern that is written out is compiled at load, and does not come here.
    Function { cost: Some(5_000), ..function("matches", "text.matches(pattern)", 2..=2, matches) },
    function("lowerAscii", "text.lowerAscii()", 1..=1, |args| Ok(text(args, 0)?.to_ascii_lowercase().into())),
    function("upperAscii", "text.upperAscii()", 1..=1, |args| Ok(text(args, 0)?.to_ascii_uppercase().into())),
    function("trim", "text.trim()", 1..=1, |args| Ok(text(args, 0)?.trim().to_owned().into())),
    function("split", "text.split(separator)", 2..=2, split),
    function("join", "list.join(separator)", 1..=2, join),
    function("replace", "text.replace(old, new)", 3..=3, replace),
    function("indexOf", "text.indexOf(part)", 2..=2, index_of),
    function("substring", "text.substring(start, end)", 2..=3, substring),
    function("string", "string(value)", 1..=1, string),
    function("decimal", "decimal(text)", 1..=1, |args| Ok(decimal(args)?.into())),
    function("double", "double(value)", 1..=1, |args| Ok(decimal(args)?.into())),
    function("int", "int(value)", 1..=1, |args| Ok(decimal(args)?.with_scale_round(0, RoundingMode::Down).into())),
    function("abs", "abs(number)", 1..=1, |args| Ok(argument(args, 0).number()?.abs().into())),
    function("sum", "list.sum()", 1..=1, |args| Ok(numbers(args)?.iter().sum::<Decimal>().into())),
    function("min", "min(a, b) or list.min()", 1..=16, |args| found(numbers(args)?.into_iter().min())),
    function("max", "max(a, b) or list.max()", 1..=16, |args| found(numbers(args)?.into_iter().max())),
    function("timestamp", "timestamp(text)", 1..=1, |args| {
        time::parse(text(args, 0)?).map(Value::Time).map_err(Fault::new)
    }),
    function("duration", "duration(text)", 1..=1, |args| {
        time::signed_duration(text(args, 0)?).map(Value::Duration).map_err(Fault::new)
    }),
    function("getFullYear", "now.getFullYear(zone)", 1..=2, |args| part(args, Zoned::year)),
    function("getMonth", "now.getMonth(zone)", 1..=2, |args| part(args, |time| time.month() - 1)),
    function("getDate", "now.getDate(zone)", 1..=2, |args| part(args, Zoned::day)),
    function("getDayOfMonth", "now.getDayOfMonth(zone)", 1..=2, |args| part(args, |time| time.day() - 1)),
    function("getDayOfYear", "now.getDayOfYear(zone)", 1..=2, |args| part(args, |time| time.day_of_year() - 1)),
    function("getDayOfWeek", "now.getDayOfWeek(zone)", 1..=2, |args| {
        part(args, |time| time.weekday().to_sunday_zero_offset())
    }),
    function("getHours", "now.getHours(zone)", 1..=2, |args| clock(args, time::HOUR, Zoned::hour)),
    function("getMinutes", "now.getMinutes(zone)", 1..=2, |args| clock(args, time::MINUTE, Zoned::minute)),
    function("getSeconds", "now.getSeconds(zone)", 1..=2, |args| clock(args, time::SECOND, Zoned::second)),
    parsing("shell", "shell(command, folder)", 1..=2, 10_000, matching::shell),
    parsing("runs", "shell(command).runs(patterns)", 2..=2, 200, matching::runs),
    parsing("runsOnly", "shell(command).runsOnly(patterns)", 2..=2, 200, matching::runs_only),
    parsing("path", "path(text, folder)", 1..=2, 20, matching::path),
    parsing("matchesPath", "paths.matchesPath(patterns)", 2..=2, 200, matching::matches_path),
    parsing("within", "paths.within(folders)", 2..=2, 50, matching::within),
    parsing("url", "url(text)", 1..=1, 50, matching::url),
    parsing("host", "host(text)", 1..=1, 50, matching::host),
    parsing("inDomain", "hosts.inDomain(domains)", 2..=2, 50, matching::in_domain),
    parsing("emails", "emails(text)", 1..=1, 50, matching::emails),
    parsing("sql", "sql(text, dialect)", 1..=2, 10_000, matching::sql),
    parsing("evmAddress", "evmAddress(text)", 1..=1, 50, matching::evm_address),
];

pub fn find(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name == name)
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    FUNCTIONS.iter().map(|function| function.name)
}

/// Tries a last argument that is written out, so that a misspelt zone or duration is found at load.
pub fn check_literal(function: &Function, arity: usize, literal: &str) -> std::result::Result<(), String> {
    let tried = match arity {
        1 => (function.run)(&[Value::Text(literal.into())]).map(drop),
        2 if function.name.starts_with("get") => zone(literal).map(drop),
        2 => matching::check_second(function.name, literal),
        _ => Ok(()),
    };
    tried.map_err(|fault| fault.to_string())
}

pub fn regex(pattern: &str) -> std::result::Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).size_limit(4 << 20).build()
}

/// How many parts a pattern has, with its repetitions written out.
pub fn width(pattern: &str) -> u64 {
    fn parts(hir: &Hir) -> u64 {
        let inner = hir.kind().subs().iter().map(parts).fold(0, u64::saturating_add);
        match hir.kind() {
            HirKind::Literal(literal) => literal.0.len() as u64,
            HirKind::Repetition(times) => inner.saturating_mul(times.max.unwrap_or(times.min).max(1).into()),
            _ => inner.max(1),
        }
    }
    regex_syntax::parse(pattern).map_or(0, |hir| parts(&hir))
}

/// The steps of a search at worst, where every part of a pattern is tried at every place.
pub fn search(text: &Value<'_>, width: u64) -> u64 {
    (1 + text.weight()).saturating_mul(1 + width / 64)
}

/// The steps that a function may take if both its operands were chosen to slow it down.
pub fn at_worst(function: &Function, args: &[Value<'_>]) -> u64 {
    let (first, second) = (argument(args, 0), argument(args, 1));
    match function.name {
        "matches" => 50_000_u64.saturating_add(search(first, second.text().map_or(0, width))),
        "runs" | "runsOnly" | "matchesPath" | "within" | "inDomain" => first.weight() * second.weight() / 4,
        _ => 0,
    }
}

fn argument<'v, 'a>(args: &'v [Value<'a>], index: usize) -> &'v Value<'a> {
    args.get(index).unwrap_or(&Value::Null)
}

fn text<'v>(args: &'v [Value<'_>], index: usize) -> Result<&'v str> {
    argument(args, index).text()
}

fn two_texts(args: &[Value<'_>], test: fn(&str, &str) -> bool) -> Result {
    Ok(Value::Bool(test(text(args, 0)?, text(args, 1)?)))
}

fn count(count: usize) -> Result {
    Ok(Decimal::from(count as u64).into())
}

fn type_of(args: &[Value<'_>]) -> Result {
    Ok(Value::Type(match argument(args, 0) {
        Value::Null => "null_type",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::Text(_) => "string",
        Value::List(_) => "list",
        Value::Map(_) => "map",
        other => other.kind(),
    }))
}

fn size(args: &[Value<'_>]) -> Result {
    match argument(args, 0) {
        Value::Text(text) => count(text.chars().count()),
        Value::Map(fields) => count(fields.len()),
        other => count(other.list()?.len()),
    }
}

fn matches(args: &[Value<'_>]) -> Result {
    let pattern = regex(text(args, 1)?).map_err(|_| Fault::new("the pattern is not a regular expression"))?;
    Ok(Value::Bool(pattern.is_match(text(args, 0)?)))
}

fn split(args: &[Value<'_>]) -> Result {
    if text(args, 0)?.matches(text(args, 1)?).nth(MAX_PARTS).is_some() {
        return Err(Fault::new("the result would have over 1,000,000 items"));
    }
    Ok(Value::List(match (text(args, 0)?, text(args, 1)?) {
        (whole, "") => whole.chars().map(|c| Json::from(c.to_string())).collect(),
        (whole, separator) => whole.split(separator).map(Json::from).collect(),
    }))
}

fn join(args: &[Value<'_>]) -> Result {
    let separator = args.get(1).map_or(Ok(""), Value::text)?;
    let parts: Option<Vec<&str>> = argument(args, 0).list()?.iter().map(Json::as_str).collect();
    let parts = parts.ok_or_else(|| Fault::new("an item is not a string"))?;
    within_bounds(parts.len(), separator)?;
    Ok(parts.join(separator).into())
}

fn replace(args: &[Value<'_>]) -> Result {
    let (whole, old, new) = (text(args, 0)?, text(args, 1)?, text(args, 2)?);
    within_bounds(whole.matches(old).count(), new)?;
    Ok(whole.replace(old, new).into())
}

fn within_bounds(times: usize, text: &str) -> Result<()> {
    if times.saturating_mul(text.len()) > MAX_TEXT {
        Err(Fault::new("the result would be over 16 MiB"))
    } else {
        Ok(())
    }
}

fn index_of(args: &[Value<'_>]) -> Result {
    match text(args, 0)?.split_once(text(args, 1)?) {
        Some((before, _)) => count(before.chars().count()),
        None => Ok(Decimal::from(-1).into()),
    }
}

fn substring(args: &[Value<'_>]) -> Result {
    let whole = text(args, 0)?;
    let length = whole.chars().count();
    let index = |value: &Value<'_>| Ok::<_, Fault>(value.number()?.to_usize());
    match (index(argument(args, 1))?, args.get(2).map_or(Ok(Some(length)), index)?) {
        (Some(start), Some(end)) if start <= end && end <= length => {
            Ok(whole.chars().take(end).skip(start).collect::<String>().into())
        }
        _ => Err(Fault::new("the range is not within the string")),
    }
}

fn string(args: &[Value<'_>]) -> Result {
    Ok(Value::from(match argument(args, 0) {
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => number::show(number),
        Value::Time(time) => time::timestamp(*time).to_string(),
        other => other.text()?.to_owned(),
    }))
}

fn decimal(args: &[Value<'_>]) -> Result<Decimal> {
    match argument(args, 0) {
        Value::Text(text) => number::parse(text).ok_or_else(|| Fault::new("the string is not a plain decimal number")),
        other => other.number().cloned(),
    }
}

/// The arguments, or the items of the only one.
fn numbers(args: &[Value<'_>]) -> Result<Vec<Decimal>> {
    match args {
        [only] => only.list()?.iter().map(|item| Value::of(item)?.number().cloned()).collect(),
        _ => args.iter().map(|value| value.number().cloned()).collect(),
    }
}

fn found(number: Option<Decimal>) -> Result {
    number.map(Value::from).ok_or_else(|| Fault::new("the list is empty"))
}

/// From the zone database inside the binary, so that every node and every replay reads the same one.
fn zone(name: &str) -> Result<TimeZone> {
    static ZONES: std::sync::LazyLock<jiff::tz::TimeZoneDatabase> =
        std::sync::LazyLock::new(jiff::tz::TimeZoneDatabase::bundled);
    ZONES.get(name).map_err(|_| Fault::new("the zone is not an IANA name such as Europe/Paris"))
}

fn part<T: Into<Decimal>>(args: &[Value<'_>], read: fn(&Zoned) -> T) -> Result {
    let Value::Time(time) = argument(args, 0) else { return Err(argument(args, 0).is_not("a timestamp")) };
    let zone = args.get(1).map_or(Ok(TimeZone::UTC), |name| zone(name.text()?))?;
    Ok(read(&time::timestamp(*time).to_zoned_datetime(zone)).into().into())
}

/// A part of the time of day, or the whole units in a duration.
fn clock(args: &[Value<'_>], unit: i64, read: fn(&Zoned) -> i8) -> Result {
    match args {
        [Value::Duration(duration)] => Ok(Decimal::from(duration / unit).into()),
        _ => part(args, read),
    }
}
