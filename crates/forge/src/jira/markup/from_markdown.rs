//! Markdown to a tree that ADF allows. What Jira refuses in a place is made simpler, never dropped.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use url::Url;

use super::{MAX_DEPTH, Node, is_web_address};
use harness_model::sticky::run_of_history;

impl Node {
    pub(in crate::jira) fn from_markdown(markdown: &str) -> Self {
        let mut tree = Tree { top: Self::new("doc"), ..Tree::default() };
        let dialect = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
        let events = pulldown_cmark::TextMergeStream::new(Parser::new_ext(markdown, dialect));
        events.for_each(|event| tree.take(event));
        while !tree.parents.is_empty() {
            tree.close();
        }
        tree.top.finished()
    }

    /// Adds a finished block, in a form that this one may hold.
    fn adopt(&mut self, mut child: Self) {
        let allowed = match (&*self.kind, &*child.kind) {
            ("blockquote" | "listItem", "heading" | "rule" | "blockquote" | "table") => false,
            (parent, "expand") => parent == "doc",
            _ => true,
        };
        match &*child.kind {
            "paragraph" | "heading" | "blockquote" if child.is_empty() => {}
            _ if allowed => self.content.push(child),
            "rule" => self.adopt(paragraph("———", &[])),
            "heading" => {
                let mut bold = Self::new("paragraph");
                for mut piece in child.content {
                    piece.marks.push(Self::new("strong"));
                    bold.write(if piece.kind == "text" { &piece.text } else { " " }, &piece.marks);
                }
                self.adopt(bold);
            }
            "table" => {
                for row in child.content {
                    let mut line = Self::new("paragraph");
                    for cell in row.content.into_iter().flat_map(|cell| cell.content) {
                        line.write(if line.is_empty() { "" } else { " | " }, &[]);
                        line.content.extend(cell.content);
                    }
                    self.adopt(line);
                }
            }
            _ => {
                self.adopt(paragraph(child.attr("title"), &[Self::new("strong")]));
                child.content.drain(..).for_each(|block| self.adopt(block));
            }
        }
    }

    /// Puts loose text into paragraphs, and fills what may not be empty.
    fn finished(mut self) -> Self {
        if self.kind == "codeBlock" {
            let code = self.code();
            self.content.clear();
            self.write(code.strip_suffix('\n').unwrap_or(&code), &[]);
        } else if !matches!(&*self.kind, "paragraph" | "heading") {
            let is_inline = |node: &Self| matches!(&*node.kind, "text" | "hardBreak");
            let mut nodes = std::mem::take(&mut self.content).into_iter().peekable();
            while nodes.peek().is_some() {
                let loose: Vec<_> = std::iter::from_fn(|| nodes.next_if(is_inline)).collect();
                self.adopt(Self::of("paragraph", loose));
                self.content.extend(nodes.next());
            }
        }
        let starts_well = self
            .content
            .first()
            .is_some_and(|it| self.kind != "listItem" || !it.kind.ends_with("List"));
        if !starts_well
            && matches!(&*self.kind, "listItem" | "tableCell" | "tableHeader" | "expand")
        {
            self.content.insert(0, Self::new("paragraph"));
        }
        self
    }
}

fn paragraph(text: &str, marks: &[Node]) -> Node {
    let mut paragraph = Node::new("paragraph");
    paragraph.write(text, marks);
    paragraph
}

/// What an open Markdown tag has done, and its end must undo.
enum Opened {
    /// A block, above this many others.
    Block(usize),
    Mark,
    /// A link that Jira cannot follow, whose address is shown.
    Address(String),
    TooDeep,
    Html,
}

#[derive(Default)]
struct Tree {
    top: Node,
    parents: Vec<Node>,
    marks: Vec<Node>,
    tags: Vec<Opened>,
}

impl Tree {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => {
                let opened = self.start(tag);
                self.tags.push(opened);
            }
            Event::End(end) => self.end(end),
            Event::Text(text) if self.top.kind == "codeBlock" => self.top.write(&text, &[]),
            Event::Text(text) => self.prose(&text),
            Event::Code(code) => {
                self.top.write(&code, &[&self.marks[..], &[Node::new("code")]].concat());
            }
            Event::Html(line) => self.html(line.trim()),
            Event::InlineHtml(tag) if !matches!(&*tag, "<br>" | "<br/>" | "<br />") => {
                self.top.write(&tag.replace('\n', " "), &self.marks);
            }
            // Forges show each line of a comment as a line.
            Event::SoftBreak | Event::HardBreak | Event::InlineHtml(_) => self.line_break(),
            Event::Rule => self.top.adopt(Node::new("rule")),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) -> Opened {
        let mut mark = |mark| {
            self.marks.push(mark);
            Opened::Mark
        };
        // A list or table is opened only with room for its parts, and those only inside it.
        let (room, parent) = (MAX_DEPTH.saturating_sub(self.parents.len()), &*self.top.kind);
        let block = match tag {
            Tag::Strong => return mark(Node::new("strong")),
            Tag::Emphasis => return mark(Node::new("em")),
            Tag::Strikethrough => return mark(Node::new("strike")),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                return link(&dest_url).map_or_else(|| Opened::Address(dest_url.to_string()), mark);
            }
            Tag::HtmlBlock => return Opened::Html,
            Tag::Paragraph => Node::new("paragraph"),
            Tag::Heading { level, .. } => Node::new("heading").with("level", level as u8),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) if !info.trim().is_empty() => {
                Node::new("codeBlock").with("language", info.split_whitespace().next())
            }
            Tag::CodeBlock(_) => Node::new("codeBlock"),
            Tag::Item if parent.ends_with("List") => Node::new("listItem"),
            Tag::TableHead | Tag::TableRow if parent == "table" => Node::new("tableRow"),
            Tag::TableCell if parent == "tableRow" => {
                let is_head = self.parents.last().is_some_and(Node::is_empty);
                Node::new(if is_head { "tableHeader" } else { "tableCell" })
            }
            Tag::BlockQuote(_) if room > 1 => Node::new("blockquote"),
            Tag::List(None) if room > 2 => Node::new("bulletList"),
            Tag::List(Some(first)) if room > 2 => Node::new("orderedList").with("order", first),
            Tag::Table(_) if room > 3 => Node::new("table"),
            _ => {
                self.line_break();
                return Opened::TooDeep;
            }
        };
        self.open(block);
        Opened::Block(self.parents.len() - 1)
    }

    fn end(&mut self, end: TagEnd) {
        match self.tags.pop() {
            Some(Opened::Block(depth)) => {
                while self.parents.len() > depth {
                    self.close();
                }
            }
            Some(Opened::Mark) => drop(self.marks.pop()),
            Some(Opened::Address(address)) if !address.is_empty() => {
                self.top.write(&format!(" ({address})"), &self.marks);
            }
            // Its lines are a paragraph of their own.
            _ if end == TagEnd::HtmlBlock && self.top.kind == "paragraph" => self.close(),
            _ => {}
        }
    }

    fn open(&mut self, block: Node) {
        self.parents.push(std::mem::replace(&mut self.top, block));
    }

    fn close(&mut self) {
        if let Some(parent) = self.parents.pop() {
            let child = std::mem::replace(&mut self.top, parent);
            self.top.adopt(child.finished());
        }
    }

    fn line_break(&mut self) {
        if self.top.content.last().is_some_and(|last| last.kind == "text") {
            self.top.content.push(Node::new("hardBreak"));
        }
    }

    /// Jira makes no link of a bare address that comes through its API.
    fn prose(&mut self, text: &str) {
        for word in text.replace(['\n', '\r'], " ").split_inclusive(' ') {
            let (before, rest) = word.split_at(word.find("http").unwrap_or(0));
            let address = rest.trim_end_matches(|c| " .,;:!?)'\"".contains(c));
            self.top.write(before, &self.marks);
            self.top.write(address, &[&self.marks, link(address).as_slice()].concat());
            self.top.write(&rest[address.len()..], &self.marks);
        }
    }

    /// One line of raw HTML. `details` becomes a collapsed block, and the rest is shown as text.
    fn html(&mut self, line: &str) {
        let (opens, rest) = match line.split_once('>') {
            Some(("<details" | "<details open", rest)) if self.parents.len() + 1 < MAX_DEPTH => {
                (true, rest)
            }
            _ => (false, line),
        };
        if (opens || line == "</details>") && self.top.kind == "paragraph" {
            self.close();
        }
        if opens {
            self.open(Node::new("expand"));
        }
        let title = rest.strip_prefix("<summary>").and_then(|it| it.strip_suffix("</summary>"));
        let in_expand = self.top.kind == "expand";
        match title {
            Some(title) if in_expand && self.top.is_empty() && self.top.attrs.is_null() => {
                self.top.attrs = serde_json::json!({"title": title});
            }
            _ if in_expand && rest == "</details>" => self.close(),
            _ if rest.is_empty() || run_of_history(rest).is_some() => {}
            _ => {
                if self.top.kind != "paragraph" {
                    self.open(Node::new("paragraph"));
                }
                self.line_break();
                self.top.write(rest, &[]);
            }
        }
    }
}

fn link(address: &str) -> Option<Node> {
    let url = is_web_address(address).then(|| Url::parse(address).ok())??;
    Some(Node::new("link").with("href", url.as_str()))
}
