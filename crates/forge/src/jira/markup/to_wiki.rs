//! The tree to wiki markup. Text is escaped, so that it can mention nobody, load no image and call
//! no macro.

use super::{Node, is_entity, is_inside_word, wrap};

/// The macros that may be open around code.
const ENCLOSING: [&str; 3] = ["noformat", "quote", "panel"];

impl Node {
    pub(in crate::jira) fn to_wiki(&self) -> String {
        self.wiki_blocks("", "\n\n")
    }

    /// `bullets` are those of the list item that the blocks are in.
    fn wiki_blocks(&self, bullets: &str, joint: &str) -> String {
        self.content.iter().map(|block| block.wiki(bullets)).collect::<Vec<_>>().join(joint)
    }

    fn wiki(&self, bullets: &str) -> String {
        match &*self.kind {
            "heading" => format!("h{}. {}", self.level(), self.wiki_line(" ")),
            "codeBlock" => verbatim(&self.code()),
            "rule" => "----".to_owned(),
            "blockquote" => format!("{{quote}}\n{}\n{{quote}}", self.to_wiki()),
            // Wiki markup has no collapsed block, and no way to escape a panel's title.
            "expand" => {
                let title = wrap(&escaped(self.attr("title")), "{*}", "{*}");
                format!("{{panel}}\n{title}\n\n{}\n{{panel}}", self.to_wiki())
            }
            "bulletList" => self.wiki_blocks(&format!("{bullets}*"), "\n"),
            "orderedList" => self.wiki_blocks(&format!("{bullets}#"), "\n"),
            "listItem" => format!("{bullets} {}", self.wiki_blocks(bullets, "\n")),
            "table" => self.wiki_blocks("", "\n"),
            "tableRow" => {
                let is_head = self.content.iter().any(|cell| cell.kind == "tableHeader");
                let bar = if is_head { "||" } else { "|" };
                let lines = self.content.iter().flat_map(|cell| &cell.content);
                let cells = lines.map(|line| format!(" {} {bar}", line.wiki_line(" \\\\ ")));
                cells.fold(bar.to_owned(), |row, cell| row + &cell)
            }
            _ => self.wiki_line("\n"),
        }
    }

    fn wiki_line(&self, line_break: &str) -> String {
        let piece = |piece: &Self| {
            let mut shown = escaped(&piece.text);
            // In braces, the signs work inside a word too.
            for (mark, open, close) in [
                ("code", "{{", "}}"),
                ("em", "{_}", "{_}"),
                ("strong", "{*}", "{*}"),
                ("strike", "{-}", "{-}"),
            ] {
                if piece.mark(mark).is_some() {
                    shown = wrap(&shown, open, close);
                }
            }
            match piece.mark("link") {
                Some(link) => {
                    let safe = |c: char| match "|[]{}!\\^ ".contains(c) {
                        true => format!("%{:02X}", u32::from(c)),
                        false => c.to_string(),
                    };
                    let address: String = link.attr("href").chars().map(safe).collect();
                    wrap(&shown, "[", &format!("|{address}]"))
                }
                None if piece.kind == "hardBreak" => line_break.to_owned(),
                None => shown,
            }
        };
        self.content.iter().map(piece).collect()
    }
}

/// Nothing can be escaped in a verbatim block, so where the code holds the tag that would end it,
/// the block is split after the brace.
fn verbatim(code: &str) -> String {
    let mut out = String::from("{noformat}\n");
    for part in code.split_inclusive('{') {
        let starts =
            |name: &&str| part.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
        if out.ends_with('{') && ENCLOSING.iter().any(starts) {
            out += "\n{noformat}\n{noformat}\n";
        }
        out += part;
    }
    out + "\n{noformat}"
}

fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let after = &text[at + c.len_utf8()..];
        let special = match c {
            '{' | '}' | '[' | ']' | '|' | '!' | '#' | '^' | '~' | '*' | '+' => true,
            // Issue keys must stay whole to become links.
            '-' | '_' => !is_inside_word(text, at),
            '?' => after.starts_with('?'),
            // Such as (x) and (off), which are icons.
            '(' => after.chars().take(4).any(|c| c == ')'),
            _ => false,
        };
        let starts_block =
            || matches!(text[..at].trim_start().as_bytes(), b"bq" | [b'h', b'1'..=b'6']);
        if c == '\\' || is_entity(&text[at..]) || (c == '.' && starts_block()) {
            out += &format!("&#{};", u32::from(c));
        } else {
            out.extend(special.then_some('\\').into_iter().chain([c]));
        }
    }
    out
}
