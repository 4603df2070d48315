//! The little that is needed to read Catch2's XML, which arrives mixed with whatever the program prints itself.

use std::borrow::Cow;

/// Replaces entities. Text that is not valid XML is the program's own, and stays as it is.
pub fn unescape(text: &str) -> Cow<'_, str> {
    quick_xml::escape::unescape(text).unwrap_or(Cow::Borrowed(text))
}

/// The value of an attribute in the text of a start tag.
pub fn attribute<'a>(tag: &'a str, name: &str) -> Option<Cow<'a, str>> {
    let (_, rest) = tag.split_once(&format!(" {name}=\""))?;
    Some(unescape(rest.split_once('"')?.0))
}

/// The text of the first element of this name, which has no attributes and no children.
pub fn content<'a>(xml: &'a str, name: &str) -> Option<Cow<'a, str>> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(unescape(rest.split_once('<')?.0))
}
