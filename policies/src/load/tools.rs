//! Reads one entry of the catalog.

use super::schema;
use crate::catalog::{Plan, Tool, Trusted};
use crate::schema::Schema;
use crate::scoring::{Axis, Term, fold};
use crate::yaml::{Fields, Node, Result};
use crate::{Diagnostic, MAX_NAME_BYTES, Path, Policy};

const KEYS: [&str; 11] =
    ["category", "action", "data_class", "effect", "args", "secret", "targets", "links", "trusted", "binds", "raises"];

/// `raises` is left for later, since it is checked against the secrets of all tools.
pub fn load(policy: &mut Policy, name: &str, key: &Node, node: &Node) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        return Err(key.error(format!("a tool's name must be 1 to {MAX_NAME_BYTES} bytes long")));
    }
    if let Some(other) = policy.catalog.find(name) {
        return Err(key
            .error(format!("tool `{name}` collides with `{}`", other.name))
            .help("names are compared without case or surrounding spaces"));
    }
    let fields = node.fields(format!("tool `{name}`"), &KEYS)?;
    let schema = fields.read("args", |args| schema::compile(args, name))?;
    let arguments = |fields: &Fields, key| {
        Ok::<_, Diagnostic>(fields.read(key, |node| paths(node, name, schema.as_ref()))?.unwrap_or_default())
    };
    let binds = fields.read("binds", |binds| binds.fields("`binds`", &["files", "git"]))?;
    let trusted = fields.read("trusted", |node| trusted(node, name))?;

    let secret = arguments(&fields, "secret")?;
    let tool = Tool {
        name: name.to_owned(),
        category: term(policy, &fields, Axis::Category, None)?,
        action: term(policy, &fields, Axis::Action, None)?,
        data_class: term(policy, &fields, Axis::DataClass, Some("internal"))?,
        effect: fields.text("effect")?,
        targets: arguments(&fields, "targets")?,
        links: arguments(&fields, "links")?,
        trusted: trusted.unwrap_or(Trusted::NOTHING),
        bind_files: binds.as_ref().map(|binds| arguments(binds, "files")).transpose()?.unwrap_or_default(),
        bind_git: binds.as_ref().and_then(|binds| binds.get("git")).map_or(Ok(false), Node::flag)?,
        raises: None,
        schema,
        plan: Plan::default(),
    };
    for path in secret {
        if let Err(place) = policy.secrets.declared.binary_search(&path) {
            policy.secrets.declared.insert(place, path);
        }
    }
    policy.catalog.index.insert(fold(name).into_owned(), policy.catalog.tools.len());
    policy.catalog.tools.push(tool);
    Ok(())
}

fn trusted(node: &Node, tool: &str) -> Result<Trusted> {
    match node.flag() {
        Ok(true) => Ok(Trusted::Wholly),
        Ok(false) => Ok(Trusted::NOTHING),
        Err(_) if node.name().trim().eq_ignore_ascii_case("names") => {
            Ok(Trusted::Parts { text: Vec::new(), names: vec![Path::WHOLE] })
        }
        Err(_) if node.is_list() => Ok(Trusted::Parts { text: paths(node, tool, None)?, names: Vec::new() }),
        Err(_) if node.is_map() => {
            let fields = node.fields("`trusted`", &["text", "names"])?;
            let part = |key| fields.read(key, |list| paths(list, tool, None)).map(Option::unwrap_or_default);
            Ok(Trusted::Parts { text: part("text")?, names: part("names")? })
        }
        Err(error) => Err(error.help("or write `names`, or list the result's trusted fields, as in `[sender]`")),
    }
}

fn term(policy: &Policy, fields: &Fields, axis: Axis, default: Option<&str>) -> Result<Term> {
    let scale = policy.scoring.scale(axis);
    let (name, node) = match (fields.get(axis.name()), default) {
        (None, Some(default)) => (default, &fields.node),
        _ => {
            let node = fields.need(axis.name()).map_err(|error| error.suggest("", scale.names()))?;
            (node.text()?, node)
        }
    };
    scale.find(name).cloned().ok_or_else(|| {
        let error = node.error(format!(
            "{} has the {} `{name}`, which is not under `{}`",
            fields.what(),
            axis.name(),
            axis.section()
        ));
        error.suggest(name, scale.names())
    })
}

/// A misspelt `secret` would leak and a misspelt target go unchecked, so each must be in the schema.
fn paths(list: &Node, tool: &str, schema: Option<&Schema>) -> Result<Vec<Path>> {
    let path = |node: &Node| {
        let text = node.text()?.trim();
        let has_field_args = schema.is_some_and(|schema| schema.source.pointer("/properties/args").is_some());
        let path = Path::parse(text.strip_prefix("args.").filter(|_| !has_field_args).unwrap_or(text))
            .map_err(|problem| node.error(problem))?;
        match schema.and_then(|schema| schema::gap(&schema.source, path.steps())) {
            Some(gap) => Err(Diagnostic {
                help: gap.help(""),
                ..node.error(format!("tool `{tool}` has no argument `{}`", gap.path))
            }),
            None => Ok(path),
        }
    };
    list.items()?.iter().map(path).collect()
}
