//! What is wrong with a file, where, and what to do about it.

use std::fmt;

use serde::Serialize;

/// How much of a long source line is shown.
const EXCERPT_CHARS: usize = 160;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Diagnostic(Box<Details>);

#[derive(Debug, Clone, PartialEq, Serialize)]
struct Details {
    severity: Severity,
    code: &'static str,
    message: String,
    #[serde(flatten)]
    location: Option<Location>,
    help: Option<String>,
}

/// What a diagnostic keeps of the place that it points to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    file: String,
    line: usize,
    column: usize,
    source: Option<String>,
}

impl Location {
    pub(crate) fn new(file: &str, line: usize, column: usize, source: Option<&str>) -> Self {
        let source = source.map(|text| text.chars().take(EXCERPT_CHARS).collect());
        Self { file: file.into(), line, column, source }
    }
}

impl Diagnostic {
    pub fn error(code: &'static str, message: impl Into<String>) -> Self {
        let (severity, message) = (Severity::Error, message.into());
        Self(Box::new(Details { severity, code, message, location: None, help: None }))
    }

    pub fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self::error(code, message).into_warning()
    }

    pub fn into_warning(mut self) -> Self {
        self.0.severity = Severity::Warning;
        self
    }

    pub fn is_at(&self, place: impl Into<Location>) -> bool {
        let place: Location = place.into();
        self.0
            .location
            .as_ref()
            .is_some_and(|at| (at.line, at.column) == (place.line, place.column))
    }

    pub fn at(mut self, place: impl Into<Location>) -> Self {
        self.0.location = Some(place.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Offers the choice nearest to what was `written`, or else lists the choices.
    pub fn suggest(self, written: &str, choices: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let choices: Vec<String> = choices.into_iter().map(|one| one.as_ref().into()).collect();
        let written: String = written.to_lowercase().chars().take(EXCERPT_CHARS).collect();
        let likeness = |choice: &str| {
            let choice = choice.to_lowercase();
            let prefix = if written.len() > 2 && choice.starts_with(&written) { 0.7 } else { 0.0 };
            strsim::normalized_damerau_levenshtein(&written, &choice).max(prefix)
        };
        match choices.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(nearest) if likeness(nearest) >= 0.6 => {
                self.help(format!("did you mean `{nearest}`?"))
            }
            Some(_) => self.help(format!("use one of: {}", choices.join(", "))),
            None => self,
        }
    }

    pub fn code(&self) -> &'static str {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn severity(&self) -> Severity {
        self.0.severity
    }
}

/// A file's text is not trusted to write to a terminal or a CI log.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ").replace("##[", "## [")
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { severity, code, message, location, help } = &*self.0;
        let severity = if *severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{severity}[{code}]: {}", printable(message))?;
        if let Some(Location { file, line, column, source }) = location {
            write!(f, "\n  --> {}:{line}:{column}", printable(file))?;
            if let Some(source) = source {
                let column = (*column).min(EXCERPT_CHARS);
                write!(f, "\n{line:>4} | {}\n     | {:>column$}", printable(source), "^")?;
                if source.contains('\u{a0}') && !message.contains("no-break") {
                    write!(f, " this line has a no-break space")?;
                }
            }
        }
        help.iter().try_for_each(|help| write!(f, "\n  help: {}", printable(help)))
    }
}

/// Everything that one pass found, in file order and without repeats.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        if !self.0.contains(&diagnostic) {
            let index = self.0.partition_point(|other| other.0.location <= diagnostic.0.location);
            self.0.insert(index, diagnostic);
        }
    }

    /// The value if there is one; otherwise its problems are kept, so that the pass can go on.
    pub fn take<T>(&mut self, result: Result<T, impl Into<Self>>) -> Option<T> {
        result.map_err(|problems| self.extend(problems.into())).ok()
    }

    /// `value`, unless an error was found.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.has_errors() { Err(self) } else { Ok(value) }
    }

    pub fn has_errors(&self) -> bool {
        self.iter().any(|diagnostic| diagnostic.severity() == Severity::Error)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        diagnostics.into_iter().for_each(|diagnostic| self.push(diagnostic));
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

impl std::error::Error for Diagnostics {}

impl From<Diagnostics> for harness_model::Error {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::usage(diagnostics)
    }
}
