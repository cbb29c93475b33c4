//! A folder held in memory.

use std::borrow::Cow;
use std::collections::BTreeMap;

/// Contents by relative, `/`-separated path. Embedded files are borrowed, not copied.
pub type Files = BTreeMap<String, Cow<'static, [u8]>>;
