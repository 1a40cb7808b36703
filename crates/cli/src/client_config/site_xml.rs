//! Adding properties to a Hadoop site file while leaving the rest of its text as it is.

use anyhow::Result;

use super::settings::Property;

const EMPTY: &str = "<?xml version=\"1.0\"?>\n<configuration>\n</configuration>\n";

/// Of two equal names the later wins, so `defaults` go first. Properties named in `overrides` are
/// cut out, since one marked final would win from anywhere.
pub fn merge(
    theirs: Option<&[u8]>,
    defaults: &[Property],
    overrides: &[Property],
) -> Result<Vec<u8>> {
    let text = str::from_utf8(theirs.unwrap_or(EMPTY.as_bytes()))?;
    let document = roxmltree::Document::parse(text)?;
    let Some(first) = document.root_element().first_child() else {
        return merge(None, defaults, overrides);
    };
    let mut kept_from = first.range().start;
    let mut merged = text[..kept_from].to_string();
    merged.extend(defaults.iter().chain(overrides).map(|(name, value)| {
        let value = value.replace('&', "&amp;").replace('<', "&lt;");
        format!("\n  <property><name>{name}</name><value>{value}</value></property>")
    }));
    for property in document.root_element().children().filter(|node| node.has_tag_name("property"))
    {
        let name =
            property.children().find(|node| node.has_tag_name("name")).and_then(|name| name.text());
        if overrides.iter().any(|(ours, _)| Some(ours.as_str()) == name.map(str::trim)) {
            merged += &text[kept_from..property.range().start];
            kept_from = property.range().end;
        }
    }
    Ok((merged + &text[kept_from..]).into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_values_win_except_for_the_address() {
        let property = |name: &str, value: &str| {
            format!(
                "<property><name> {name} </name><value>{value}</value><final>true</final></property>"
            )
        };
        let theirs = format!(
            "\u{feff}<configuration>\r\n{}{}</configuration>",
            property("address", "old"),
            property("wait", "theirs")
        );
        let ours = |name: &str| [(name.to_string(), "ours".to_string())];
        let merged = String::from_utf8(
            merge(Some(theirs.as_bytes()), &ours("wait"), &ours("address")).unwrap(),
        )
        .unwrap();
        let document = roxmltree::Document::parse(&merged).unwrap();
        let texts = document
            .descendants()
            .filter(|node| node.has_tag_name("name") || node.has_tag_name("value"));
        let texts: Vec<_> = texts.map(|node| node.text().unwrap().trim()).collect();
        assert_eq!(texts, ["wait", "ours", "address", "ours", "wait", "theirs"]);
    }
}
