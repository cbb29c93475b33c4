//! Reading a list that comes in pages.

use futures_util::future::try_join_all;

use crate::{ForgeError, Result};

const MAX_PAGES: u32 = 300;

pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// What to send to get the following page.
    pub(crate) next: Option<String>,
    /// The number of the last page, where pages are numbered and the forge tells.
    pub(crate) last: Option<u32>,
}

pub(crate) enum Position {
    First,
    Number(u32),
    Next(String),
}

/// The whole list, in order. Once the last page is known, the rest are fetched together.
pub(crate) async fn all<T, F>(what: &str, fetch: impl Fn(Position) -> F) -> Result<Vec<T>>
where
    F: Future<Output = Result<Page<T>>>,
{
    let mut list = fetch(Position::First).await?;
    let mut read = 1;
    if let Some(last) = list.last.filter(|_| list.next.is_some()) {
        if last > MAX_PAGES {
            return Err(too_long(what));
        }
        for page in try_join_all((2..=last).map(|number| fetch(Position::Number(number)))).await? {
            list.items.extend(page.items);
            list.next = page.next;
        }
        read = last;
    }
    // The list may have grown meanwhile.
    follow(what, list, read, usize::MAX, fetch).await
}

/// The first `limit` items, with no page asked for that is not needed.
pub(crate) async fn first<T, F>(
    what: &str,
    limit: usize,
    fetch: impl Fn(Position) -> F,
) -> Result<Vec<T>>
where
    F: Future<Output = Result<Page<T>>>,
{
    follow(what, fetch(Position::First).await?, 1, limit, fetch).await
}

async fn follow<T, F>(
    what: &str,
    mut list: Page<T>,
    mut read: u32,
    limit: usize,
    fetch: impl Fn(Position) -> F,
) -> Result<Vec<T>>
where
    F: Future<Output = Result<Page<T>>>,
{
    while let Some(next) = list.next.filter(|_| list.items.len() < limit) {
        read += 1;
        if read > MAX_PAGES {
            return Err(too_long(what));
        }
        let page = fetch(Position::Next(next)).await?;
        list.items.extend(page.items);
        list.next = page.next;
    }
    list.items.truncate(limit);
    Ok(list.items)
}

fn too_long(what: &str) -> ForgeError {
    ForgeError::Malformed(format!("{what} has more than {MAX_PAGES} pages, which is the limit"))
}
