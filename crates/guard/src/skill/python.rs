//! Where Python imports or reaches for something whose name is known only when it runs.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use keyfold_redact::Redactor;
use tree_sitter::{Node, ParseOptions, Parser};

use super::kind::Kind;
use crate::{
    Language,
    args::among,
    threat::{self, Severity, Threat, letters},
};

/// No file without one of these has anything to list.
const SIGNS: [&str; 8] =
    ["importlib", "__import__", "etattr", "delattr", "attrgetter", "__dict__", "globals", "vars"];
const MAX_BYTES: usize = 1 << 20;
const MAX_EACH: usize = 100;
/// The parser can be slow on text that is no Python.
const PATIENCE: Duration = Duration::from_millis(200);

type Note = (&'static str, &'static str);
const IMPORT: Note = ("dynamic-import", "imports a module in a way that cannot be followed");
const ATTRIBUTE: Note = ("dynamic-attribute", "reaches an attribute by a computed name");
const UNPARSED: Note =
    ("unparsed-python", "does not parse as Python, so this list may be incomplete");

pub(super) fn advisories(path: &str, bytes: &[u8], redactor: &Redactor) -> Vec<Threat> {
    let text = threat::decode(bytes);
    // Python reads styled letters in a name as plain ones.
    let has_sign = |text: &str| SIGNS.iter().any(|sign| text.contains(sign));
    if Kind::of(path, bytes, &text) != Kind::Code(Language::Python)
        || !(has_sign(&text) || (!text.is_ascii() && has_sign(&letters::plain(&text))))
    {
        return Vec::new();
    }
    let whole = |(rule, reason): Note| Threat::new(rule, reason, Severity::Medium);
    let (mut parser, deadline) =
        (Parser::new(), Instant::now() + PATIENCE * (1 + (text.len() >> 16) as u32));
    parser.set_language(&tree_sitter_python::LANGUAGE.into()).expect("their versions are pinned");
    let mut check = |_: &_| {
        if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = Some(ParseOptions::new().progress_callback(&mut check));
    let mut read = |at: usize, _| text.as_bytes().get(at..).unwrap_or_default();
    let Some(tree) = (text.len() <= MAX_BYTES)
        .then(|| parser.parse_with_options(&mut read, None, options))
        .flatten()
    else {
        return vec![whole(UNPARSED)];
    };

    let mut found = Vec::from_iter(tree.root_node().has_error().then(|| whole(UNPARSED)));
    let (mut cursor, mut aliases) = (tree.walk(), HashMap::new());
    while found.len() < MAX_EACH {
        let node = cursor.node();
        found.extend(note(node, &text, &mut aliases).map(|note| Threat {
            line: node.start_position().row + 1,
            excerpt: threat::excerpt(&text, text.floor_char_boundary(node.start_byte()), redactor),
            ..whole(note)
        }));
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return found;
                }
            }
        }
    }
    found
}

fn note(node: Node<'_>, text: &str, aliases: &mut HashMap<String, String>) -> Option<Note> {
    // Of `a.b.c`, only `c`.
    let name = |node: Node<'_>| {
        let last = node.child_by_field_name("attribute").unwrap_or(node);
        matches!(last.kind(), "identifier" | "dotted_name")
            .then(|| text.get(last.byte_range()).map(letters::plain))?
    };
    let field = |field: &str| node.child_by_field_name(field);
    let is_computed = |node: Node<'_>| {
        node.kind() != "string"
            || node.children(&mut node.walk()).any(|part| part.kind() == "interpolation")
    };
    match node.kind() {
        "aliased_import" => {
            aliases.insert(name(field("alias")?)?, name(field("name")?)?);
            None
        }
        "call" => {
            let (called, arguments) = (name(field("function")?)?, field("arguments")?);
            let computes = |at| arguments.named_child(at).is_some_and(is_computed);
            match &**aliases.get(&called).unwrap_or(&called) {
                "__import__" if computes(0) => Some(IMPORT),
                own if among(
                    own,
                    "import_module spec_from_file_location sourcefileloader exec_module",
                ) =>
                {
                    Some(IMPORT)
                }
                "getattr" | "setattr" | "delattr" if computes(1) => Some(ATTRIBUTE),
                "attrgetter" | "__getattribute__" if computes(0) => Some(ATTRIBUTE),
                _ => None,
            }
        }
        "subscript" => {
            let value = field("value")?;
            let table = name(value.child_by_field_name("function").unwrap_or(value))?;
            (among(&table, "__dict__ globals vars") && is_computed(field("subscript")?))
                .then_some(ATTRIBUTE)
        }
        _ => None,
    }
}
