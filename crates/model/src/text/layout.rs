//! Which bytes of a Markdown text are code, and which are raw HTML.

use std::collections::BTreeSet;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag};

/// The extensions that change where code begins and ends on the forges.
pub(super) const DIALECT: Options = Options::ENABLE_TABLES.union(Options::ENABLE_FOOTNOTES);

#[derive(Default)]
pub(super) struct Layout {
    /// Spans and blocks, with their delimiters, in order.
    code: Vec<Range<usize>>,
    html_blocks: Vec<Range<usize>>,
    pub images: BTreeSet<usize>,
    pub autolinks: BTreeSet<usize>,
    /// The fence that would swallow whatever followed the text.
    pub open_fence: Option<String>,
    /// A backtick outside code could pair with one that we add.
    pub stray_backtick: bool,
}

impl Layout {
    pub(super) fn of(text: &str) -> Self {
        let mut layout = Self::default();
        let followed = format!("{text}\n\nx");
        for (event, range) in Parser::new_ext(&followed, DIALECT).into_offset_iter() {
            let within = range.start..range.end.min(text.len());
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
                    if range.end == followed.len() =>
                {
                    let opening = text[range.start..].trim_start();
                    let fence = opening.chars().take_while(|c| opening.starts_with(*c));
                    layout.open_fence = Some(fence.collect());
                    layout.code.push(within);
                }
                Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => layout.code.push(within),
                Event::Start(Tag::HtmlBlock) => layout.html_blocks.push(within),
                Event::Start(Tag::Image { .. }) => layout.images.extend([range.start]),
                Event::Start(Tag::Link {
                    link_type: LinkType::Autolink | LinkType::Email, ..
                }) => layout.autolinks.extend([range.start]),
                _ => {}
            }
        }
        let mut backticks = text.match_indices('`');
        layout.stray_backtick = backticks.any(|(at, _)| layout.code_at(at).is_none());
        layout
    }

    pub(super) fn code_at(&self, at: usize) -> Option<&Range<usize>> {
        containing(&self.code, at)
    }

    pub(super) fn in_html(&self, at: usize) -> bool {
        containing(&self.html_blocks, at).is_some()
    }
}

fn containing(ranges: &[Range<usize>], at: usize) -> Option<&Range<usize>> {
    ranges.get(ranges.partition_point(|range| range.end <= at)).filter(|range| range.start <= at)
}
