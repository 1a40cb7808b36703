//! An XML file as a tree of bounded depth. Nothing outside the text is ever fetched.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use crate::{Error, Result};

const MAX_DEPTH: usize = 40;

#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
    /// Untrimmed: in an access list, a space means something.
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The last, since a later setting replaces an earlier one.
    pub fn child(&self, name: &str) -> Option<&Element> {
        self.children.iter().rfind(|child| child.name == name)
    }

    fn opened_by(tag: &BytesStart) -> quick_xml::Result<Self> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut element = Self { name: text(tag.name().0), ..Self::default() };
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute?;
            element.attributes.push((text(attribute.key.0), attribute.unescape_value()?.into()));
        }
        Ok(element)
    }
}

pub fn parse(text: &str) -> Result<Element> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    top_element(&mut reader).map_err(|problem| {
        let read = text.bytes().take(reader.buffer_position() as usize);
        let line = 1 + read.filter(|&byte| byte == b'\n').count();
        Error::at(format!("line {line}"), format!("bad XML: {problem}"))
    })
}

fn top_element(
    reader: &mut Reader<&[u8]>,
) -> std::result::Result<Element, Box<dyn std::error::Error>> {
    let mut open = Vec::new();
    let mut current = Element::default();
    loop {
        match reader.read_event()? {
            Event::Start(_) if open.len() == MAX_DEPTH => {
                return Err(format!("elements nest more than {MAX_DEPTH} deep").into());
            }
            Event::Start(tag) => {
                open.push(std::mem::replace(&mut current, Element::opened_by(&tag)?));
            }
            Event::End(_) => {
                let parent = open.pop().ok_or("this closes no element")?;
                let closed = std::mem::replace(&mut current, parent);
                current.children.push(closed);
            }
            Event::Text(text) => current.text += &text.decode()?,
            Event::GeneralRef(name) => current.text += &unescape(&format!("&{};", name.decode()?))?,
            Event::CData(text) => current.text += &String::from_utf8_lossy(&text),
            Event::Eof => break,
            _ => {}
        }
    }
    if !open.is_empty() {
        return Err(format!("the file ends before </{}>", current.name).into());
    }
    let [top] = current.children.try_into().map_err(|_| "expected exactly one top element")?;
    Ok(top)
}
