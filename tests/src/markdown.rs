//! Reads the examples in docs/, so that tests can run them.

/// One command of a `console` block: `place$ line`, and the lines up to the next prompt.
#[derive(Debug)]
pub struct Typed {
    pub place: String,
    /// With its here-document, if it has one.
    pub line: String,
    pub output: String,
}

/// The text of each fenced block in that language.
pub fn fenced_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

pub fn console_blocks(page: &str) -> Vec<Vec<Typed>> {
    fenced_blocks(page, "console").map(commands).collect()
}

fn commands(block: &str) -> Vec<Typed> {
    let mut commands: Vec<Typed> = Vec::new();
    for text in block.lines() {
        let prompt =
            text.split_once("$ ").filter(|(place, _)| place.chars().all(char::is_alphabetic));
        match (prompt, commands.last_mut()) {
            (Some((place, line)), _) => commands.push(Typed {
                place: place.into(),
                line: line.into(),
                output: String::new(),
            }),
            (None, Some(last)) if last.line.contains("<<") => last.line += &format!("\n{text}"),
            (None, Some(last)) => last.output += &format!("{text}\n"),
            (None, None) => panic!("a console block starts without a prompt: {text}"),
        }
    }
    commands
}
