//! What the fake accepts as an Atlassian document, and Markdown that tries a converter hard.

use serde_json::Value;

const INLINE: &str = "text hardBreak";
const IN_LIST: &str = "paragraph bulletList orderedList codeBlock";

/// Refuses what Jira Cloud refuses, of the nodes that the client writes.
pub fn check(document: &Value) -> Result<(), String> {
    if document["version"] != 1 || !document["content"].is_array() {
        return Err("a document has a version and content".to_owned());
    }
    node(document, "doc")
}

fn node(it: &Value, allowed: &str) -> Result<(), String> {
    let kind = it["type"].as_str().unwrap_or_default();
    let (children, least) = match kind {
        "doc" => (format!("{IN_LIST} heading rule blockquote table expand"), 0),
        "expand" => (format!("{IN_LIST} heading rule blockquote table"), 1),
        "blockquote" | "listItem" | "tableCell" | "tableHeader" => (IN_LIST.to_owned(), 1),
        "bulletList" | "orderedList" => ("listItem".to_owned(), 1),
        "table" => ("tableRow".to_owned(), 1),
        "tableRow" => ("tableCell tableHeader".to_owned(), 1),
        "paragraph" | "heading" => (INLINE.to_owned(), 0),
        "codeBlock" => ("text".to_owned(), 0),
        _ => (String::new(), 0),
    };
    let list = |name: &str| it[name].as_array().map_or(&[][..], Vec::as_slice);
    let has = |mark: &str| list("marks").iter().any(|it| it["type"] == mark);
    let fault = if !allowed.split(' ').any(|it| it == kind) {
        "may not be here"
    } else if list("content").len() < least
        || (kind == "text" && it["text"].as_str().is_none_or(str::is_empty))
    {
        "is empty"
    } else if !list("marks").is_empty() && allowed != INLINE
        || has("code") && ["strong", "em", "strike"].into_iter().any(has)
    {
        "has marks that it may not have"
    } else {
        return list("content").iter().try_for_each(|child| node(child, &children));
    };
    Err(format!("{kind} {fault}"))
}

/// The words of a document, or wiki markup as it is.
pub fn text(body: &Value) -> String {
    let own = [body, &body["text"], &body["attrs"]["title"]].into_iter().find_map(Value::as_str);
    let children = body["content"].as_array().into_iter().flatten().map(text);
    let end = if body.is_string() || body["type"] == "text" { "" } else { "\n" };
    children.fold(own.unwrap_or_default().to_owned(), |all, more| all + &more) + end
}

/// Each `W` becomes a word of its own.
const PIECES: [&str; 52] = [
    "W",
    "W ",
    " W",
    "\n",
    "\n\n",
    "  \n",
    "\n  ",
    "\n    ",
    "\n# W",
    "\n### ",
    "\n- ",
    "\n- W",
    "\n  - W",
    "\n1. W",
    "\n7. ",
    "\n> ",
    "\n> > W",
    "> ",
    "\n---\n",
    "\n```\n",
    "\n```rust\nW\n```\n",
    "\n```\n```\n",
    "\n\n| W | W |\n|---|---|\n| W | |\n",
    "\n> | W |\n> |---|\n> | `W` |\n",
    "|",
    "**",
    "*",
    "_",
    "~~",
    "`",
    "**`W`**",
    "[W](https://a.example/a|b)",
    "[**W** `W`](other)",
    "![W](https://a.example/i.png)",
    " https://a.example/W ",
    "[",
    "]",
    "<b>",
    "<br>",
    "\n<div>W</div>\n",
    "\n\n<details>\n<summary>W</summary>\n\n",
    "\n\n</details>\n\n",
    "{noformat}",
    "{quote}",
    "{code:W}",
    "{panel}",
    "{{W}}",
    "!W!",
    "\\",
    "&lt;é",
    "\nh1. ",
    "\t",
];

/// Markdown made of the pieces that the numbers pick. Its words are `w0x`, `w1x` and so on.
pub fn generated_markdown(picks: &[u8]) -> String {
    let text: String = picks.iter().map(|pick| PIECES[usize::from(*pick) % PIECES.len()]).collect();
    let parts = text.split_inclusive('W').enumerate();
    parts.map(|(number, part)| part.replace('W', &format!("w{number}x"))).collect()
}
