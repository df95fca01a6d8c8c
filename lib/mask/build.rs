//! Compiles the built-in rules to tables, so that a start parses and compiles nothing.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::{env, fs};

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};
use serde::Deserialize;

const SOURCE: &str = "../../menus/masks/default.toml";
/// In bytes. A pattern that needs more slows the build and bloats the binary.
const MAX_AUTOMATON: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    define: BTreeMap<String, String>,
    rule: Vec<Rule>,
}

/// The top of the rule file explains each field.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Rule {
    about: String,
    words: String,
    exact: bool,
    group: Option<String>,
    far: bool,
    before: Option<String>,
    not_before: Option<String>,
    after: Option<String>,
    not_after: Option<String>,
    value: Option<AnyOf>,
    unless: Option<AnyOf>,
    then: Option<String>,
    opens: Option<String>,
    behind: Option<[String; 3]>,
    until: Option<String>,
    continues: Option<AnyOf>,
    starts: Option<String>,
    indented: bool,
    weak: bool,
    in_column: bool,
    parenthesised: bool,
    masks: Vec<String>,
    keeps: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum AnyOf {
    One(String),
    Many(Vec<String>),
}

struct Compiler<'a> {
    definitions: &'a BTreeMap<String, String>,
    tables: Vec<u8>,
    compiled: HashMap<(String, bool), String>,
}

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let file: File = toml::from_str(&fs::read_to_string(SOURCE).unwrap()).unwrap();
    let mut compiler =
        Compiler { definitions: &file.define, tables: Vec::new(), compiled: HashMap::new() };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for rule in &file.rule {
        assert!(!rule.masks.is_empty() && !rule.keeps.is_empty(), "{}: no examples", rule.about);
        groups.entry(rule.group.as_deref().unwrap_or("top")).or_default().push(compiler.rule(rule));
    }
    let code = groups.iter().map(|(name, rules)| {
        let (name, count) = (name.to_uppercase(), rules.len());
        format!("pub static {name}: [Rule; {count}] = [\n{}\n];\n", rules.join(",\n"))
    });
    let out = env::var_os("OUT_DIR").unwrap();
    fs::write(Path::new(&out).join("rules.rs"), code.collect::<String>()).unwrap();
    fs::write(Path::new(&out).join("tables"), compiler.tables).unwrap();
}

impl Compiler<'_> {
    /// The rule as a Rust expression.
    fn rule(&mut self, rule: &Rule) -> String {
        let Rule { words, exact, far, indented, weak, in_column, parenthesised, .. } = rule;
        let words: Vec<_> = words.split(' ').map(|word| word.replace('␣', " ")).collect();
        let words: Vec<_> = words.iter().filter(|word| !word.is_empty()).collect();
        let starts = rule.starts.as_deref().unwrap_or("Value");
        let mut fields = format!(
            "words: &{words:?}, exact: {exact}, far: {far}, indented: {indented}, weak: {weak}, \
             in_column: {in_column}, parenthesised: {parenthesised}, starts: Start::{}{}",
            starts[..1].to_uppercase(),
            &starts[1..]
        );
        let mut field = |name: &str, code: Option<String>| {
            fields +=
                &format!(", {name}: {}", code.map_or("None".into(), |c| format!("Some({c})")));
        };
        for (name, pattern, reverse) in [
            ("before", &rule.before, true),
            ("not_before", &rule.not_before, true),
            ("after", &rule.after, false),
            ("not_after", &rule.not_after, false),
            ("until", &rule.until, false),
        ] {
            field(name, pattern.as_ref().map(|pattern| self.pattern(pattern, reverse)));
        }
        for (name, group) in [("then", &rule.then), ("opens", &rule.opens)] {
            field(name, group.as_ref().map(|group| format!("&{}", group.to_uppercase())));
        }
        let behind = rule.behind.clone().map(|parts| parts.map(|part| self.pattern(&part, true)));
        field("behind", behind.map(|parts| format!("[{}]", parts.join(", "))));
        for (name, any) in
            [("value", &rule.value), ("unless", &rule.unless), ("continues", &rule.continues)]
        {
            let patterns = match any {
                None => &[][..],
                Some(AnyOf::One(pattern)) => std::slice::from_ref(pattern),
                Some(AnyOf::Many(patterns)) => patterns,
            };
            let patterns: Vec<_> = patterns.iter().map(|one| self.pattern(one, false)).collect();
            fields += &format!(", {name}: &[{}]", patterns.join(", "));
        }
        format!("Rule {{ {fields} }}")
    }

    fn pattern(&mut self, pattern: &str, reverse: bool) -> String {
        let tables = &mut self.tables;
        let key = (expand(pattern, self.definitions), reverse);
        let entry = self.compiled.entry(key).or_insert_with_key(|(pattern, reverse)| {
            let start = tables.len();
            write_table(pattern, *reverse, tables);
            format!("Pattern({start})")
        });
        entry.clone()
    }
}

/// Replaces each `{name}` with its definition.
fn expand(pattern: &str, definitions: &BTreeMap<String, String>) -> String {
    definitions.iter().fold(pattern.replace('\n', ""), |pattern, (name, definition)| {
        let name = format!("{{{name}}}");
        if !pattern.contains(&name) {
            return pattern;
        }
        let definition = expand(definition, definitions);
        pattern.replace(&name, &format!("(?:{definition})"))
    })
}

/// Appends an automaton in the layout that `Pattern` reads.
fn write_table(pattern: &str, reverse: bool, tables: &mut Vec<u8>) {
    let config = dense::Config::new().start_kind(StartKind::Anchored).match_kind(MatchKind::All);
    let dfa = dense::Builder::new()
        .configure(config.dfa_size_limit(Some(MAX_AUTOMATON)))
        .syntax(syntax::Config::new().unicode(false).utf8(false).case_insensitive(true))
        .thompson(thompson::Config::new().utf8(false).reverse(reverse))
        .build(pattern)
        .unwrap_or_else(|error| panic!("{pattern}: {error:?}"));
    let classes = dfa.byte_classes();
    let mut columns: Vec<u8> =
        classes.representatives(..).filter_map(|unit| unit.as_u8()).collect();
    columns.resize(columns.len().next_multiple_of(4), 0);
    tables.extend((0..=255).map(|byte| classes.get(byte)));

    let mut states = Vec::new();
    let mut rows = HashMap::new();
    let mut cell = |state, states: &mut Vec<_>| {
        if dfa.is_dead_state(state) {
            return [0; 2];
        }
        let row = *rows.entry(state).or_insert_with(|| {
            states.push(state);
            states.len()
        });
        let accepts = dfa.is_match_state(dfa.next_eoi_state(state));
        let cell = u16::try_from(row * columns.len() / 2 + usize::from(accepts));
        cell.unwrap_or_else(|_| panic!("{pattern}: too many states")).to_le_bytes()
    };
    let first = dfa.start_state(&start::Config::new().anchored(Anchored::Yes)).unwrap();
    tables.extend(cell(first, &mut states).repeat(columns.len()));
    let mut written = 0;
    while let Some(&state) = states.get(written) {
        for &byte in &columns {
            tables.extend(cell(dfa.next_state(state, byte), &mut states));
        }
        written += 1;
    }
}
